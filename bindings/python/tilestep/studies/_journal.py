"""points.jsonl: a line that gives the format, then a line for each outcome, appended as it arrives."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from tilestep._core import Error
from tilestep.studies._study import Cell, Outcome

FORMAT = 1
JOURNAL_NAME = "points.jsonl"
_MAGIC = "tilestep_sweep"
_HEADER = json.dumps({_MAGIC: FORMAT}).encode() + b"\n"


class Journal:
    """Lines are never removed, so going back to an earlier study finds its points again."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.outcomes: dict[str, Outcome] = {}
        #: Each saved point's values on the axes, whatever else it depended on.
        self.labels: list[dict[str, Cell]] = []

        file.seek(0)
        contents = file.read()
        if _HEADER.startswith(contents):
            self._append(_HEADER[len(contents) :])
            return
        header, *lines = contents.splitlines()
        _check_header(header, file.name)
        for line in lines:
            with contextlib.suppress(ValueError, KeyError, TypeError):  # A crash cut it short. Its point runs again.
                self._load(line)
        if not contents.endswith(b"\n"):
            self._append(b"\n")

    def save(self, key: str, labels: dict[str, Cell], outcome: Outcome) -> None:
        record = {"key": key, "point": labels, "status": outcome.status, "figures": outcome.figures}
        self._append(json.dumps(record | {"final": outcome.is_final}).encode() + b"\n")

    def _load(self, line: bytes) -> None:
        record = json.loads(line)
        self.labels.append(dict(record["point"]))
        self.outcomes[record["key"]] = Outcome(str(record["status"]), dict(record["figures"]), record["final"])

    def _append(self, line: bytes) -> None:
        try:
            while line:
                line = line[self._file.write(line) :]
            os.fsync(self._file.fileno())
        except OSError as error:
            error.filename = self._file.name
            raise


def _check_header(line: bytes, path: str) -> None:
    try:
        version = json.loads(line)[_MAGIC]
    except (ValueError, KeyError, TypeError):
        raise Error(f"{path} does not hold the points of a sweep; move it away, or choose another folder") from None
    if version != FORMAT:
        raise Error(f"{path} has format {version!r}, but this version of Tilestep reads format {FORMAT}")


@contextlib.contextmanager
def open_journal(folder: Path) -> Iterator[Journal]:
    if folder.exists() and not folder.is_dir():
        raise Error(f"{folder} is a file, but a sweep needs a folder for its results")
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / JOURNAL_NAME).open("a+b", buffering=0) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Error(f"another sweep is writing to {folder}; wait for it, or choose another folder") from None
        yield Journal(file)
