import contextlib
import functools

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import tilestep
from browser_support import browser, page
from command_support import command
from traces import handmade

__all__ = ["browser", "command", "page"]

CASES = {
    "plain": {},
    "just_in_time": {"io_tiles": 32},
    "overlapped": {"io_tiles": 32, "strategy": "overlap-loops", "replicas": 2},
    "pipelined": {"io_tiles": 32, "strategy": "overlap-inner-loop", "ipus": 2, "pipeline": True},
    "too_large": {"set": {"tile.memory_bytes": 7_000}},
}


@pytest.fixture
def toy(tmp_path):
    """A profile of two runs, of 175 and 405 cycles."""
    return handmade.write(tmp_path / "toy", handmade.toy_program(), handmade.ONE_COPY, handmade.THREE_COPIES)


@pytest.fixture
def misfit(tmp_path):
    """The profile of a program that overflows two tiles."""
    return handmade.write(tmp_path / "misfit", handmade.toy_program(tile_bytes=700))


def perceptron(width=128, layers=3):
    nodes = [helper.make_node("MatMul", [f"h{i}", f"w{i}"], [f"h{i + 1}"], f"layer{i}/matmul") for i in range(layers)]
    weights = [numpy_helper.from_array(np.full((width, width), i + 1, np.float32), f"w{i}") for i in range(layers)]
    first, last = (helper.make_tensor_value_info(f"h{i}", TensorProto.FLOAT, [32, width]) for i in (0, layers))
    return helper.make_model(helper.make_graph(nodes, "perceptron", [first], [last], weights))


@pytest.fixture(scope="session")
def emulated(tmp_path_factory):
    """Gives the path of the emulator's profile of one of CASES."""

    @functools.cache
    def run(case):
        folder = tmp_path_factory.mktemp(case)
        options = {"tiles": 64, "batches": 2, "inner_batches": 5, "timing_only": True, **CASES[case]}
        with contextlib.suppress(tilestep.OutOfMemory):
            tilestep.Session(perceptron(), backend="emu", profile=folder, **options).run()
        return folder / "profile.pop"

    return run
