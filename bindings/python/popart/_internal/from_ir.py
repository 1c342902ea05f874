"""PopXL is built on this package, so it is PopXL that says how `InferenceSession.fromIr` runs its programs."""

import functools
from typing import Any


@functools.singledispatch
def session_from_ir(ir: object, deviceInfo: Any, name: str) -> Any:
    raise TypeError(f"fromIr takes the `_pb_ir` of a popxl.Ir, but was given {ir!r}")
