"""Finding the model files that read a file of external data."""

import contextlib
import mmap
import os
from pathlib import Path

from tilestep import _core
from tilestep._files import FilePath

from ._external_data import known_model_files, real_path

# Protobuf's tags of ModelProto's fields 1 to 8, and the key of a tensor's location with its tag and length.
_FIRST_BYTES_OF_MODELS = b"\x08\x12\x1a\x22\x28\x32\x3a\x42"
_LOCATION_KEY = b"\x0a\x08location"


def readers_of(data_file: Path, folder: Path) -> set[Path]:
    """Of the models beside it or in `folder`, whatever their names, and of those that this process has used."""
    neighbours = (file for each in {folder, data_file.parent} for file in each.iterdir())
    return {file for file in known_model_files().union(neighbours) if data_file in _data_files_of(file)}


def is_model(file: FilePath) -> bool:
    return bool(_files_of_model(Path(file), b""))


def _data_files_of(file: Path) -> set[Path]:
    return set(map(real_path, _files_of_model(file, _LOCATION_KEY)[1:]))


def _files_of_model(file: Path, containing: bytes) -> list[Path]:
    """Empty for a file that is no model, or lacks those bytes. Few such files need to be parsed."""
    with contextlib.suppress(OSError, _core.Error):
        if file.is_file() and file.stat().st_size:
            with file.open("rb") as opened, mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as contents:
                if contents[0] in _FIRST_BYTES_OF_MODELS and contents.find(containing) >= 0:
                    return _core.OnnxModel.load(os.fsencode(file).decode(errors="replace")).files
    return []
