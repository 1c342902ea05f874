"""PopART's Python API, on Tilestep's interpreter and emulator. See docs/popart.md."""

# ruff: noqa: F403 (each module lists its public names in __all__)

from . import _prefixes
from ._dataflow import *
from ._devices import *
from ._enums import *
from ._errors import *
from ._logging import *
from ._optimizers import *
from ._options import *
from ._patterns import *
from ._replicas import *
from ._settings import *
from ._stepio import *
from ._tensor_info import *

globals().update(_prefixes.GETTERS)
