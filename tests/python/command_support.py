"""Fixtures for tests that run small models, from Python or through the command line."""

import dataclasses
import json

import onnx
import pytest

from tilestep.cli._application import execute

LAYER = """
layer (float[rows,2] x) => (float[rows,2] y) <float[2,2] w = {1, -1, 2, 0.5}> {
    [product] m = MatMul(x, w)
    [activation] y = Relu(m)
}
"""


@pytest.fixture(autouse=True)
def clean_surroundings(monkeypatch, tmp_path):
    for name in ("BACKEND", "TARGET", "SET", "TIMING_ONLY"):
        monkeypatch.delenv(f"TILESTEP_{name}", raising=False)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def model():
    """Parses a graph in ONNX's textual syntax."""
    return lambda graph, opset=18: onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : {opset}]> {graph}')


@pytest.fixture
def layer(model, tmp_path):
    """A file for y = Relu(x @ [[1, -1], [2, 0.5]])."""
    onnx.save(model(LAYER), tmp_path / "layer.onnx")
    return tmp_path / "layer.onnx"


@dataclasses.dataclass
class Outcome:
    status: int
    out: str
    err: str

    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def command(capfd, monkeypatch):
    """Runs the command line in this process. Text is split at spaces, and paths are not."""
    monkeypatch.setenv("COLUMNS", "200")

    def call(*parts):
        arguments = [word for part in parts for word in (part.split() if isinstance(part, str) else [str(part)])]
        with pytest.raises(SystemExit) as stop:
            execute(arguments)
        return Outcome(stop.value.code, *capfd.readouterr())

    return call
