"""Writing a model and its external data, without changing what any other model file reads."""

import contextlib
import functools
import itertools
import os
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import onnx

from tilestep import _core
from tilestep._files import FilePath, appending, check_destinations, replacing

from ._annotations import SOURCE_FILE
from ._errors import popart_exception
from ._external_data import (
    external_tensors,
    is_external,
    is_named_by_program,
    named_file,
    note_home,
    note_model_file,
    note_named_by_program,
    offset_of,
    readable_file,
    real_path,
    set_place,
    tensors_in,
)
from ._initializers import array_of, info_of, set_array
from ._model import find_attribute, nodes_in, serialized
from ._readers import is_model, readers_of
from ._tensor_info import Array

# Protobuf stops at 2 GiB, and the rest is for the graph. Of a larger model, all but the small tensors become external.
_MOST_EMBEDDED_BYTES = 2**31 - 2**27
_SMALL_BYTES = 1024


@dataclass(frozen=True)
class Place:
    file: Path
    offset: int | None = None
    """None for the file's end."""


@dataclass
class _Part:
    """A tensor of the model that is being saved."""

    tensor: onnx.TensorProto
    value: Array | None
    """None to keep the tensor's own."""
    place: Place | None
    """None if it is embedded."""

    def embedded_bytes(self) -> int:
        return 0 if self.place else len(self.tensor.raw_data) if self.value is None else self.value.nbytes


@contextlib.contextmanager
def writing(path: FilePath) -> Iterator[None]:
    """Raises a failure to write as PopART does."""
    try:
        yield
    except (OSError, _core.Error) as error:
        raise popart_exception(f"Failed to open file {path}: {getattr(error, 'strerror', None) or error}") from None


def save_model(
    model: onnx.ModelProto,
    path: FilePath,
    values: Mapping[str, Array] | None = None,
    added: Mapping[str, Place | None] | None = None,
    keep_files: bool = False,
) -> dict[str, Place]:
    """Writes a model whose data all lies in its own folder. Returns the places of its external tensors.

    `values` are those of initializers. `added` names further initializers, each with the place that it should have.
    With `keep_files`, no data file that exists is replaced.
    """
    model_file = real_path(Path(path).parent) / Path(path).name
    saved = onnx.ModelProto()
    saved.CopyFrom(model)
    parts = _parts_of(saved, values or {}, added or {})
    with writing(path):
        check_is_no_data(model_file, model)
        outgoing = _Destinations(model_file, parts, keep_files).outgoing()
        in_use = {part.place.file for part in parts if part.place}
        # Every file is whole before the first is renamed. A link is replaced, since its target is another model.
        with replacing(model_file, follows_link=False) as temporary, contextlib.ExitStack() as data_files:
            for file, contents in outgoing.items():
                pending = data_files.enter_context(replacing(file))
                if file in in_use and file.exists():
                    shutil.copyfile(file, pending)
                _write_parts(pending, file, contents)
            for part in parts:
                _describe(part, model_file.parent)
            _drop_source_folders(saved)
            with temporary.open("wb") as opened:
                opened.write(serialized(saved))
                _flush(opened)
    note_model_file(model_file)
    return {part.tensor.name: part.place for part in parts if part.place}


def save_externally(model: onnx.ModelProto, ids: list[str], path: FilePath) -> None:
    """Moves initializers' data to the end of a file, which leaves what other models read there as it is."""
    initializers = {tensor.name: tensor for tensor in model.graph.initializer}
    for name in ids:
        if name not in initializers:
            raise popart_exception(f"Tensor '{name}' is not an initializer")
        if is_external(initializers[name]):
            raise popart_exception(f"Tensor '{name}' already has an external data_location")
    parts = [_Part(initializers[name], None, None) for name in dict.fromkeys(ids)]
    if not Path(path).parent.is_dir():
        raise popart_exception(f"Cannot save tensors externally to '{path}': the parent directory does not exist")
    with writing(path):
        if is_model(path):
            raise _core.Error("it is a model; choose another file for the data")
        with appending(path):
            _write_parts(Path(path), real_path(path), parts)
    note_named_by_program(path)
    for part in parts:
        assert part.place
        set_place(part.tensor, path, part.place.offset or 0, info_of(part.tensor).nbytes())
        note_home(part.tensor)


def check_is_no_data(path: Path, model: onnx.ModelProto) -> None:
    """Refuses to replace the external data of this model or of another."""
    check_destinations([path], read=set(map(named_file, external_tensors(model))))
    if path.is_file() and not is_model(path) and (readers := readers_of(real_path(path), path.parent)):
        raise _core.Error(f"it holds the weights of {min(readers)}; choose another file to write to")


def _parts_of(model: onnx.ModelProto, values: Mapping[str, Array], added: Mapping[str, Place | None]) -> list[_Part]:
    """Adds the initializers too."""

    def place_of(tensor: onnx.TensorProto) -> Place | None:
        return Place(named_file(tensor), offset_of(tensor)) if is_external(tensor) else None

    graph, parts = model.graph, []
    for tensor in graph.initializer:
        value, place = values.get(tensor.name), place_of(tensor)
        if value is not None:
            value = value.astype(onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type), copy=False)
            if list(value.shape) != tensor.dims:  # A fill, which has outgrown its place.
                tensor.dims[:], place = value.shape, place and Place(place.file)
        parts.append(_Part(tensor, value, place))
    for name, place in added.items():
        data_type = onnx.helper.np_dtype_to_tensor_dtype(values[name].dtype)
        tensor = graph.initializer.add(name=name, data_type=data_type, dims=values[name].shape)
        parts.append(_Part(tensor, values[name], place))
    if values:
        model.ir_version = max(model.ir_version, 4)  # Before that, every initializer had to be an input too.
    others = (*graph.sparse_initializer, *graph.node, *model.functions, *model.training_info)
    return parts + [_Part(tensor, None, place_of(tensor)) for other in others for tensor in tensors_in(other)]


class _Destinations:
    """Chooses the data files that a save writes."""

    def __init__(self, model_file: Path, parts: list[_Part], keep_files: bool) -> None:
        self._parts, self._with_tied_tensors = parts, _files_with_tied_tensors(parts)
        self._model_file, self._folder, self._keep_files = model_file, model_file.parent, keep_files

    def outgoing(self) -> dict[Path, list[_Part]]:
        spills = sum(part.embedded_bytes() for part in self._parts) > _MOST_EMBEDDED_BYTES
        choose = functools.cache(self._choose)
        outgoing: dict[Path, list[_Part]] = {}
        for part in self._parts:
            if part.place and (part.value is not None or not self._can_share(readable_file(part.tensor))):
                outgoing.setdefault(choose(part.place.file), []).append(part)
            elif spills and part.embedded_bytes() > _SMALL_BYTES:
                outgoing.setdefault(choose(None), []).append(part)
        return outgoing

    def _can_share(self, file: Path) -> bool:
        """Whether unchanged data is only pointed at. A folder below may be another model's, and be deleted with it."""
        return file.parent == self._folder or (file.is_relative_to(self._folder) and is_named_by_program(file))

    def _choose(self, source: Path | None) -> Path:
        """The file that the data came from, as in PopART, if that harms no other model. Otherwise MODEL.data."""
        if source and source.is_relative_to(self._folder) and self._is_spare(source):
            return source
        names = (f"{self._model_file}{f'.{number}' if number else ''}.data" for number in itertools.count())
        return next(file for file in map(Path, names) if not os.path.lexists(file) or self._is_spare(file))

    def _is_spare(self, file: Path) -> bool:
        """Only the model file that is being replaced reads it; or none does, and the program named it for its data."""
        if self._keep_files or file in self._with_tied_tensors or file.is_symlink() or not file.is_file():
            return False
        readers = readers_of(file, self._folder)
        return readers == {self._model_file} or (not readers and is_named_by_program(file))


def _files_with_tied_tensors(parts: list[_Part]) -> set[Path]:
    """Exporters let equal tensors share their bytes. Training makes them differ, so they cannot keep their places."""
    spans = sorted(
        (part.place.file, part.place.offset, info_of(part.tensor).nbytes())
        for part in parts
        if part.place and part.place.offset is not None
    )
    neighbours = itertools.pairwise(spans)
    return {file for (file, start, size), (other, later, _) in neighbours if file == other and later < start + size}


def _write_parts(path: Path, file: Path, parts: list[_Part]) -> None:
    """Writes one tensor at a time to `path`, which is or will be `file`. Those that have a place there keep it."""

    def offset_there(part: _Part) -> int | None:
        return part.place.offset if part.place and part.place.file == file else None

    with path.open("r+b") as opened:
        for part in sorted(parts, key=lambda part: offset_there(part) is None):
            offset = offset_there(part)
            part.place = Place(file, opened.seek(0, os.SEEK_END) if offset is None else opened.seek(offset))
            opened.write((array_of(part.tensor) if part.value is None else part.value).ravel().view("uint8").data)
        _flush(opened)


def _flush(file: BinaryIO) -> None:
    """A full disk must show now, before any file is renamed."""
    file.flush()
    os.fsync(file.fileno())


def _describe(part: _Part, folder: Path) -> None:
    if part.place:
        location = part.place.file.relative_to(folder)
        set_place(part.tensor, location, part.place.offset or 0, info_of(part.tensor).nbytes())
    elif part.value is not None:
        set_array(part.tensor, part.value)


def _drop_source_folders(model: onnx.ModelProto) -> None:
    """A model that was loaded may have some."""
    for node in nodes_in(model.graph):
        if source := find_attribute(node, SOURCE_FILE):
            source.s = os.path.basename(source.s)
