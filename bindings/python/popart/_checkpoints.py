"""Saving a session's model with its trained values."""

import os
from pathlib import Path

import onnx

from ._errors import popart_exception
from ._initializers import external_place, is_external, set_array, set_external_place
from ._model import initializers_of, save_model, write_file
from ._options import SessionOptions
from ._prefixes import split_state_id
from ._tensor_info import Array


def save_checkpoint(
    model: onnx.ModelProto, values: dict[str, Array], options: SessionOptions, path: str | os.PathLike[str]
) -> None:
    """Optimizer state becomes further initializers. The values of external tensors go to their own files."""
    saved = onnx.ModelProto()
    saved.CopyFrom(model)
    saved.ir_version = max(saved.ir_version, 4)  # Before that, every initializer had to be an input too.
    tensors = {tensor.name: tensor for tensor in saved.graph.initializer}
    files: dict[Path, bytearray] = {}
    for name, value in values.items():
        if not _is_saved(name, options):
            continue
        if name not in tensors:
            saved.graph.initializer.append(onnx.numpy_helper.from_array(value, name))
            continue
        declared = value.astype(onnx.helper.tensor_dtype_to_np_dtype(tensors[name].data_type), copy=False)
        if is_external(tensors[name]):
            file, offset = external_place(tensors[name])
            if file not in files:
                files[file] = bytearray(_content_of(file))
            files[file][offset : offset + declared.nbytes] = declared.tobytes()
        else:
            set_array(tensors[name], declared)
    for file, content in files.items():
        write_file(file, bytes(content))
    save_model(saved, path)


def move_external_data(
    model: onnx.ModelProto, source: str | os.PathLike[str], destination: str | os.PathLike[str]
) -> None:
    """Copies a file of external tensors, and points the model at the copy."""
    content = _content_of(Path(source))
    if Path(destination).exists():
        raise popart_exception(f"Tensor location '{destination}' already exists")
    external = filter(is_external, initializers_of(model.graph))
    moved = [tensor for tensor in external if external_place(tensor)[0].resolve() == Path(source).resolve()]
    if not moved:
        raise popart_exception(f"No ONNX model initializers have external location set to 'fromLocation' '{source}'")
    write_file(destination, content)
    for tensor in moved:
        set_external_place(tensor, destination, external_place(tensor)[1])


def _content_of(file: Path) -> bytes:
    if not file.is_file():
        raise popart_exception(f"Tensor location '{file}' does not exist")
    return file.read_bytes()


def _is_saved(name: str, options: SessionOptions) -> bool:
    match split_state_id(name):
        case None:
            return True
        case ("Accum", _):
            return not options.disableGradAccumulationTensorStreams
        case _:
            return not options.disableOptimizerStateTensorStreams
