"""Writing a file without ever leaving half of one in its place."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Gives a temporary path to write to, which replaces `path` if the block ends without an error."""
    final = Path(os.path.realpath(path))
    if Path(path).exists() and not Path(path).is_file():  # Such as /dev/null, which must stay what it is.
        yield Path(path)
        return
    temporary = final.with_name(f".tilestep-{os.urandom(6).hex()}.tmp")
    try:
        final.parent.mkdir(parents=True, exist_ok=True)
        yield temporary
        with temporary.open("rb") as written:
            os.fsync(written.fileno())
        temporary.replace(final)
    except OSError as error:
        if error.filename in (None, str(temporary)):
            error.filename = os.fspath(path)
        raise
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()
