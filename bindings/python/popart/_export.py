"""The files of `compileAndExport` and `loadExecutable`, which hold a program in Tilestep's own format."""

import os
from pathlib import Path

from tilestep import _core

from ._errors import popart_exception, translated
from ._model import write_file


def export_program(program: _core.Program, filename: str | os.PathLike[str]) -> None:
    write_file(_file_of(filename), bytes(program.serialize()))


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
