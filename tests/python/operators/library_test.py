"""The C++ operators of examples/cmake, loaded from their shared library."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import popart
import popxl
import tilestep
from manual import ROOT, blocks
from popart_support import ipu_model, read, ready, run
from popxl_support import run as run_popxl

LIBRARY = Path(os.environ.get("TILESTEP_BUILD", ROOT / "build")) / "bindings/cpp/package/libexample_operators.so"
ROWS = np.array([[3, 4], [0, -2]], np.float32)


@pytest.fixture(autouse=True)
def _loaded(_nothing_for_later_sweeps):
    tilestep.load_operators(LIBRARY)


def test_the_manual_quotes_the_example():
    source = (ROOT / "examples/cmake/operators.cc").read_text()
    for block in blocks("docs/adding-an-operator.md", "cpp")[:2]:
        assert all(part in source for part in block.split("\n\n")[:-1])


def test_an_onnx_model_runs_and_its_profile_names_the_vertex(command):
    x = np.random.default_rng(0).standard_normal((64, 8), np.float32)
    y = tilestep.Session(ROOT / "examples/cmake/operators.onnx", tiles=4, profile="run").run({"x": x})["y"]
    swish = x / (1 + np.exp(-2 * x))
    np.testing.assert_allclose(y, swish / np.linalg.norm(swish, axis=1, keepdims=True), rtol=1e-5)
    assert "UnitRows" in command("report run").out
    tilestep.Profile("run").write_perfetto("trace")
    assert b"com.example::UnitRows" in Path("trace").read_bytes()


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_popxl_runs_the_vertex(dtype):
    y = run_popxl(lambda t: popxl.ops.custom_op("com.example::UnitRows", t), ROWS.astype(dtype))
    np.testing.assert_array_equal(y, np.array([[0.6, 0.8], [0, -1]], dtype))


@pytest.mark.parametrize("backend", ["emu", "check"])
def test_popart_trains_through_the_vertex(backend):
    builder = popart.Builder()
    (y,) = builder.customOp("UnitRows", 1, "com.example", [builder.addInitializedInputTensor(ROWS, "w")], {})
    loss = builder.aiGraphcore.identityloss([y], popart.ReductionType.Sum)
    with tilestep.configure(backend=backend):
        session = ready(builder, [loss], loss=loss, optimizer=popart.ConstSGD(1), device=ipu_model())
        run(session, {})
    # Each element's gradient is (1 - y * sum(y)) / length.
    np.testing.assert_allclose(ROWS - read(session, "w"), [[0.032, -0.024], [0.5, 0]], atol=1e-6)


def test_an_error_of_the_library_s_is_tilestep_s(model):
    with pytest.raises(tilestep.Error, match=r"Swish 'y'.*'beta' must be a number"):
        tilestep.check(model('g (float[2] x) => (float[2] y) { y = com.example.Swish<beta = "big">(x) }'))


def test_what_is_no_library_of_operators_is_refused():
    Path("text.so").write_text("text")
    for path, message in [
        ("missing.so", "there is no file"),
        ("text.so", "cannot load operators from"),
        (np._core._multiarray_umath.__file__, "does not define tilestepOperators"),
    ]:
        with pytest.raises(tilestep.Error, match=message):
            tilestep.load_operators(path)


def test_a_library_that_was_built_again_is_not_taken_for_the_old_one():
    tilestep.load_operators(shutil.copy(LIBRARY, "mine.so"))
    Path("new.so").write_bytes(LIBRARY.read_bytes() + b"\0")
    os.replace("new.so", "mine.so")
    with pytest.raises(tilestep.Error, match="start Python again"):
        tilestep.load_operators("mine.so")
