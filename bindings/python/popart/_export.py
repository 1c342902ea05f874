"""The files of `compileAndExport` and `loadExecutable`, which hold a program in Tilestep's own format."""

import os
from pathlib import Path

import onnx

from tilestep import _core
from tilestep._files import replacing

from ._errors import popart_exception, translated
from ._readers import is_model
from ._saving import check_is_no_data, writing


def export_program(program: _core.Program, model: onnx.ModelProto, filename: str | os.PathLike[str]) -> None:
    file = _file_of(filename)
    with writing(file):
        check_is_no_data(file, model)
        if is_model(file):
            raise _core.Error("it is a model; choose another file for the executable")
        with replacing(file) as temporary:
            temporary.write_bytes(program.serialize())


def load_program(filename: str | os.PathLike[str], like: _core.Program) -> _core.Program:
    """The exported program, if the host can drive it as it does `like`."""
    try:
        exported = _file_of(filename).read_bytes()
    except OSError as error:
        raise popart_exception(f"Could not open file {filename}: {error.strerror}") from None
    with translated():
        program = _core.Program.deserialize(exported)
    if _interface_of(program) != _interface_of(like):
        raise popart_exception(f"{filename} was exported from another model, or with other options")
    return program


def _file_of(filename: str | os.PathLike[str]) -> Path:
    return Path(filename, "executable.popef") if Path(filename).is_dir() else Path(filename)


def _interface_of(program: _core.Program) -> tuple[int, list[tuple[str, _core.TensorType]]]:
    parts: list[_core.Variable | _core.Stream] = [*program.variables, *program.streams]
    return program.replicas, [(part.name, part.type) for part in parts]
