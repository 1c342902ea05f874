"""The equivalents of the addons' compiled ops, called as their wrappers call them, against NumPy."""

import numpy as np
import pytest

import popart
import popxl
from popxl import ops
from popxl._compiled_ops import MODULES
from popxl.context import get_current_context
from popxl_support import assert_matches, floats, run

pytestmark = pytest.mark.usefixtures("backend")
ADD, MEAN = popart.CollectiveOperator.Add, popart.CollectiveOperator.Mean


def member(name, package="popxl_addons"):
    (found,) = (each[name] for module, each in MODULES.items() if module.startswith(package) and name in each)
    return found


def apply(op_class, tensors, *arguments, outputs=1, **keywords):
    context, graph = get_current_context(), popxl.gcg()
    create = getattr(op_class, "createOpInGraph", None) or op_class.create_op_in_graph
    ids = {index: graph._create_tensor_id(f"out{index}") for index in range(outputs)}
    inputs = {index: t.id for index, t in enumerate(tensors)}
    op = create(graph._pb_graph, inputs, ids, *arguments, **keywords, settings=context._get_op_settings("op"))
    context._op_created(op)
    return popxl.Tensor._from_pb_tensor(op.outTensor(0))


def with_gradients(function, inputs, seed, wanted):
    """The result, and the gradients of the first `wanted` inputs."""
    graph = popxl.gir().create_graph(function, *inputs)
    backward = popxl.transforms.autodiff(graph, graph.outputs[:1], graph.inputs[:wanted])
    site = ops.call_with_info(graph, *inputs)
    return [site.outputs[0], *ops.call(backward.graph, seed, inputs_dict=backward.inputs_dict(site))]


def everyone():
    return popxl.gir().replica_grouping()._pb_replica_grouping


def test_the_strided_collectives():
    def build(x):
        shard = apply(member("ReplicatedReduceScatterStridedOp"), [x], MEAN, 2, 2, True)
        assert shard.meta_shape == (3,)
        reduced = apply(member("ReplicatedAllReduceStridedOp"), [x], ADD, 2, 2, False, False)
        return shard, apply(member("ReplicatedAllGatherStridedOp"), [x], 2, 2), reduced

    x = np.float32([[0, 1, 2], [10, 11, 12], [20, 21, 22], [30, 31, 32]])
    gathered = [[*x[0], *x[2]], [*x[1], *x[3]]] * 2
    expected = [[[10, 11], [20, 21], [12, 0], [22, 0]], gathered, [[20, 22, 24], [40, 42, 44]] * 2]
    assert_matches(run(build, x, replicas=4), expected)


@pytest.mark.parametrize(("same_inputs", "expected"), [(True, [[1, 2], [30, 30]]), (False, [[3, 3], [10, 20]])])
def test_the_gradient_of_an_all_reduce_exchanges_its_flags(same_inputs, expected):
    def reduce(x):
        return apply(member("ReplicatedAllReduceTPOp"), [x], ADD, everyone(), same_inputs, not same_inputs)

    results = run(lambda x, g: with_gradients(reduce, [x], g, 1), np.float32([1, 2]), np.float32([10, 20]), replicas=2)
    assert_matches(results, expected)


def test_the_sum_of_squares_is_in_float32():
    def build(x, scale):
        return apply(member("GradReduceSquareAddOp"), [x, scale])

    assert run(build, np.float16([300, 400]), np.float32(2)) == 500_000


@pytest.mark.parametrize(("package", "expected"), [("popxl_addons", [-2, 1, 3, 4, 5]), ("modelling", [-3, 2, 1, 4, 5])])
def test_the_two_rotations_pair_features_differently(package, expected):
    """The first pair turns by a right angle, and the second not at all."""

    def build(*inputs):
        return apply(member("RotaryPosEmbedOp", package), inputs, 4)

    x, sines, cosines = np.float32([[[[1, 2, 3, 4, 5]]]]), np.float32([[[1, 0]]]), np.float32([[[0, 1]]])
    assert run(build, x, sines, cosines).ravel().tolist() == expected


def cross_entropy(logits, labels, seed):
    probabilities = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    gradient = (probabilities - np.eye(logits.shape[1])[labels]) * seed[:, None]
    return -np.log(probabilities[range(len(labels)), labels]), gradient


def test_cross_entropy_over_replicas():
    def loss(*inputs):
        op_class = MODULES["popxl_addons.ops.cross_entropy_sharded_loss.crossentropysharded_binding"]
        keywords = {"group": everyone(), "availableMemoryProportion": 0.4}
        return apply(op_class["CrossEntropyShardedOp"], inputs, outputs=2, **keywords)

    logits, labels, seed = floats(3, 8), np.int32([1, 7, 4]), floats(3)
    sharded = np.stack(np.hsplit(logits, 2)), np.stack([labels, labels - 4]), np.stack([seed] * 2)
    losses, gradients = run(lambda x, y, g: with_gradients(loss, [x, y], g, 1), *sharded, replicas=2)
    expected, gradient = cross_entropy(logits, labels, seed)
    assert_matches([losses, np.hstack(gradients)], [[expected] * 2, gradient])


def test_cross_entropy_over_the_ipus_of_a_replica():
    def loss(*inputs):
        op_class = MODULES["popxl_addons.ops.cross_entropy_sharded_wr_loss.crossentropysharded_wr_binding"]
        return apply(op_class["CrossEntropyShardedOp"], inputs, [0, 1], outputs=3)

    def build(first, second, labels, seed):
        value, *gradients = with_gradients(loss, [first, second.copy_to_ipu(1), labels, labels.copy_to_ipu(1)], seed, 2)
        return value, gradients[0], gradients[1].copy_to_ipu(0)

    logits, labels, seed = floats(3, 8), np.int32([1, 7, 4]), floats(3)
    losses, *gradients = run(build, *np.hsplit(logits, 2), labels, seed)
    assert_matches([losses, np.hstack(gradients)], cross_entropy(logits, labels, seed))


def test_layer_norm_over_replicas():
    def normalise(*inputs):
        return apply(member("LayerNormDistributedOp"), inputs, 1e-3, everyone(), outputs=3)

    x, scale, bias, seed = floats(3, 8), floats(8), floats(8, seed=1), floats(3, 8, seed=1)
    sharded = (np.stack(np.split(each, 2, -1)) for each in (x, scale, bias, seed))
    results = run(lambda *t: with_gradients(normalise, t[:3], t[3], 3), *sharded, replicas=2)
    deviation = np.sqrt(x.var(1, keepdims=True) + 1e-3)
    white, g = (x - x.mean(1, keepdims=True)) / deviation, seed * scale
    dx = (g - g.mean(1, keepdims=True) - white * (g * white).mean(1, keepdims=True)) / deviation
    expected = [white * scale + bias, dx, (seed * white).sum(0), seed.sum(0)]
    assert_matches([np.concatenate(each, -1) for each in results], expected)


def test_four_bit_numbers_start_at_the_top_of_a_word():
    words, scales, biases = np.uint16([[[0x12F0], [0x0001]]]), np.float16([[[2], [4]]]), np.float16([[[0], [-1]]])
    decompressed = run(lambda *t: apply(member("GroupQuantizeDecompressOp"), t), words, scales, biases)
    assert decompressed.tolist() == [[2, 4, 30, 0, -1, -1, -1, 3]]


def test_a_sparse_product():
    """The matrix is [[0, 2, 0], [3, 0, 4]]."""
    params = member("DenseSparseMatMulParams")(np.float32([2, 3, 4]), np.uint32([1, 0, 2]), np.uint32([0, 1, 3]), 3)
    product = run(lambda x: apply(member("DenseSparseMatMulOp"), [x], params=params), np.float32([[1, 10]]))
    assert product.tolist() == [[30, 2, 40]]


@pytest.mark.parametrize(("value", "expected"), [(1.5, -2), (36, -7), (0.02, 4)])
def test_the_device_and_the_host_choose_the_middle_float8_scale(value, expected):
    """Exponent e fits float8_143 at the 18 scales from -10 - e to 7 - e."""
    params = member("Fp8ScalingBiasParams")(min_fp32_exp_index=85, quantisation_error=2**-40, format_span=18)
    x = np.float32([value, -value, 0])
    on_device = run(lambda x: apply(member("Fp8FindBestScaleOp"), [x], params=params), x)
    assert on_device == popxl.fp8_utils.host_fp8_mse_scale(x)[1] == expected
