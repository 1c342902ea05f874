"""Writing files without ever leaving half of one, or losing another."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from tilestep._core import Error
from tilestep._stopping import undone_if_stopped

FilePath = str | os.PathLike[str]

PROFILE_NAME = "profile.pop"


@contextlib.contextmanager
def replacing(path: FilePath) -> Iterator[Path]:
    """Gives a temporary path to write to, which replaces `path` if the block ends without an error."""
    final = Path(os.path.realpath(path))
    temporary = final.parent / f".tilestep-{os.urandom(6).hex()}.tmp"
    try:
        if Path(path).exists() and not Path(path).is_file():  # Such as /dev/null, which must stay what it is.
            yield Path(path)
            return
        final.parent.mkdir(parents=True, exist_ok=True)
        with undone_if_stopped(temporary.unlink):
            yield temporary
            with temporary.open("rb") as written:
                os.fsync(written.fileno())
            with contextlib.suppress(OSError):  # There may be no older file, and some file systems keep no modes.
                shutil.copymode(final, temporary)
            temporary.replace(final)
    except OSError as error:
        if error.filename in (None, str(temporary)):
            error.filename = os.fspath(path)
        raise
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    folder = tempfile.TemporaryDirectory(prefix="tilestep-")
    with undone_if_stopped(lambda: shutil.rmtree(folder.name, ignore_errors=True)), folder:
        yield Path(folder.name)


def check_destinations(written: Iterable[FilePath | None], read: Iterable[FilePath | None] = ()) -> None:
    """Refuses, before any work is done, a file that cannot be written or that would take the place of another."""
    uses = {os.path.realpath(path): "is being read" for path in read if path}
    for path in map(Path, filter(None, written)):
        if fault := _fault_in_writing(path):
            raise Error(f"cannot write {path}: {os.strerror(fault)}")
        if path.is_file() or not path.exists():
            if use := uses.get(os.path.realpath(path)):
                raise Error(f"{path} {use}; choose another file to write to")
            uses[os.path.realpath(path)] = "is named for two results"


def _fault_in_writing(path: Path) -> int | None:
    if path.is_dir():
        return errno.EISDIR
    if path.exists() and not path.is_file():
        return None
    folder = next(parent for parent in Path(os.path.realpath(path)).parents if parent.exists())
    if not folder.is_dir():
        return errno.ENOTDIR
    return None if os.access(folder, os.W_OK) else errno.EACCES
