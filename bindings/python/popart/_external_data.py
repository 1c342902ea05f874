"""Which file holds a tensor's external data, and whether the model may read it.

A location is relative to the tensor's home: the folder of its model's file, or else the working directory. It may not
lead out of there, unless to a file that the program itself has named.
"""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx

from tilestep import _core
from tilestep._files import FilePath

from ._errors import popart_exception

# Models pass between builders and sessions as bytes, which programs also write to files. So a tensor's metadata has
# only a digest of its home, which means nothing outside this process.
_HOME = "tilestep.home"


@dataclass(frozen=True)
class _Home:
    folder: Path
    model_name: str
    """Empty for the working directory."""


_homes: dict[str, _Home] = {}
_named_by_program: set[Path] = set()


def real_path(path: FilePath) -> Path:
    """Unlike `Path.resolve`, it does not raise on a loop of links."""
    return Path(os.path.realpath(path))


def tensors_in(message: Any) -> Iterator[onnx.TensorProto]:
    """Initializers and attributes alike, in subgraphs and functions too."""
    if isinstance(message, onnx.TensorProto):
        yield message
    elif not isinstance(message, onnx.ValueInfoProto):
        for field, value in message.ListFields():
            if field.message_type is not None:
                for part in [value] if hasattr(value, "ListFields") else value:
                    yield from tensors_in(part)


def is_external(tensor: onnx.TensorProto) -> bool:
    return tensor.data_location == onnx.TensorProto.EXTERNAL


def external_tensors(model: onnx.ModelProto) -> list[onnx.TensorProto]:
    return list(filter(is_external, tensors_in(model)))


def note_homes(model: onnx.ModelProto, model_file: FilePath | None) -> None:
    """For a model that was just read from a file, or from bytes, whose tensors may have their homes already."""
    for tensor in external_tensors(model):
        if model_file is not None or _digest_in(tensor) not in _homes:
            note_home(tensor, model_file)


def note_home(tensor: onnx.TensorProto, model_file: FilePath | None = None) -> None:
    entry = next((entry for entry in tensor.metadata_props if entry.key == _HOME), None)
    (entry or tensor.metadata_props.add(key=_HOME)).value = _digest_of_home(model_file)


def note_model_file(model_file: FilePath) -> None:
    _digest_of_home(model_file)


def note_named_by_program(file: FilePath) -> None:
    _named_by_program.add(real_path(file))


def is_named_by_program(file: Path) -> bool:
    return file in _named_by_program


def known_model_files() -> set[Path]:
    """Those that this process has saved, or has loaded with external data."""
    return {home.folder / home.model_name for home in list(_homes.values()) if home.model_name}


def set_place(tensor: onnx.TensorProto, location: FilePath, offset: int, length: int) -> None:
    """Points the tensor at external data, in place of any that it holds. It has no home yet."""
    header = {"name": tensor.name, "data_type": tensor.data_type, "dims": tensor.dims}
    tensor.CopyFrom(onnx.TensorProto(**header, data_location=onnx.TensorProto.EXTERNAL))
    change_entries(tensor, location=os.fspath(location), offset=offset, length=length)


def change_entries(tensor: onnx.TensorProto, **changes: object) -> None:
    entries = _entries(tensor) | changes
    del tensor.external_data[:]
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))


def move_to(tensor: onnx.TensorProto, file: FilePath) -> None:
    """Points the tensor at the same bytes of another file, whose path starts at the working directory."""
    change_entries(tensor, location=os.fspath(file))
    note_home(tensor)


def offset_of(tensor: onnx.TensorProto) -> int:
    offset = _entries(tensor).get("offset", "0")
    if not offset.isdecimal() or int(offset) >= 2**63:
        raise popart_exception(f"The external data of tensor '{tensor.name}' has no valid offset: '{offset}'")
    return int(offset)


def named_file(tensor: onnx.TensorProto) -> Path:
    """Where the location leads. It may be missing, or out of bounds."""
    beside = real_path(_homes[_digest_in(tensor)].folder / _location_of(tensor))
    from_here = real_path(_location_of(tensor))
    return from_here if is_named_by_program(from_here) and not beside.exists() else beside


def readable_file(tensor: onnx.TensorProto) -> Path:
    if is_named_by_program(file := named_file(tensor)):
        return file
    home = _homes[_digest_in(tensor)]
    try:
        return _core.external_file(_location_of(tensor), f"{home.folder}/{home.model_name}")
    except _core.Error as error:
        advice = (
            "To use data that lies elsewhere, give the model's bytes, in a working directory that contains the data"
            if home.model_name
            else "The folder of a model that is given as bytes is the working directory"
        )
        raise popart_exception(f"Failed to read tensor '{tensor.name}': {error}. {advice}.") from None


def _entries(tensor: onnx.TensorProto) -> dict[str, str]:
    return {entry.key: entry.value for entry in tensor.external_data}


def _location_of(tensor: onnx.TensorProto) -> str:
    location = _entries(tensor).get("location")
    if not isinstance(location, str) or not location or "\0" in location:
        raise popart_exception(f"The external data of tensor '{tensor.name}' has no valid location")
    return location


def _digest_in(tensor: onnx.TensorProto) -> str:
    return next((entry.value for entry in tensor.metadata_props if entry.key == _HOME), "")


def _digest_of_home(model_file: FilePath | None) -> str:
    path = Path(model_file or "")
    home = _Home(real_path(path.parent), path.name)
    digest = hashlib.sha256(os.fsencode(f"{home.folder}/{home.model_name}")).hexdigest()[:32]
    _homes[digest] = home
    return digest
