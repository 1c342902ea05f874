"""The tests that come with the onnx package. Each passes, or is refused for the reason that refusals.txt gives."""

import re
from pathlib import Path

import onnx
import pytest

from onnx_import.support import DEVICES, TEST_DATA, assert_same, prepare, read_tensors
from tilestep import _core, backend

SUITES = ["node", "pytorch-converted", "pytorch-operator", "simple"]
FOLDERS = [folder for suite in SUITES for folder in sorted((TEST_DATA / suite).iterdir())]
EXPECTS_NUMPYS_RANDOM_NUMBERS = re.compile(r"bernoulli|training_dropout(?!_zero)")


def read_refusals():
    """Maps (device, test) to words that the error must have."""
    refusals, devices, reason = {}, [], ""
    for line in Path(__file__).with_name("refusals.txt").read_text().splitlines():
        if heading := re.fullmatch(r"\[(.*)\] (.*)", line):
            devices, reason = heading[1].split(), heading[2]
        elif line and not line.startswith("#"):
            refusals |= {(device, line): reason for device in devices}
    return refusals


REFUSALS = read_refusals()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_passes_or_is_refused_with_its_reason(folder, device):
    model, data = onnx.load(folder / "model.onnx"), folder / "test_data_set_0"
    if reason := REFUSALS.get((device, folder.name)):
        inputs = read_tensors(data, "input") if backend.is_compatible(model) else {}
        with pytest.raises(_core.Error, match=reason):
            prepare(model, device).run(inputs)
        return
    inputs, expected = read_tensors(data, "input"), read_tensors(data, "output")
    is_large = sum(x.nbytes for x in inputs) > 2**20
    actual = prepare(model, device, tiles=97 if is_large else 7).run(inputs)
    if EXPECTS_NUMPYS_RANDOM_NUMBERS.search(folder.name):
        assert [(y.dtype, y.shape) for y in actual] == [(y.dtype, y.shape) for y in expected]
    else:
        assert_same(actual, expected, rtol=1e-3, floor=1e-6)


def test_every_listed_refusal_is_a_test():
    assert {name for _, name in REFUSALS} <= {folder.name for folder in FOLDERS}
