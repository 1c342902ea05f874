"""Building and inspecting graphs, and control flow."""

import functools
import inspect

import numpy as np
import pytest

import popart._internal.ir as _ir
import popxl
from popxl import ops
from popxl.context import debug_context_frame_offset, op_debug_context
from popxl_support import assert_matches, op_types, run, store


class Affine(popxl.Module):
    def build(self, x, bias=1):
        self.weight = popxl.graph_input(**x.spec, name="weight")
        return x * self.weight + bias


def test_names(ir):
    def layer(x):
        with popxl.name_scope("inner"):
            return -x

    x, clash = popxl.variable(1), popxl.variable(2)
    graph = ir.create_graph(layer, x)
    assert (x.id, clash.id, ir.main_graph.name) == ("t", "t__t0", "")
    assert graph.id == "test_names.layer_subgraph(0)"
    assert [t.id for t in graph.tensors] == [f"{graph.id}/x", f"{graph.id}/inner/neg_out"]
    assert ops.call(graph, x)[0].name == graph.outputs[0].name == "inner/neg_out"
    assert [ir.create_graph(fn=Affine(), x=x).id, ir.create_empty_graph().id] == [
        "Affine_subgraph(1)",
        "graph_subgraph(2)",
    ]
    assert repr(x) == "Variable[t popxl.dtypes.int32 ()]"


def test_there_is_one_object_for_each_tensor_and_graph(ir):
    x, c = popxl.variable([1.0, 2.0]), popxl.constant(1.0)
    y = x + c
    main = popxl.gcg()
    assert main is ir.main_graph is popxl.gmg()
    assert (main.tensors, main.variables, main.constants) == ((x, c, y), (x,), (c,))
    assert main.get_tensor(y.id) is y
    assert y in main
    assert y not in ir.create_empty_graph()
    assert (y.shape, y.rank, y.nelms, len(y), y.strides(), y.strides((2, 3))) == ((2,), 1, 2, 2, (4,), (12, 4))
    assert dict(y.spec) == {"shape": (2,), "dtype": popxl.float32, "meta_shape": ()}
    for value in (ir, main, ir.replica_grouping()):
        with pytest.raises(TypeError):
            assert value == 1


def test_arguments_become_inputs_in_the_order_of_the_signature(ir):
    def wrapped(function):
        return functools.wraps(function)(lambda *args, **kwargs: function(*args, **kwargs))

    @wrapped
    @popxl.in_sequence()
    def function(a, pair, table, *rest: popxl.TensorByRef, scale=2, **named):
        assert (type(pair), table, scale) == (list, {"x": x}, 2)
        popxl.graph_output(popxl.graph_input((), popxl.bool, "extra", by_ref=True))
        return a, named["last"]

    x = popxl.variable(1)
    graph = ir.create_graph(function, x.spec, (x, x), {"x": x}, x, last=x)
    assert list(graph.inputs_by_name) == ["a", "pair_0", "pair_1", "rest_0", "last", "extra"]
    assert {t.name for t in graph._by_ref_inputs} == {"rest_0", "extra"}
    assert [t.name for t in graph.outputs] == ["extra", "a", "last"]
    assert op_types(ir.main_graph) == []


def test_an_op_has_its_type_its_place_and_the_line_that_made_it(ir):
    created = []
    handle = ir.main_graph.register_op_created_hook(created.append)
    x = popxl.variable(1.0)
    with pytest.raises(popxl.errors.UndefinedValue):
        _ = x.ipu
    with popxl.ipu(2), popxl.io_tiles():
        y, line = x - x, inspect.currentframe().f_lineno
    ir.main_graph.remove_op_created_hook(handle)
    assert (ops.io_tile_copy(y).tile_set, y.copy_to_ipu(1).ipu) == ("compute", 1)

    (op,) = created
    assert isinstance(op, _ir.op.SubtractOp)
    assert (op.opType(), op.settings.file, op.settings.line) == ("Sub", __file__, line)
    assert (x.ipu, x.tile_set, y.ipu) == (2, "io", 2)


@pytest.mark.parametrize("decorator", [op_debug_context, op_debug_context("twice"), debug_context_frame_offset(1)])
def test_a_helper_can_give_its_ops_the_line_that_calls_it(ir, decorator):
    @decorator
    def twice(t):
        return t + t

    _, line = twice(popxl.variable(1)), inspect.currentframe().f_lineno
    assert [op.settings.line for op in ir.main_graph._pb_graph.getOps()] == [line]


def test_places_are_found_through_calls(ir):
    x = popxl.variable(1.0)
    graph = ir.create_graph(popxl.ipu(3)(lambda a, b: (-a, b)), x, x)
    with popxl.ipu(1):
        y = ops.init((), popxl.float32)
    assert [t.ipu for t in (*ops.call(graph, x, y), x, graph.inputs[1])] == [3, 1, 3, 1]


def test_call_site_info(ir):
    x, w = popxl.variable(1), popxl.variable(2)
    module = Affine()
    graph = ir.create_graph(module, x)
    call = ops.call_with_info(graph, x, inputs_dict={module.weight: w})
    assert (call.called_graph, call.inputs, ir.main_graph.called_graphs) == (graph, (x, w), (graph,))
    assert (call.graph_to_parent(module.weight), call.parent_to_graph(w)) == (w, module.weight)
    assert call.graph_to_parent(graph.outputs[0]) is call.parent_output(0)
    assert (call.graph_to_parent_input_index(1), call.parent_to_graph_output_index(0)) == (1, 0)

    loop = ops.repeat_with_info(graph, 3, x, w)
    body = loop.called_graph
    assert body.id == f"{graph.id}__loop_wrapper_subgraph(1)"
    assert [t.dtype for t in body.inputs] == [popxl.int32, popxl.bool, popxl.int32, popxl.int32]
    assert (op_types(body), loop.parent_input(3), loop.parent_to_graph(w)) == (["Call"], w, body.inputs[3])
    assert (loop.graph_to_parent(body.outputs[1]), loop.graph_to_parent_output_index(1)) == (loop.outputs[0], 0)

    other = ir.create_graph(ops.negate, x)
    branch = ops.conditional_with_info(popxl.constant(True), graph, other, [x, x], [w])
    assert (branch.called_graph, branch.graph_to_parent(other.inputs[0])) == ((graph, other), w)
    assert (branch.graph_to_parent_input_index(0, False), branch.parent_to_graph_input_index(2)) == (3, 1)
    assert [branch.is_parent_index_in_then_branch(index) for index in (2, 3)] == [True, False]


def test_dot_checkpoint(ir, tmp_path):
    store(popxl.variable(1, name="counter") + 1)
    ir.dot_checkpoint("now", tmp_path)
    assert '"counter" -> op' in (tmp_path / "now.dot").read_text()


@pytest.mark.usefixtures("backend")
class TestRunning:
    def test_calls_take_numbers_and_lists(self):
        def build(x):
            module = Affine()
            graph = x.ir.create_graph(module, x, bias=100)
            ops.remote_code_load(graph, "executable")
            return *ops.call(graph, [x, 3]), *ops.call(graph, 5, inputs_dict={module.weight: x})

        assert_matches(run(build, np.int32(2)), [106, 110])

    @pytest.mark.parametrize(("trips", "expected"), [(0, [0, 1]), (1, [1, 1]), (10, [55, 89])])
    def test_a_loop_updates_all_that_it_carries_at_once(self, trips, expected):
        def build(a, b):
            return ops.repeat(a.ir.create_graph(lambda a, b: (b, a + b), a, b), trips, a, b)

        assert_matches(run(build, np.int32(0), np.int32(1)), expected)

    @pytest.mark.parametrize(("condition", "expected"), [(True, [6, 7]), (False, [-2, 0])])
    def test_only_the_chosen_branch_runs(self, condition, expected):
        def build(condition, x, y):
            buffer = popxl.remote_buffer((), popxl.int32)

            def marked_product(a, b):
                ops.remote_store(buffer, 0, popxl.constant(7))
                return a * b

            branches = x.ir.create_graph(marked_product, x, y), x.ir.create_graph(ops.negate, x)
            return *ops.conditional(condition, *branches, [x, y], [x]), ops.remote_load(buffer, 0)

        assert_matches(run(build, condition, np.int32(2), np.int32(3)), expected)

    def test_tensors_move_between_ipus_and_tile_sets(self):
        def build(x):
            with popxl.ipu(1):
                y = ops.io_tile_copy(x.copy_to_ipu(1) * popxl.variable(3.0).copy_to_ipu(1, 0))
                with popxl.io_tiles():
                    y = y + 1
            return ops.io_tile_copy(y).copy_to_ipu(0)

        assert_matches(run(build, np.float32([1, 2]), io_tiles=32), [4, 7])

    def test_a_graph_can_be_edited_after_it_has_been_called(self):
        def build(x):
            graph = x.ir.create_graph(lambda t: t + 1, x)
            (y,) = ops.call(graph, x)
            pb_graph = graph._pb_graph
            (add,) = pb_graph.getOps()
            again = add.cloneIntoGraph(pb_graph)
            again.connectInTensor(0, add.outId(0))
            again.connectInTensor(1, add.outId(0))
            again.createAndConnectOutTensor(0, graph._create_tensor_id("twice"))
            again.setup()
            pb_graph.removeOutput(0)
            with graph:
                popxl.graph_output(graph.get_tensor(again.outId(0)) * 10)
            return y

        assert run(build, np.int32(2)) == 60
