"""Models with one thing wrong are refused with an Error, or run. None may crash or break an invariant."""

import contextlib
import copy
import random

import numpy as np
import onnx
import pytest
from onnx import helper

from onnx_import.support import node_cases, prepare
from tilestep import _core, backend

NUMBERS = [0, 1, -1, 2, -2, 3, 5, -7, 2**40 + 1, 2**63 - 1, -(2**63)]
CASES = [case for name, case in node_cases().items() if "expanded" not in name]


def other_array(array, draw):
    if array.dtype.kind == "i" and 0 < array.size <= 8 and draw.random() < 0.5:
        array = array.copy()
        array.flat[draw.randrange(array.size)] = np.int64(draw.choice(NUMBERS)).astype(array.dtype)
        return array
    if draw.random() < 0.25:
        return np.ones(array.shape, draw.choice([bool, np.uint8, np.int64, np.float16, np.float64]))
    shape = list(array.shape)
    place = draw.randrange(len(shape) + 1)
    shape[place : place + draw.choice([0, 1, 1, 9])] = draw.choice([[], [0], [1], [3]])
    return np.resize(array, shape)


def other_attribute(name, kind, draw):
    value = {
        "INT": draw.choice(NUMBERS),
        "INTS": draw.choices(NUMBERS, k=draw.choice([1, 2, 2, 4])),
        "FLOAT": draw.choice([0.0, -1.0, 1e30, np.inf, np.nan]),
    }.get(kind, "")
    return helper.make_attribute(name, value)


def mutate(model, inputs, draw):
    node = model.graph.node[0]
    known = onnx.defs.get_schema(node.op_type, model.opset_import[0].version).attributes
    kind = draw.random()
    if kind < 0.4 and known:
        name = draw.choice(sorted(known))
        kept = [attribute for attribute in node.attribute if attribute.name != name]
        del node.attribute[:]
        node.attribute.extend([*kept, other_attribute(name, known[name].type.name, draw)][: len(kept) + (kind > 0.05)])
    elif kind < 0.9 and inputs:
        index = draw.randrange(len(inputs))
        inputs[index] = other_array(inputs[index], draw)
    elif kind < 0.96 and node.input:
        del node.input[draw.randrange(len(node.input))]
    else:
        node.output.append("extra")
    for value in [*model.graph.input, *model.graph.output]:
        value.ClearField("type")


@pytest.mark.parametrize("seed", range(2))
def test_mutated_node_tests_run_or_are_refused(seed):
    draw, ran = random.Random(seed), 0
    for case in CASES:
        model, inputs = copy.deepcopy(case.model), list(case.inputs)
        if not backend.is_compatible(model):
            continue
        mutate(model, inputs, draw)
        with contextlib.suppress(_core.Error):
            prepare(model).run(inputs)
            ran += 1
    assert 0.2 < ran / len(CASES) < 0.8
