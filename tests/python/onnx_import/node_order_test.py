"""Nodes may be in any order, and a sorted graph keeps its own."""

import random

import onnx
import pytest
from numpy.testing import assert_array_equal
from onnx import helper

from onnx_import.support import DEVICES, f32, parse, run
from tilestep import _core


def schedule_of(nodes):
    model = parse(f"g (float x) => (float y) {{ {nodes} }}")
    text = str(_core.import_onnx(_core.OnnxModel.parse(model.SerializeToString())).program)
    return sorted((node.op_type for node in model.graph.node), key=text.index)


def test_a_sorted_graph_keeps_its_order():
    assert schedule_of("b = Cos(x) c = Exp(b) a = Sin(x) y = Add(a, c)") == ["Cos", "Exp", "Sin", "Add"]


def test_a_late_node_moves_to_just_before_its_first_reader():
    assert schedule_of("a = Sin(x) c = Exp(b) y = Add(a, c) b = Cos(x)") == ["Sin", "Cos", "Exp", "Add"]


def shuffle(nodes, draw):
    shuffled = draw.sample(list(nodes), len(nodes))
    del nodes[:]
    nodes.extend(shuffled)
    for node in nodes:
        for attribute in node.attribute:
            shuffle(attribute.g.node, draw)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("seed", range(6))
def test_any_order_works_in_subgraphs_and_functions(seed, device):
    model = parse("""
        g (float[2] x) => (float[2] y) <int64 trips = {2}, float zero = {0}> {
            square = Mul(x, x)  negated = Neg(x)  sum = ReduceSum<keepdims = 0>(x)  positive = Greater(sum, zero)
            z = Loop(trips, , x) <body = body (int64 i, bool go, float[2] s) => (bool more, float[2] next) {
                more = Identity(go)
                term = If(positive) <
                    then_branch = a () => (float[2] t) { u = Add(square, s)  t = Add(u, x) },
                    else_branch = b () => (float[2] negated) {}>
                next = local.triple(term) }>
            y = Add(z, x) }
        <domain: "local", opset_import: ["": 18]> triple (a) => (c) { b = Add(a, a)  c = Add(a, b) }""")
    for nodes in (model.graph.node, model.functions[0].node):
        shuffle(nodes, random.Random(seed))
    # s becomes 3 (x * x + s + x): [1, 2], [9, 24], [33, 90].
    assert_array_equal(run(model, f32([1, 2]), device=device)[0], [34, 92])


def test_a_long_chain_in_reverse_needs_no_deep_stack():
    nodes = [helper.make_node("Neg", [f"v{i}"], [f"v{i + 1}"]) for i in reversed(range(100_000))]
    x = helper.make_tensor_value_info("v0", onnx.TensorProto.FLOAT, [])
    graph = helper.make_graph(nodes, "g", [x], [onnx.ValueInfoProto(name="v100000")])
    assert _core.import_onnx(_core.OnnxModel.parse(helper.make_model(graph).SerializeToString())).outputs == ["v100000"]


@pytest.mark.parametrize(
    ("nodes", "chain"),
    [
        ("y = Neg(y)", "'y' needs 'y'"),
        ("y = Neg(a) a = Add(x, b) b = Exp(a)", "'a' needs 'b', which needs 'a'"),
        (
            "y = If(c) <then_branch = t () => (float u) { u = Neg(a) }, else_branch = e () => (float x) {}> a = Exp(y)",
            "'y' needs 'a', which needs 'y'",
        ),
    ],
)
def test_a_cycle_is_refused_with_its_values(nodes, chain):
    with pytest.raises(_core.Error, match=f"the graph 'g' form a cycle: {chain}$"):
        run(parse(f"g (float x, bool c) => (float y) {{ {nodes} }}"), f32(1), True)
