"""Files as people save them give the result of the clean file, or a message that names the cause."""

import errno
import gzip
import os
import threading
import warnings
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

import tilestep
from tilestep._files import replacing

X, Y = np.float32([[1, 2], [3, 4]]), np.float32([[5, 0], [11, 0]])


def result(model, **options):
    return tilestep.Session(model, backend="interp", **options).run()["y"]


@pytest.mark.parametrize("x", [X, np.asfortranarray(X), X.astype(">f4"), X.astype(">f8"), X.astype(np.int64)])
def test_order_byte_order_width_and_compression_change_nothing(layer, x):
    np.save("entrée 一.npy", x)
    np.savez_compressed("x.npz", x=x)
    np.savez("unnamed.npz", x)
    for options in ({"input": {"x": "entrée 一.npy"}}, {"inputs": "x.npz"}, {"input": {"x": "unnamed.npz"}}):
        assert_array_equal(result(layer, **options), Y, strict=True)


def test_an_input_may_be_a_tensor_proto(layer):
    onnx.save_tensor(onnx.numpy_helper.from_array(X), "input_0.pb")
    assert_array_equal(result(layer, input={"x": "input_0.pb"}), Y)


def test_an_input_may_be_in_a_pipe_an_archive_made_by_macos_or_the_home_folder(layer, command, monkeypatch):
    np.save("x.npy", X)
    os.mkfifo("pipe")
    threading.Thread(target=Path("pipe").write_bytes, args=[Path("x.npy").read_bytes()], daemon=True).start()
    assert_array_equal(result(layer, input={"x": "pipe"}), Y)

    with zipfile.ZipFile("x.zip", "w") as archive:
        archive.write("x.npy")
        archive.writestr("__MACOSX/._x.npy", "attributes")
    assert_array_equal(result(layer, inputs="x.zip"), Y)

    monkeypatch.setenv("HOME", os.getcwd())
    assert "= 5.0, 0.0, 11.0, 0.0" in command("run", layer, "--backend interp --input x=~/x.npy").out


def test_other_archives_are_told_from_models_and_arrays(layer):
    with zipfile.ZipFile("weights.pt", "w") as archive:
        archive.writestr("weights/data.pkl", "pickled")
    Path("layer.gz").write_bytes(gzip.compress(layer.read_bytes()))
    for name in ("weights.pt", "layer.gz"):
        with pytest.raises(tilestep.Error, match=f"{name} is a zip or gzip archive"):
            tilestep.Session(name)
    with pytest.raises(tilestep.Error, match=r"weights\.pt holds 'weights/data\.pkl', which is not a NumPy array"):
        result(layer, input={"x": "weights.pt"})


@pytest.mark.parametrize("path", ["", "a\0b", os.fsdecode(b"caf\xe9")], ids=["empty", "nul", "latin-1"])
def test_text_that_cannot_be_a_path_is_refused(layer, path):
    for use in (tilestep.Session, tilestep.Profile, lambda path: tilestep.Session(layer, target=path)):
        with pytest.raises(tilestep.Error, match="must be a path"):
            use(path)


def test_outputs_of_any_name_and_dtype_can_be_fed_back(model):
    negate = model("g (bfloat16[2] file) => (bfloat16[2] file, bfloat16[2] y) { y = Neg(file) }")
    tilestep.Session(negate, backend="interp", outputs="new/folder/out").run({"file": [1.5, -2]})
    again = result(negate, input={"file": "new/folder/out"})
    assert_array_equal(again, np.array([-1.5, 2], ml_dtypes.bfloat16), strict=True)


@pytest.mark.parametrize(
    ("declared", "saved"),
    [("float16", "bfloat16"), ("int16", "bfloat16"), ("uint8", "float8_e4m3fn"), ("bool", "int4")],
)
def test_raw_bytes_are_not_taken_for_a_type_that_numpy_can_name(model, declared, saved):
    identity = model(f"g ({declared}[1] x) => ({declared}[1] y) {{ y = Identity(x) }}")
    raw = np.ones(1, getattr(ml_dtypes, saved))
    np.save("x.npy", raw)
    np.savez("dump.npz", y=raw)
    with pytest.raises(tilestep.Error, match=f"'x' holds raw bytes .* declares {declared}"):
        result(identity, input={"x": "x.npy"})
    with pytest.raises(tilestep.Error, match="'y' holds raw bytes"):
        tilestep.check(identity, against="dump.npz")


def test_damaged_array_files_are_refused_by_name(layer):
    np.savez("whole.npz", x=X)
    np.save("whole.npy", X)
    np.save("objects.npy", np.array([{}]))
    Path("cut.npz").write_bytes(Path("whole.npz").read_bytes()[:-30])
    Path("cut.npy").write_bytes(Path("whole.npy").read_bytes()[:-3])
    Path("table.csv").write_text("1,2\n3,4\n")
    Path("empty.npy").touch()
    for name in ("objects.npy", "cut.npz", "cut.npy", "table.csv", "empty.npy"):
        with pytest.raises(tilestep.Error, match=name):
            result(layer, input={"x": name})
    with pytest.raises(tilestep.Error, match="--input NAME=whole"):
        result(layer, inputs="whole.npy")


@pytest.mark.parametrize("form", ["textproto", "json", "onnxtxt"])
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_a_model_may_be_text_whatever_its_suffix(layer, form, encoding, newline):
    original = onnx.load(layer)
    original.doc_string = "naïve 👩\u200d🔬"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        onnx.save(original, "clean", form)
    Path("mon modèle.onnx").write_text(Path("clean").read_text("utf-8"), encoding, newline=newline)
    assert_array_equal(tilestep.Session("mon modèle.onnx", backend="interp").run({"x": X})["y"], Y)


@pytest.mark.parametrize(
    ("text", "message"),
    [("version https://git-lfs.github.com/spec/v1\n", "git lfs pull"), ("Not found", "is text, but not an ONNX model")],
)
def test_text_in_place_of_a_model_is_explained(text, message):
    Path("model.onnx").write_text(text)
    with pytest.raises(tilestep.Error, match=message):
        tilestep.Session("model.onnx")


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    def fill_the_disk():
        with replacing("out.npz") as temporary:
            temporary.write_text("half")
            raise OSError(errno.ENOSPC, "No space left on device")

    Path("out.npz").write_text("good")
    with pytest.raises(OSError, match=r"No space.*out\.npz"):
        fill_the_disk()
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out.npz", "good")]


def test_a_replaced_file_keeps_its_mode(layer):
    Path("private.npz").touch(0o600)
    result(layer, dim={"rows": 1}, outputs="private.npz")
    assert Path("private.npz").stat().st_mode & 0o777 == 0o600
