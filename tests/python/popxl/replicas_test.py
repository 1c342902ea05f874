"""Groupings, collectives, and grouped and sharded variables."""

import numpy as np
import pytest

import popart
import popxl
from popxl import ops, transforms
from popxl.ops import collectives
from popxl_support import assert_matches, floats, run, store

X = floats(4, 2, 3)
both_backends = pytest.mark.usefixtures("backend")


@pytest.mark.parametrize(
    ("stride", "size", "assignment", "transposed"),
    [
        (1, None, "00000000", "01234567"),
        (1, 4, "00001111", "01230123"),
        (2, 4, "01010101", "00112233"),
        (2, 2, "01012323", "00110011"),
        (4, 1, "01234567", "00000000"),
    ],
)
def test_groupings(stride, size, assignment, transposed):
    ir = popxl.Ir(8)
    grouping = ir.replica_grouping(stride, size)
    assert grouping.assignment == list(map(int, assignment))
    assert grouping == ir.replica_grouping_from_assignments(grouping.assignment)
    assert (grouping.stride, grouping.group_size * grouping.num_groups) == (1 if size == 1 else stride, 8)
    assert grouping.transpose().assignment == list(map(int, transposed))
    assert grouping.transpose().is_const == (transposed != "00110011")


@pytest.mark.parametrize("assignment", [[0, 0, 0, 1], [1, 1, 0, 0], [0, 1]])
def test_bad_assignments(assignment):
    with pytest.raises(ValueError, match=r"^The assignment"):
        popxl.Ir(4).replica_grouping_from_assignments(assignment)


def pairs():
    """Replicas 0 and 2, and 1 and 3."""
    return popxl.gir().replica_grouping(stride=2)


REDUCERS = {
    "add": np.sum,
    "mean": np.mean,
    "mul": np.prod,
    "min": np.min,
    "max": np.max,
    "and": np.all,
    "or": np.any,
    "square_add": lambda x, axis: np.sum(x * x, axis),
}


@both_backends
class TestCollectives:
    @pytest.mark.parametrize("op", REDUCERS)
    def test_reductions(self, op):
        def build(t):
            scattered = collectives.replicated_reduce_scatter(t, op)
            in_pairs = collectives.replicated_all_reduce(t, op, pairs())
            collectives.replicated_all_reduce_(t, op)
            return scattered, in_pairs, t

        x = X > -0.5 if op in ("and", "or") else X
        whole = REDUCERS[op](x, axis=0)
        in_pairs = [REDUCERS[op](x[replica % 2 :: 2], axis=0) for replica in range(4)]
        assert_matches(run(build, x, replicas=4), [np.append(whole, [0, 0]).reshape(4, 2), in_pairs, [whole] * 4])

    def test_gathers_and_slices(self):
        def build(t):
            return (
                collectives.replicated_all_gather(t),
                collectives.replicated_all_gather(t, -1, pairs()),
                collectives.replicated_all_gather(t, output_shape="new_axis"),
                collectives.replicated_slice(t, 0, pairs()),
                collectives.replicated_all_gather(collectives.replica_sharded_slice(t) * 2),
            )

        shards = [np.append(X[replica], [0, 0])[2 * replica :][:2] for replica in range(4)]
        expected = [
            [X.reshape(8, 3)] * 4,
            [np.hstack(X[replica % 2 :: 2]) for replica in range(4)],
            [X] * 4,
            [X[replica, replica // 2] for replica in range(4)],
            [2 * np.concatenate(shards)[:6].reshape(2, 3)] * 4,
        ]
        assert_matches(run(build, X, replicas=4), expected)

    def test_gathering_and_slicing_are_each_others_gradients(self):
        def build(t):
            graph = t.ir.create_graph(
                lambda a, b: (collectives.replicated_all_gather(a), collectives.replica_sharded_slice(b)), t, t
            )
            gradient = transforms.autodiff(graph).graph
            return ops.call(gradient, ops.concat([t, t * 2]), collectives.replica_sharded_slice(t))

        assert_matches(
            run(build, np.float32([[1, 2, 3], [4, 5, 6]]), replicas=2), [[[1, 2, 3], [8, 10, 12]], [[1, 2, 6]] * 2]
        )

    @pytest.mark.parametrize(
        ("function", "forward", "backward"),
        [
            (collectives.all_reduce, [3, 3], [3, 3]),
            (collectives.all_reduce_identical_inputs, [1, 2], [3, 3]),
            (collectives.all_reduce_identical_grad_inputs, [3, 3], [1, 2]),
        ],
    )
    def test_between_the_ipus_of_a_replica(self, function, forward, backward):
        def build(a, b):
            inputs = [a, b.copy_to_ipu(1)]
            graph = a.ir.create_graph(lambda ts: function(ts, [0, 1]), inputs)
            results = *function(inputs), *ops.call(transforms.autodiff(graph).graph, inputs)
            assert [t.ipu for t in results] == [0, 1, 0, 1]
            return [t.copy_to_ipu(0) for t in results]

        assert_matches(run(build, np.float32(1), np.float32(2)), forward + backward)


def test_a_collective_refuses_a_grouping_of_other_replicas(ir):
    x = popxl.variable([1.0])
    with pytest.raises(popart.popart_exception, match=r"num_replicas=2.* but the Ir has 1 replicas"):
        collectives.replicated_all_gather(x, group=popxl.Ir(2).replica_grouping(group_size=1))
    store(collectives.replicated_all_gather(x))
    ir.replication_factor = 2
    with pytest.raises(popart.popart_exception, match="Set the replication factor before"):
        popxl.Session(ir, "ipu_model")


def test_meta_shapes_flow_and_must_agree():
    with popxl.Ir(2).main_graph:
        shard, other = (collectives.replica_sharded_slice(popxl.variable(np.ones(shape))) for shape in ((2, 3), (5,)))
        plain = ops.init((3,), popxl.float32)
        derived = [plain + shard, ops.cast(shard, popxl.float16), ops.var_updates.adam_updater(shard, plain)]
        derived += shard.ir.create_graph(ops.sqrt, shard).outputs
        assert {(t.shape, t.meta_shape) for t in derived} == {((3,), (2, 3))}
        assert (ops.sum(shard).meta_shape, shard.location_info.isSharded()) == ((), True)
        with pytest.raises(popart.popart_exception, match=r"^Incompatible meta shapes"):
            shard + other


@both_backends
class TestVariables:
    @pytest.mark.parametrize("mode", ["one_per_group", "all_replicas"])
    @pytest.mark.parametrize("kind", ["on chip", "remote", "sharded"])
    def test_groups_start_from_their_own_data_and_are_retrieved(self, kind, mode):
        ir = popxl.Ir(4)
        data = floats(2, 3)
        with ir.main_graph, popxl.in_sequence():
            options = {"replica_grouping": pairs(), "retrieval_mode": mode}
            stream = popxl.h2d_stream((), popxl.float32)
            buffer = popxl.remote_buffer((3,), popxl.float32, 2)
            if kind == "on chip":
                variable = t = popxl.variable(data, **options)
            elif kind == "remote":
                variable, t = popxl.remote_variable(data, buffer, 1, **options), ops.remote_load(buffer, 1)
            else:
                variable, t = popxl.replica_sharded_variable(data, **options)
            t += ops.host_load(stream)
            if kind == "remote":
                ops.remote_store(buffer, 1, t)
        assert (variable.shape, variable.shape_on_host, variable.retrieval_mode) == ((3,), (2, 3), mode)

        session = popxl.Session(ir, "ipu_model")
        for _ in range(2):
            with session:
                session.run({stream: np.float32([0, 1, 2, 3])})
        added = np.float32([[0, 0, 2], [1, 1, 3]] * 2 if kind == "sharded" else [[0], [1], [2], [3]])
        expected = np.tile(data, (2, 1)) + 2 * added
        assert_matches(session.get_tensor_data(variable), expected if mode == "all_replicas" else expected[:2])

    def test_a_grouping_without_a_stride_serves_variables(self):
        def build():
            grouping = popxl.gir().replica_grouping_from_assignments([0, 1, 1, 0])
            with pytest.raises(ValueError, match="constant stride"):
                collectives.replicated_all_reduce(popxl.constant(1), group=grouping)
            return popxl.variable([5, 6], replica_grouping=grouping)

        assert run(build, replicas=4).tolist() == [5, 6, 6, 5]

    def test_a_variable_can_be_sharded_over_a_grouping_without_a_stride(self):
        def build():
            grouping = popxl.gir().replica_grouping_from_assignments([0, 1, 1, 0])
            return popxl.replica_sharded_variable([[1, 2, 3], [4, 5, 6]], replica_grouping=grouping)[1]

        assert run(build, replicas=4).tolist() == [[1, 2], [4, 5], [6, 0], [3, 0]]

    def test_a_variable_can_be_sharded_over_part_of_its_group(self):
        def build():
            _, shard = popxl.replica_sharded_variable(np.arange(5), shard_over=2)
            return shard, collectives.replicated_all_gather(shard, group=popxl.gir().replica_grouping(group_size=2))

        assert_matches(run(build, replicas=4), [[[0, 1, 2], [3, 4, 0]] * 2, [range(5)] * 4])

    def test_writing_one_variable_keeps_what_the_device_did_to_the_others(self):
        ir = popxl.Ir(2)
        with ir.main_graph:
            (sharded, shard), plain, step = (
                popxl.replica_sharded_variable([0, 0, 0]),
                popxl.variable(0),
                popxl.variable(1),
            )
            ops.add_(shard.reshape_((1, 2)), step)
            plain += step
        with popxl.Session(ir, "ipu_model") as session:
            session.run()
            session.write_variable_data(step, 10)
            session.run()
        assert_matches(list(session.get_tensors_data([sharded, plain]).values()), [[11] * 3, 11])


def test_a_buffer_holds_shards_of_one_shape():
    ir = popxl.Ir(2)
    with ir.main_graph:
        buffer = popxl.replica_sharded_buffer((2, 3), popxl.float32, entries=2)
        assert (buffer.tensor_shape, buffer.meta_shape, buffer.remote_buffer_id) == ((3,), (2, 3), 1)
        assert popxl.remote_replica_sharded_variable(np.ones((2, 3)), buffer).location_info.isRemote()
        with pytest.raises(ValueError, match=r"^Cannot use RemoteBuffer"):
            popxl.remote_replica_sharded_variable(np.ones(6), buffer, 1)
        popxl.remote_replica_sharded_variable(np.ones(8), popxl.remote_buffer((3,), popxl.float32))
        ops.remote_load(buffer, 0)
    with pytest.raises(popart.popart_exception, match="does not match buffer"):
        popxl.Session(ir, "ipu_model")


@both_backends
def test_all_to_all_swaps_parts_within_a_group():
    def swap(x):
        return collectives.replicated_all_to_all(x.T, axis=1, group=popxl.gcg().ir.replica_grouping(2, 2))

    expected = [np.stack([X[replica % 2, replica // 2], X[replica % 2 + 2, replica // 2]], 1) for replica in range(4)]
    assert_matches(run(swap, X, replicas=4), np.array(expected))
