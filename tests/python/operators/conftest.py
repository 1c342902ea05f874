import onnx
import pytest

from command_support import clean_surroundings, command
from tilestep import _operators

__all__ = ["clean_surroundings", "command"]


@pytest.fixture(autouse=True)
def _nothing_for_later_sweeps(monkeypatch):
    monkeypatch.setattr(_operators, "_registered", {})


@pytest.fixture
def model():
    """Parses a graph whose own operators are in the domains "my" and "com.example"."""
    header = '<ir_version: 9, opset_import: ["" : 18, "my" : 1, "com.example" : 1]>'
    return lambda graph: onnx.parser.parse_model(f"{header} {graph}")
