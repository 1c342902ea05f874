"""The edits and queries that libraries on PopXL make through `popart._internal.ir`."""

import numpy as np
import pytest

import popart
import popart._internal.ir as _ir
import popxl
from popxl import ops
from popxl_support import assert_matches, run


def test_removing_trailing_outputs_in_ascending_order_leaves_the_first(ir):
    graph = ir.create_graph(lambda x: (x + 1, x + 2, x + 3), popxl.constant(0))
    first = graph.outputs[0]
    for index in (1, 2):
        graph._pb_graph.removeOutput(index)
    assert graph.outputs == (first,)


@pytest.mark.usefixtures("backend")
@pytest.mark.parametrize(("marks", "expected"), [([True], 8), ([False], 7), ([False, True], 7)])
def test_only_a_region_that_is_not_empty_lets_a_write_out(marks, expected):
    def build(x):
        site = ops.call_with_info(x.ir.create_graph(lambda t: ops.add_(t, popxl.constant(1)), x), x)
        for is_full in marks:
            site._op.addModified(0, [_ir.view.Region.getFull(x.shape) if is_full else _ir.view.Region.getEmpty(0)])
        return x

    assert run(build, np.int32(7)) == expected


def test_a_tensor_knows_its_readers_and_which_of_them_write_it(ir):
    x = popxl.variable(np.ones((2, 3)))
    read, written = (t._pb_tensor.getProducer() for t in (x * x, ops.relu_(x.T_)))
    tensor = x._pb_tensor
    assert [op.opType() for op in tensor.consumers.getOps()] == ["Mul", "TransposeInplace"]
    assert (tensor.modifiedRegionsByOps([read]), len(tensor.modifiedRegionsByOps([written]))) == ([], 1)
    assert (tensor.info.shape(), tensor.hasTensorData()) == ([2, 3], True)


@pytest.mark.usefixtures("backend")
def test_a_loop_gains_an_input_and_carries_another_value():
    """It starts as a loop that leaves x as it is, and becomes x = 2 * x + step."""

    def build(x, factor, step):
        site = ops.repeat_with_info(x.ir.create_graph(lambda t, factor: t, x, factor), 3, x, factor)
        loop, body = site._op, site.called_graph
        routed = body._create_tensor_id("step")
        loop.addLoopInput(loop.getNumExplicitInputs(), step.id, routed, False)
        assert site.inputs == (x, step, factor)
        with body:
            following = body.inputs[2] * body.inputs[4] + body.get_tensor(routed)
        loop.addLoopOutput(0, loop.outId(0), following.id, True)
        return site.outputs[0]

    assert run(build, np.int32(1), np.int32(2), np.int32(10)) == 78


def test_constraints_follow_ops_into_a_subgraph(ir):
    with popxl.in_sequence():
        before, first, second, after = (ops.init((), popxl.int32)._pb_tensor.getProducer() for _ in range(4))
    inner = ir.create_empty_graph()
    call = ops.call_with_info(inner)._op
    clones = {op: [op.cloneIntoGraph(inner._pb_graph)] for op in (second, first)}
    outer = ir.main_graph._pb_graph.topoCons()
    outer.transferToSubgraph(call, clones, True)
    assert (outer.getBefores(call), outer.getAfters(call), outer.getAfters(before)) == ([before], [after], [call])
    assert inner._pb_graph.getOpSchedule() == [*clones[first], *clones[second]]


def test_a_graph_with_its_own_gradient_is_not_differentiated_for_a_caller(ir):
    x = popxl.variable(1.0)
    inner = ir.create_graph(ops.exp, x)
    inner._pb_graph.setCanBeRecursivelyAutodiffed(False)
    outer = ir.create_graph(lambda t: ops.call(inner, t), x)
    with pytest.raises(popart.popart_exception, match="marked as unsafe to autodiff"):
        popxl.transforms.autodiff(outer)
    given = {inner: popxl.transforms.autodiff(inner)}
    assert popxl.transforms.autodiff(outer, called_graphs_grad_info=given).outputs == outer.inputs


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (ops.collectives.replica_sharded_slice, "w_sharded_slice"),
        (ops.collectives.replicated_all_reduce_, "w_all_reduce"),
        (lambda t: t.T.reshape((4,)), "w_T_reshaped"),
        (lambda t: ops.cast(t, popxl.float16), "w_float16"),
        (lambda t: ops.split(t, 2)[1], "w_split_1"),
        (lambda t: ops.var_updates.accumulate_mean_(t, t, 1), "accumulate_mean__w"),
    ],
)
def test_results_are_named_after_their_operands(make, name):
    with popxl.Ir(2).main_graph:
        assert make(popxl.variable(np.ones((2, 2)), name="w")).name == name


@pytest.mark.parametrize(
    ("assignment", "finer", "to_device", "to_host"),
    [
        ([0, 1, 0, 1], [0, 1, 0, 1], None, None),
        ([0, 0, 1, 1, 0, 0, 1, 1], [0, 0, 1, 1, 2, 2, 3, 3], [0, 1, 0, 1], [0, 1]),
        ([0, 1, 1, 0], [0, 1, 2, 3], [0, 1, 1, 0], [0, 1]),
    ],
)
def test_an_irregular_grouping_has_a_finer_regular_one(assignment, finer, to_device, to_host):
    grouping = popxl.Ir(len(assignment)).replica_grouping_from_assignments(assignment)
    assert (grouping.const_rg.assignment, grouping.to_device_map, grouping.to_host_map) == (finer, to_device, to_host)


def test_ops_can_be_left_unplaced(ir):
    with popxl.ipu(None):
        y = popxl.variable(1.0) + 1
    with pytest.raises(ValueError, match=r"^Could not infer the ipu"):
        ops.ipu_copy(y, 1)
    assert ops.ipu_copy(y, 1, source=0).ipu == 1


def test_the_labels_of_the_fused_loss_may_have_any_shape():
    def build(probs, labels):
        return ops.nll_loss_with_softmax_grad(probs, labels, reduction="none")

    results = run(build, np.float32([[0.25, 0.75], [0.5, 0.5]]), np.int32([[1], [0]]))
    assert_matches(results, [-np.log([[0.75], [0.5]]), [[0.25, -0.25], [-0.5, 0.5]]])


@pytest.mark.usefixtures("backend")
@pytest.mark.parametrize(
    ("shape", "slot", "is_sharded"), [((1, 4), (4,), False), ((4,), (4,), True), ((4,), (3,), True)]
)
def test_a_remote_variable_needs_only_enough_room_in_its_slot(shape, slot, is_sharded):
    def build():
        buffer, data = popxl.remote_buffer(slot, popxl.float32), np.float32([1, 2, 3, 4]).reshape(shape)
        (popxl.remote_replica_sharded_variable if is_sharded else popxl.remote_variable)(data, buffer)
        loaded = ops.remote_load(buffer, 0)
        return ops.collectives.replicated_all_gather(loaded) if is_sharded else loaded

    assert run(build, replicas=2).tolist() == [[1, 2, 3, 4]] * 2


def test_copies_of_a_called_graph_share_an_exchange_even_if_it_first_gets_constants():
    """As in the fill of a pipeline."""
    ir = popxl.Ir()
    with ir.main_graph, popxl.in_sequence():
        x = popxl.variable(np.ones(8))
        graph = ir.create_graph(lambda a, b: (a.copy_to_ipu(1, 0), b.copy_to_ipu(2, 1)), x, x)
        with popxl.ipu(1):
            nothing = ops.init(x.shape, x.dtype)
        first, _ = ops.call(graph, x + 1, nothing)
        _, last = ops.call(graph, x + 2, first)
        with popxl.ipu(2):
            ops.host_store(popxl.d2h_stream(x.shape, x.dtype), last)
    programs = popxl.Session(ir, "ipu_model")._pb_session.getReport().compilation.programs
    assert sum(program.name == "IpuCopy/link exchange" for program in programs) == 1
