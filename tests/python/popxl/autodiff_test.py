import numpy as np
import pytest

import popart
import popart._internal.ir as _ir
import popxl
from popxl import ops
from popxl.transforms import ExpectedConnectionType, GradGraphInfo, autodiff, decompose_sum
from popxl_support import assert_matches, floats, op_types, run

X, Y, ROW = floats(3, 4), floats(3, 4, seed=1), floats(4)


def gradients(function, inputs, seeds, edit=lambda info: None, **options):
    """Calls a function's graph and then its gradient graph, on tensors."""
    graph = popxl.gir().create_graph(function, *inputs)
    call = ops.call_with_info(graph, *inputs)
    info = autodiff(graph, **options)
    edit(info)
    return ops.call(info.graph, *seeds, inputs_dict=info.inputs_dict(call))


def twice(function):
    def outer(*inputs):
        graph = popxl.gir().create_graph(function, *inputs)
        (first,) = ops.call(graph, *inputs)
        return ops.call(graph, first, *inputs[1:])

    return outer


def branching(condition):
    def function(x, y):
        graphs = x.ir.create_graph(lambda a, b: ops.sin(a * b), x, y), x.ir.create_graph(lambda a: ops.exp(a) * a, y)
        return ops.conditional(popxl.constant(condition), *graphs, [x, y], [y])

    return function


def one_output_of_a_call(x, y):
    return ops.call(x.ir.create_graph(lambda a, b: (a * b, ops.tanh(a + b), a), x, y), x, y)[1]


FUNCTIONS = {
    "arithmetic with broadcasts": (lambda x, row: (x - row) * row / (2 + x) + x**2, [X, ROW]),
    "matmul and activations": (lambda x, y: ops.gelu(x @ y.T) + ops.swish(ops.relu(y @ x.T)), [X, Y]),
    "softmax and loss": (lambda x: ops.nll_loss(ops.softmax(x, -1), popxl.constant([1, 0, 3])), [X]),
    "layer_norm": (ops.layer_norm, [X, ROW, Y[0]]),
    "movement": (lambda x, y: ops.concat_([x[::-1, 1:].T, ops.split(y, 2, 1)[0]], 1).reshape((-1,)), [X, Y]),
    "reductions": (lambda x: ops.sum(x, 0) * ops.max(x) + ops.logsumexp(x, 0) + ops.cumsum(ops.mean(x, 0)), [X]),
    "gather": (lambda x: x[[2, 0, 2]] * ops.cast(ops.argmax(x), x.dtype), [X]),
    "topk": (lambda x: ops.topk(x, 2, 1, True, True)[0], [X]),
    "dynamic windows": (
        lambda x, y: ops.dynamic_update(
            y, i := popxl.constant([1]), ops.dynamic_slice(x, i, [1], [2], False), [1], [2], False
        ),
        [X, Y],
    ),
    "conv and pool": (lambda x, w: ops.average_pool(ops.conv(x, w), (2, 2)), [floats(1, 2, 4, 4), floats(2, 2, 2, 2)]),
    "dropout": (lambda x: ops.dropout(x, popxl.constant([1, 2], popxl.uint32), 0.5), [X]),
    "a graph called twice": (twice(lambda x, y: ops.tanh(x * y) * x), [X, Y]),
    "calls within calls": (twice(twice(lambda x, y: ops.sin(x + y))), [X, Y]),
    "one output of a call": (one_output_of_a_call, [X, Y]),
    "then-branch": (branching(True), [X, Y]),
    "else-branch": (branching(False), [X, Y]),
    "identity": (lambda x: x, [X]),
}


@pytest.mark.usefixtures("backend")
class TestValues:
    @pytest.mark.parametrize("name", FUNCTIONS)
    def test_against_central_differences(self, name):
        function, arrays = FUNCTIONS[name]
        directions = [floats(*array.shape, seed=2 + index) for index, array in enumerate(arrays)]
        step = 1e-3

        def build(*inputs):
            graph = popxl.gir().create_graph(function, *inputs)
            seed = popxl.constant(floats(*graph.outputs[0].shape, seed=9))
            moved = [[t + sign * step * d for t, d in zip(inputs, directions, strict=True)] for sign in (1, -1)]
            (ahead,), (behind,) = (ops.call(graph, *each) for each in moved)
            return ops.sum((ahead - behind) * seed) / (2 * step), *gradients(function, inputs, [seed])

        slope, *actual = run(build, *arrays)
        assert sum((g * d).sum() for g, d in zip(actual, directions, strict=True)) == pytest.approx(slope, abs=3e-3)

    def test_integers(self):
        assert_matches(run(lambda *ts: gradients(lambda a, b: a * b + a, ts, [10]), np.int32(2), np.int32(3)), [40, 20])

    def test_a_gradient_can_be_printed(self, capfd):
        def function(t):
            return ops.print_tensor(t, "shown", print_self=False, print_gradient=True) * 6

        assert_matches(run(lambda x: gradients(function, [x], [7]), np.float32(1)), [42])
        assert capfd.readouterr().err.count("shown") == 1

    def test_detach_stops_the_flow(self):
        assert_matches(run(lambda x, seed: gradients(lambda t: t * t.detach(), [x], [seed]), X, Y), [X * Y])

    def test_each_gradient_has_its_own_storage(self):
        def build(x, seed):
            def edit(info):
                with info.graph, popxl.in_sequence():
                    ops.var_updates.accumulator_zero_(info.graph.outputs[0])

            x.ir._pb_ir.getSessionOptions().enableInplaceAmbiguityChecking = False
            return gradients(ops.add, [x, x], [seed], edit)

        assert_matches(run(build, X, Y), [0 * Y, Y])

    def test_second_derivative(self):
        def slope(x):
            return gradients(lambda t: ops.sin(t) * t, [x], [popxl.constant(np.ones_like(X))])

        assert_matches(run(lambda x, seed: gradients(slope, [x], [seed]), X, Y), [Y * (2 * np.cos(X) - X * np.sin(X))])

    def test_decompose_sum_keeps_the_values(self):
        def edit(info):
            assert "Sum" in op_types(info.graph)
            assert op_types(decompose_sum(info.graph))[-3:] == ["Add", "SinGrad", "Add"]

        actual = run(lambda x, seed: gradients(lambda t: ops.sin(t) + t * 3 + ops.exp(t), [x], [seed], edit), X, Y)
        assert_matches(actual, [Y * (np.cos(X) + 3 + np.exp(X))])

    def test_a_hand_written_gradient_replaces_that_of_a_called_graph(self):
        def build(x, seed):
            inner = x.ir.create_graph(ops.floor, x)
            custom = x.ir.create_graph(lambda seed, output: seed * output, x, x)
            source, result = inner.inputs[0].id, inner.outputs[0].id
            gradient, value = ExpectedConnectionType.FwdGrad, ExpectedConnectionType.Fwd
            inputs = [_ir.ExpectedConnection(result, gradient), _ir.ExpectedConnection(result, value)]
            wiring = _ir.BwdGraphInfo(custom._pb_graph.id, inputs, [_ir.ExpectedConnection(source, gradient)])
            given = {inner: GradGraphInfo._from_pb(x.ir._pb_ir, inner._pb_graph, wiring)}
            return gradients(lambda t: ops.call(inner, t * 5), [x], [seed], called_graphs_grad_info=given)

        assert_matches(run(build, X, Y), [5 * Y * np.floor(5 * X)])


def test_saved_values_become_outputs_of_the_graph_and_of_its_call_sites(ir):
    x, w = popxl.variable(X), popxl.variable(Y)
    graph = ir.create_graph(lambda a, b: (a + 1) * b, x, w)
    call = ops.call_with_info(graph, x, w)
    a, b = graph.inputs
    info = autodiff(graph, grads_required=[b])

    result, saved = graph.outputs
    assert (saved.name, len(call.outputs), len(ops.call(graph, x, w))) == ("add_out", 2, 2)
    assert (info.forward_graph, info.graph.id) == (graph, f"{graph.id}_bwd")
    assert (info.inputs, info.outputs) == ((result, saved), (b,))
    assert [c.connection_type.name for c in info.expected_inputs + info.expected_outputs] == [
        "FwdGrad",
        "Fwd",
        "FwdGrad",
    ]
    assert [t.name for t in info.graph.inputs + info.graph.outputs] == ["Gradient___mul_out", "add_out", "Gradient___b"]
    assert info.inputs_dict(call) == {info.graph.inputs[1]: call.outputs[1]}

    backward = ops.call_with_info(info.graph, x, inputs_dict=info.inputs_dict(call))
    assert info.fwd_graph_ins_to_grad_parent_outs(backward) == {b: backward.outputs[0]}
    assert info.fwd_parent_ins_to_grad_parent_outs(call, backward) == {w: backward.outputs[0]}
    assert autodiff(graph, [result], [b, a]).outputs == (b, a)


@pytest.mark.parametrize(
    "use", [lambda g, x: ops.conditional(popxl.constant(True), g, g, [x], [x]), lambda g, x: ops.repeat(g, 2, x)]
)
def test_a_branch_or_a_loop_body_recomputes_instead(ir, use):
    x = popxl.variable(X)
    graph = ir.create_graph(lambda a: ops.sin(a * a), x)
    use(graph, x)
    assert "Mul" in op_types(autodiff(graph).graph)
    assert len(graph.outputs) == 1


def test_a_long_chain_is_recomputed(ir):
    def body(t):
        for _ in range(1100):
            t = -t
        return ops.sin(t)

    x = popxl.variable(1.0)
    graph = ir.create_graph(body, x)
    ops.repeat(graph, 2, x)
    assert op_types(autodiff(graph).graph).count("Neg") == 1100


@pytest.mark.parametrize("is_called", [False, True])
def test_a_gradient_that_leaves_out_a_path_is_warned_of(is_called):
    def function(t):
        return t + t.flatten_() + t.detach() + t.flatten_().detach()

    def calling(t):
        return ops.call(t.ir.create_graph(function, t), t)

    with pytest.warns(UserWarning, match=r"^ReshapeInplace has no gradient") as caught:
        assert_matches(run(lambda x: gradients(calling if is_called else function, [x], [x]), ROW), [ROW])
    assert [(each.filename, each.lineno) for each in caught] == [(__file__, function.__code__.co_firstlineno + 1)]


def test_all_gradient_graphs_can_be_returned(ir):
    graph = ir.create_graph(twice(ops.sin), popxl.variable(X))
    infos = autodiff(graph, return_all_grad_graphs=True)
    assert set(infos) == {graph, *graph.called_graphs}
    assert infos[graph].graph.called_graphs == (infos[graph.called_graphs[0]].graph,)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (ops.relu_, "The graph .* contains a modifying op, ReluInplace"),
        (ops.detach, r"\[Autodiff\] Unable to provide required gradient output.*through Detach"),
        (ops.flatten_, r"\[Autodiff\] Unable to provide required gradient output.*through ReshapeInplace"),
        (lambda t: ops.repeat(t.ir.create_graph(ops.sin, t), 2, t), r"\[Autodiff\] Unable.*through Loop"),
        (lambda t: ops.init(**t.spec), r"\[Autodiff\] Unable to provide required gradient output"),
    ],
)
def test_refusals(ir, function, message):
    graph = ir.create_graph(function, popxl.variable(X))
    with pytest.raises(popart.popart_exception, match=f"^{message}"):
        autodiff(graph)
    assert not ir._pb_ir.hasGraph(f"{graph.id}_bwd")
