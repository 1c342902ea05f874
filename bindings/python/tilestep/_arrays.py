"""Arrays as users give them, in files or in memory."""

from __future__ import annotations

import io
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tilestep import _core
from tilestep._arguments import check_type
from tilestep._files import FilePath, replacing
from tilestep._host_memory import out_of_host_memory
from tilestep._names import did_you_mean
from tilestep._options import RunOptions

Arrays = dict[str, NDArray[Any]]

_NPY_MAGIC, _ZIP_MAGIC = b"\x93NUMPY", b"PK"


def _load(path: FilePath) -> NDArray[Any] | Arrays:
    try:
        file = open(path, "rb")  # noqa: SIM115
    except OSError as error:
        raise _core.Error(f"cannot read {path}: {error.strerror}") from None
    with file:
        is_numpy = file.peek(len(_NPY_MAGIC)).startswith((_NPY_MAGIC, _ZIP_MAGIC))
        if not is_numpy and Path(path).suffix != ".pb":
            raise _core.Error(f"{path} is not an .npy or .npz file; write it with numpy.save or numpy.savez")
        try:
            if not is_numpy:
                import onnx

                return onnx.numpy_helper.to_array(onnx.load_tensor_from_string(file.read()))
            loaded = np.load(file if file.seekable() else io.BytesIO(file.read()), allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return loaded
            # macOS adds that folder to the archives that it makes.
            members = {name: loaded[name] for name in loaded.files if not name.startswith("__MACOSX/")}
        except MemoryError as error:  # Or the header is damaged.
            raise _core.Error(f"cannot read {path}: {out_of_host_memory(error)}") from None
        except Exception as error:  # These readers raise a dozen unrelated types for a damaged file.
            raise _core.Error(f"cannot read {path}: {error}") from None
    for name, member in members.items():
        if not isinstance(member, np.ndarray):
            raise _core.Error(f"{path} holds '{name}', which is not a NumPy array; write it with numpy.savez")
    return members


def load_array(path: FilePath, name: str) -> NDArray[Any]:
    """The array in an .npy or TensorProto file, or that of an .npz file which has this name or is its only one."""
    loaded = _load(path)
    if isinstance(loaded, np.ndarray):
        return loaded
    if name not in loaded and len(loaded) != 1:
        raise _core.Error(f"{path} holds no array '{name}'{did_you_mean(name, loaded)}")
    return loaded[name] if name in loaded else next(iter(loaded.values()))


def load_arrays(path: FilePath) -> Arrays:
    loaded = _load(path)
    if isinstance(loaded, np.ndarray):
        advice = f"name it with numpy.savez, or give an input as --input NAME={path}"
        raise _core.Error(f"{path} holds one array without a name; {advice}")
    return loaded


def save_arrays(path: FilePath, arrays: Mapping[str, NDArray[Any]]) -> None:
    """Like numpy.savez, but for any names and any suffix."""
    with replacing(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        for name, array in arrays.items():
            portable = array if _has_name_in_files(array.dtype) else array.view(f"V{array.itemsize}")
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, portable, allow_pickle=False)


def plain_arrays(arrays: Mapping[str, ArrayLike] | None, model: _core.OnnxModel) -> Arrays:
    """Numeric arrays in this computer's byte order. Raw bytes take the dtype that the model declares for them,
    if NumPy's files have no name for it.
    """
    if arrays is not None and not isinstance(arrays, Mapping):
        raise _core.Error(f"arrays are given by name, as in {{'x': array}}, not as one {type(arrays).__name__}")
    result = {}
    for name, value in (arrays or {}).items():
        check_type("an array's name", name, "str")
        try:
            array = np.asarray(value)
        except (ValueError, TypeError, RuntimeError) as error:  # A ragged list, or a tensor that NumPy cannot see.
            raise _core.Error(f"'{name}' is not an array: {error}") from None
        if array.dtype.type is np.void and array.dtype.names is None:
            array = _from_raw_bytes(name, array, model)
        if array.dtype.type is np.void or array.dtype.kind in "cmMOSTU" or array.itemsize > 8:
            raise _core.Error(f"'{name}' holds {array.dtype}, not booleans, integers or floats of up to 64 bits")
        result[name] = array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))
    return result


def _from_raw_bytes(name: str, array: NDArray[Any], model: _core.OnnxModel) -> NDArray[Any]:
    declarations = (*model.inputs, *model.optional_inputs, *model.outputs)
    dtype = next((declaration.dtype for declaration in declarations if declaration.name == name), None)
    if dtype is not None and not _has_name_in_files(dtype) and dtype.itemsize == array.itemsize:
        return array.view(dtype)
    declared = "declares no type for it" if dtype is None else f"declares {dtype}"
    raise _core.Error(
        f"'{name}' holds raw bytes ({array.dtype}), as NumPy saves bfloat16 and float8, but the model {declared}; "
        "convert it with astype(numpy.float32) before saving it"
    )


def _has_name_in_files(dtype: np.dtype[Any]) -> bool:
    """NumPy's format has none for ml_dtypes' types, so their elements are stored as raw bytes."""
    return dtype.isbuiltin != 2


def inputs_in_files(options: RunOptions, model: _core.OnnxModel) -> Arrays:
    """Those of the option `input`, over those of the option `inputs`."""
    in_archive = load_arrays(options.inputs) if options.inputs else {}
    return plain_arrays(in_archive | {name: load_array(path, name) for name, path in options.input.items()}, model)
