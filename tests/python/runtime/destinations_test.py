"""No result takes the place of a file that the command reads."""

import os
import stat
from pathlib import Path

import numpy as np
import onnx
import pytest

import tilestep

NESTED = """
g (bool c) => (float[1] y) <float[1] w = {1}> {
    a = Constant<value = float[1] {2}>()
    y = If(c) <then_branch = t () => (float[1] r) <float[1] k = {3}> { r = Add(k, w) },
               else_branch = e () => (float[1] s) { s = Identity(a) }>
}
"""


@pytest.fixture
def files(model):
    """m.onnx, with each tensor in a file of its own."""
    proto = model(NESTED)
    constant, branch = (node.attribute[0] for node in proto.graph.node)
    tensors = {"weight": proto.graph.initializer[0], "profile.pop": constant.t, "report.html": branch.g.initializer[0]}
    for file, tensor in tensors.items():
        onnx.numpy_helper.to_array(tensor).tofile(file)
        tensor.ClearField("float_data")
        tensor.data_location = tensor.EXTERNAL
        tensor.external_data.add(key="location", value=file)
    Path("m.onnx").write_bytes(proto.SerializeToString())
    Path("link").symlink_to("weight")
    Path("here").symlink_to(".")
    Path("machine.toml").write_text('base = "mk2"\n[tile]\ncount = 4\n')
    Path("study.toml").write_text('model = "m.onnx"\n[axes]\ntiles = [4]\n')
    return lambda: {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}


@pytest.mark.parametrize(
    "arguments",
    [
        "run m.onnx --outputs weight",
        "run m.onnx --outputs link",
        "run m.onnx --outputs missing/../link",
        "run m.onnx --outputs report.html",
        "run m.onnx --outputs machine.toml",
        "run m.onnx --vcd here/weight",
        "run m.onnx --profile .",
        "check m.onnx --profile here",
        "tune m.onnx --profile .",
        "sweep study.toml --out .",
        "demo --report machine.toml",
    ],
)
def test_a_result_replaces_no_data_and_no_target(files, command, monkeypatch, arguments):
    monkeypatch.setenv("TILESTEP_TARGET", "machine.toml")
    before, outcome = files(), command(arguments)
    assert (outcome.status, files()) == (2, before)
    assert "is being read" in outcome.err


def test_the_cpp_session_has_the_guard_itself(files):
    options = tilestep._core.SessionOptions()
    options.vcd = "link"
    with pytest.raises(tilestep.Error, match="link is being read"):
        tilestep._core.Session(tilestep._core.OnnxModel.load("m.onnx"), options)


def test_waveforms_follow_a_link_and_leave_a_pipe_a_pipe(layer):
    Path("link.vcd").symlink_to("target.vcd")
    os.mkfifo("pipe")
    pipe = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    for path in ("link.vcd", "pipe"):
        tilestep.Session(layer, tiles=4, vcd=path, vcd_cycles=(0, 2)).run({"x": np.ones((1, 2), np.float32)})
    assert Path("target.vcd").read_text().endswith("end of the run $end\n")
    assert os.read(pipe, 2**16).endswith(b"end of the run $end\n")
    os.close(pipe)
    assert stat.S_ISFIFO(os.stat("pipe").st_mode)
    assert sorted(os.listdir()) == ["layer.onnx", "link.vcd", "pipe", "target.vcd"]
