"""PopART's loggers, which are Python's loggers under "popart"."""

import logging

from ._errors import popart_exception

__all__ = ["Logger", "getLogger"]

_LEVELS = {
    "TRACE": logging.DEBUG - 1,
    "DEBUG": logging.DEBUG,
    "INFO": logging.INFO,
    "WARN": logging.WARNING,
    "ERROR": logging.ERROR,
    "ERR": logging.ERROR,
    "CRITICAL": logging.CRITICAL,
    "OFF": logging.CRITICAL + 1,
}


class Logger:
    def __init__(self, name: str) -> None:
        self._logger = logging.getLogger("popart" if name == "all" else f"popart.{name}")

    def setLevel(self, level: str, /) -> None:
        if level.upper() not in _LEVELS:
            raise popart_exception(f"Unknown log level '{level}'. Use one of {', '.join(_LEVELS)}.")
        self._logger.setLevel(_LEVELS[level.upper()])
        if not self._logger.hasHandlers():
            logging.getLogger("popart").addHandler(logging.StreamHandler())

    def debug(self, message: str, /) -> None:
        self._logger.debug(message)

    def info(self, message: str, /) -> None:
        self._logger.info(message)

    def warn(self, message: str, /) -> None:
        self._logger.warning(message)

    def error(self, message: str, /) -> None:
        self._logger.error(message)

    def critical(self, message: str, /) -> None:
        self._logger.critical(message)


def getLogger(name: str = "all") -> Logger:
    return Logger(name)
