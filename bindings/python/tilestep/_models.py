"""ONNX models as users give them."""

from __future__ import annotations

import contextlib
import logging
import os
import re
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Union

from tilestep import _core
from tilestep._arguments import check_type
from tilestep._files import decoded

if TYPE_CHECKING:
    import onnx

ModelSource = Union[str, os.PathLike[str], bytes, "onnx.ModelProto", _core.OnnxModel]

_MOST_BYTES = 2**31  # Of any ONNX file.


def load_model(source: ModelSource) -> _core.OnnxModel:
    """Reads a file, in binary or in any of ONNX's text forms, or takes serialised bytes or a ModelProto."""
    if isinstance(source, _core.OnnxModel):
        return source
    if isinstance(source, str | os.PathLike):
        check_type("model", source, "FilePath")
        return _load_file(Path(source))
    if isinstance(source, bytes | bytearray | memoryview):
        return _core.OnnxModel.parse(bytes(source), "the model", None)
    if not hasattr(source, "SerializeToString"):
        raise _core.Error(f"a model is a path, bytes or an onnx.ModelProto, not a {type(source).__name__}")
    return _core.OnnxModel.parse(source.SerializeToString(), "the model", None)


def warn_of_annotations(model: _core.OnnxModel) -> None:
    """Once for all the runs of a study, whose sessions say nothing."""
    for warning in model.annotation_warnings():
        logging.getLogger("tilestep").warning(warning)


def _load_file(path: Path) -> _core.OnnxModel:
    try:
        return _core.OnnxModel.load(str(path))
    except _core.Error:
        if not path.is_file():
            raise
        _refuse_archive(path)
        if not (text := _text_of(path)):
            raise
    if text.startswith("version https://git-lfs"):
        raise _core.Error(f"{path} is a Git LFS pointer, not the model itself; fetch that with `git lfs pull`")
    return _core.OnnxModel.parse(_parse_text(text, path), str(path), str(path.parent))


def _refuse_archive(path: Path) -> None:
    with contextlib.suppress(OSError), path.open("rb") as file:
        if file.read(4).startswith((b"PK\x03\x04", b"\x1f\x8b")):
            advice = "unpack it, or export the model to ONNX if it is a PyTorch or Keras file"
            raise _core.Error(f"{path} is a zip or gzip archive, not an ONNX model; {advice}") from None


def _text_of(path: Path) -> str | None:
    """The contents of a file that is text."""
    try:
        text = decoded(path.read_bytes()) if path.stat().st_size <= _MOST_BYTES else ""
    except (OSError, UnicodeError):
        return None
    return None if re.search(r"[\x00-\x08\x0e-\x1f]", text[:4096]) else re.sub(r"\r\n?", "\n", text.strip())


def _parse_text(text: str, path: Path) -> bytes:
    import onnx

    form = "json" if text.startswith("{") else "onnxtxt" if text.startswith("<") else "textproto"
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # onnx calls one of the forms experimental.
            return bytes(onnx.load_model_from_string(text, form).SerializeToString())
    except Exception as error:  # Each parser has errors of its own.
        reason = " ".join(str(error).split())[:300]
        raise _core.Error(f"{path} is text, but not an ONNX model in the {form} form: {reason}") from None
