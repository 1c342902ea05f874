"""Reading text, and writing files without ever leaving half of one or losing another."""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import webencodings  # type: ignore[import-untyped]

from tilestep import _core
from tilestep._stopping import undone_if_stopped

FilePath = str | os.PathLike[str]

PROFILE_NAME = "profile.pop"


def decoded(contents: bytes) -> str:
    """UTF-8, or UTF-16 with its byte-order mark. Raises UnicodeDecodeError for anything else."""
    return str(webencodings.decode(contents, "utf-8", errors="strict")[0])


@contextlib.contextmanager
def replacing(path: FilePath, follows_link: bool = True) -> Iterator[Path]:
    """Gives a temporary path to write to, which replaces `path` if the block ends without an error."""
    pending = temporary = None
    try:
        pending = _core.PendingFile(path, follows_link)
        temporary = pending.temporary_path
        with undone_if_stopped(temporary.unlink):
            yield temporary
            pending.publish()
    except OSError as error:
        if error.filename in (None, str(temporary)):
            error.filename = os.fspath(path)
        raise
    finally:
        if pending:
            pending.discard()


@contextlib.contextmanager
def appending(path: FilePath) -> Iterator[None]:
    """For a block that adds to the end of a file, which is made if need be. An error leaves the file as it was."""
    file = Path(os.path.realpath(path))
    size = file.stat().st_size if file.exists() else None
    if size is None:
        file.touch()
    try:
        yield
    except BaseException:
        with contextlib.suppress(OSError):
            file.unlink() if size is None else os.truncate(file, size)
        raise


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    folder = tempfile.TemporaryDirectory(prefix="tilestep-")
    with undone_if_stopped(lambda: shutil.rmtree(folder.name, ignore_errors=True)), folder:
        yield Path(folder.name)


def check_destinations(written: Iterable[FilePath | None], read: Iterable[FilePath | None] = ()) -> None:
    """Refuses, before any work is done, a file that cannot be written or that would take the place of another."""
    _core.check_destinations(list(filter(None, written)), list(filter(None, read)))
