"""The tests that come with the onnx package. Each passes, or is refused for the reason that refusals.txt gives."""

import re
from pathlib import Path

import pytest

from onnx_import.support import DEVICES, TEST_DATA, assert_same, node_cases, prepare, stored_case
from tilestep import _core, backend

CASES = node_cases() | {folder.name: stored_case(folder) for folder in sorted((TEST_DATA / "simple").iterdir())}
EXPECTS_NUMPYS_RANDOM_NUMBERS = re.compile(r"bernoulli|training_dropout(?!_zero)")
# These expect the fused operator's -3.4e-4 from float16 nodes, of which one rounds 1 + 3.4e-4 to 1.
EXPECTS_UNROUNDED_NODES = re.compile(r"logsoftmax_small_log_probability_float16.*_expanded(_ver18)?$")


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
@pytest.mark.parametrize("name", CASES)
def test_passes_or_is_refused_with_its_reason(name, device):
    model, inputs, expected = CASES[name]
    if reason := REFUSALS.get((device, name)):
        with pytest.raises(_core.Error, match=reason):
            prepare(model, device).run(inputs if backend.is_compatible(model) else {})
        return
    is_large = sum(x.nbytes for x in inputs) > 2**20
    actual = prepare(model, device, tiles=97 if is_large else 7).run(inputs)
    if EXPECTS_NUMPYS_RANDOM_NUMBERS.search(name):
        assert [(y.dtype, y.shape) for y in actual] == [(y.dtype, y.shape) for y in expected]
    elif EXPECTS_UNROUNDED_NODES.search(name):
        assert_same(actual, expected, floor=2**-11)
    else:
        assert_same(actual, expected, rtol=1e-3, floor=1e-6)


def test_every_listed_refusal_is_a_test():
    assert {name for _, name in REFUSALS} <= set(CASES)
