"""PopART's Python API, on Tilestep's interpreter and emulator. docs/popart.md says what differs."""

# ruff: noqa: F403 (each module lists its public names in __all__)

from tilestep import _launch

from . import _prefixes, session  # noqa: F401
from ._annotations import *
from ._builder import *
from ._dataflow import *
from ._debug import *
from ._devices import *
from ._enums import *
from ._errors import *
from ._graph_transformer import *
from ._logging import *
from ._nested_options import *
from ._numerics_report import *
from ._optimizers import *
from ._options import *
from ._patterns import *
from ._replicas import *
from ._session import *
from ._stepio import *
from ._supported_operations import *
from ._tensor_info import *

globals().update(_prefixes.GETTERS)
_launch.prepare_process()

_RELEASE = (3, 4, 0)  # Of PopART, whose API this is.
__version__ = ".".join(map(str, _RELEASE))


def versionNumber() -> tuple[int, ...]:
    return _RELEASE


def packageHash() -> str:
    return "tilestep"


def versionString() -> str:
    return f"{__version__} ({packageHash()})"
