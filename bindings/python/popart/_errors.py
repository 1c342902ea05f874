"""PopART's exceptions. Programs match the start of their messages, so nothing is ever put in front of one."""

from collections.abc import Iterator
from contextlib import contextmanager

from tilestep import _core

__all__ = [
    "OutOfMemoryException",
    "popart_exception",
    "popart_internal_exception",
    "popart_runtime_error",
    "poplar_application_runtime_error",
    "poplar_exception",
    "poplar_recoverable_runtime_error",
    "poplar_runtime_error",
    "poplar_system_runtime_error",
    "poplar_unknown_runtime_error",
    "poplar_unrecoverable_runtime_error",
    "poplibs_exception",
]


class popart_exception(Exception):
    """A model, an option or a call that PopART refuses."""


class popart_runtime_error(popart_exception):
    """A session was used wrongly, or its program failed."""


class popart_internal_exception(popart_exception):
    pass


class OutOfMemoryException(popart_exception):
    """The program does not fit in tile memory."""

    def __init__(self, e: object, profile_path: str = "") -> None:
        super().__init__(str(e))
        self._profile_path = profile_path

    def getSummaryReport(self) -> str:
        return str(self)

    def getProfilePath(self) -> str:
        """The memory profile, if `autoReport` asked for one."""
        return self._profile_path


class poplar_exception(Exception):
    pass


class poplar_runtime_error(poplar_exception):
    pass


class poplar_application_runtime_error(poplar_runtime_error):
    pass


class poplar_system_runtime_error(poplar_runtime_error):
    pass


class poplar_recoverable_runtime_error(poplar_system_runtime_error):
    pass


class poplar_unrecoverable_runtime_error(poplar_system_runtime_error):
    pass


class poplar_unknown_runtime_error(poplar_system_runtime_error):
    pass


class poplibs_exception(Exception):
    pass


@contextmanager
def translated() -> Iterator[None]:
    """Raises Tilestep's own errors as PopART's."""
    try:
        yield
    except _core.Disagreement:  # It has no counterpart, and a program that catches PopART's errors must not hide it.
        raise
    except _core.OutOfMemory as error:
        raise OutOfMemoryException(error) from None
    except _core.Error as error:
        raise popart_exception(str(error)) from None


def unsupported(what: str, advice: str) -> popart_exception:
    """The error for a feature of PopART that Tilestep lacks, and that it would be wrong to ignore."""
    return popart_exception(f"{what} is not supported by Tilestep. {advice}")
