"""The prefixes of the ids that sessions make up. A tensor's id follows each, as in "Gradient___input"."""

from collections.abc import Callable

from tilestep import _core

PREFIXES = _core.reserved_prefixes()


def _getter(prefix: str) -> Callable[[], str]:
    return lambda: prefix


GETTERS = {f"reserved{name}Prefix": _getter(prefix) for name, prefix in PREFIXES.items()}
"""The package's functions `reservedGradientPrefix` and so on."""

_STATE = {PREFIXES[kind]: kind for kind in ("Accl", "Accl1", "Accl2", "Accl3", "Accum", "Step")}


def split_state_id(tensor_id: str) -> tuple[str, str] | None:
    """The kind and the weight of an id of optimizer state: ("Accl1", "w") for "Accl1___w"."""
    prefix = next(filter(tensor_id.startswith, _STATE), None)
    return (_STATE[prefix], tensor_id.removeprefix(prefix)) if prefix else None
