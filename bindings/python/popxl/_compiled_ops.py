"""What stands in for the modules that popxl_addons and Graphcore's Llama compile against Poplar.

Each has the class that its Python wrapper calls. The arithmetic is in ir/ops/popxl, and tilestep/_launch serves these.
"""

from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from popart._enums import CollectiveOperator
from popart._errors import popart_exception
from popart._replicas import ReplicaGrouping
from popxl import context, dtypes, ops
from popxl._graph import Graph, Op, Settings, emit
from popxl._graph.compute import Computation
from popxl._graph.emit import Array, chain
from popxl.ops._custom import Ids, add_with_ids
from popxl.tensor import Tensor, constant


def _operator(op: CollectiveOperator, *allowed: CollectiveOperator) -> str:
    if op not in allowed:
        raise popart_exception(
            f"This collective takes only {' or '.join(each.name for each in allowed)}, not {op.name}"
        )
    return op.name.lower()


def _groups(stride: int, size: int) -> dict[str, Any]:
    return {"group_size": size, "group_stride": 1 if size == 1 else stride}


def _groups_of(group: ReplicaGrouping) -> dict[str, Any]:
    return _groups(group.getStride(), group.getGroupSize())


def _all_gather(graph: Graph, inputs: Ids, outputs: Ids, stride: int, size: int, settings: Settings) -> Op:
    operator = chain(
        emit.reshape([graph.getTensor(inputs[0]).spec.size]), emit.popxl("JoinParts", axis=0, **_groups(stride, size))
    )
    computation = Computation(emit=operator, differentiable=False)
    return add_with_ids("ReplicatedAllGatherStrided", computation, graph, inputs, outputs, settings)


def _reduce_scatter(
    graph: Graph,
    inputs: Ids,
    outputs: Ids,
    op: CollectiveOperator,
    stride: int,
    size: int,
    makes_shard: bool,
    settings: Settings,
) -> Op:
    name = _operator(op, CollectiveOperator.Add, CollectiveOperator.Mean)
    computation = Computation(
        emit=emit.graphcore("ReplicatedReduceScatter", op=name, **_groups(stride, size)),
        differentiable=False,
        meta_shape=graph.getTensor(inputs[0]).spec.shape if makes_shard else (),
    )
    return add_with_ids("ReplicatedReduceScatterStrided", computation, graph, inputs, outputs, settings)


def _all_reduce_once(name: str, groups: Mapping[str, Any], same_inputs: bool, same_gradients: bool) -> Computation:
    flags = {"identical_inputs": same_inputs, "identical_gradients": same_gradients}
    return Computation(emit=emit.popxl("AllReduceOnce", op=name, **flags, **groups), meta_shape=None)


def _all_reduce_strided(
    graph: Graph,
    inputs: Ids,
    outputs: Ids,
    op: CollectiveOperator,
    stride: int,
    size: int,
    same_inputs: bool,
    same_gradients: bool,
    settings: Settings,
) -> Op:
    name = _operator(op, CollectiveOperator.Add, CollectiveOperator.Mean)
    computation = _all_reduce_once(name, _groups(stride, size), same_inputs, same_gradients)
    return add_with_ids("ReplicatedAllReduceStrided", computation, graph, inputs, outputs, settings)


def _all_reduce_tensor_parallel(
    graph: Graph,
    inputs: Ids,
    outputs: Ids,
    op: CollectiveOperator,
    group: ReplicaGrouping,
    same_inputs: bool,
    same_gradients: bool,
    settings: Settings,
) -> Op:
    name = _operator(op, CollectiveOperator.Add)
    computation = _all_reduce_once(name, _groups_of(group), same_inputs, same_gradients)
    return add_with_ids("ReplicatedAllReduceTP", computation, graph, inputs, outputs, settings)


def _without_arguments(op_type: str, operator: str) -> Callable[..., Op]:
    computation = Computation(emit=emit.popxl(operator), differentiable=False)
    return lambda graph, inputs, outputs, settings: add_with_ids(op_type, computation, graph, inputs, outputs, settings)


def _rotary(interleaved: bool) -> Callable[..., Op]:
    def create(graph: Graph, inputs: Ids, outputs: Ids, rotary_dim: int, settings: Settings) -> Op:
        computation = Computation(emit=emit.popxl("Rotary", rotary_dim=rotary_dim, interleaved=interleaved))
        return add_with_ids("RotaryPosEmbed", computation, graph, inputs, outputs, settings)

    return create


def _cross_entropy(
    graph: Graph,
    inputs: Ids,
    outputs: Ids,
    group: ReplicaGrouping,
    availableMemoryProportion: float | None,
    settings: Settings,
) -> Op:
    computation = Computation(emit=emit.popxl("ShardedCrossEntropy", outputs=2, **_groups_of(group)))
    return add_with_ids("CrossEntropySharded", computation, graph, inputs, outputs, settings)


def _cross_entropy_over_ipus(graph: Graph, inputs: Ids, outputs: Ids, ipus: Sequence[int], settings: Settings) -> Op:
    """An op has one place, so this is several. The inputs are each IPU's logits, and then the labels on each."""
    tensors = [Tensor._from_pb_tensor(graph.getTensor(inputs[index])) for index in sorted(inputs)]
    logits, labels = tensors[: len(ipus)], tensors[len(ipus) :]

    def on_each(function: Callable[[int], Tensor]) -> list[Tensor]:
        results = []
        for index, ipu in enumerate(ipus):
            with context.ipu(ipu):
                results.append(function(index))
        return results

    def true_logit(index: int) -> Tensor:
        first = sum(each.shape[1] for each in logits[:index])
        classes = constant(first + np.arange(logits[index].shape[1]), labels[index].dtype)
        is_true = ops.equal(labels[index].reshape((-1, 1)), classes)
        return ops.sum(ops.where(is_true, shifted[index], constant(0.0)), 1)

    wide = on_each(lambda i: ops.cast(logits[i], dtypes.float32))
    largest = ops.collectives.all_reduce(on_each(lambda i: ops.max(wide[i], 1, keepdims=True)), ipus, "max")
    shifted = on_each(lambda i: wide[i] - largest[i].detach())
    totals = ops.collectives.all_reduce(on_each(lambda i: ops.sum(ops.exp(shifted[i]), 1)), ipus)
    chosen = ops.collectives.all_reduce(on_each(true_logit), ipus)
    with context.ipu(ipus[0]):
        return ops.cast(ops.log(totals[0]) - chosen[0], logits[0].dtype)._pb_tensor.getProducer()


def _layer_norm(
    graph: Graph, inputs: Ids, outputs: Ids, epsilon: float, group: ReplicaGrouping, settings: Settings
) -> Op:
    operator = emit.popxl("ShardedLayerNorm", outputs=3, epsilon=float(epsilon), **_groups_of(group))
    return add_with_ids("LayerNormDistributed", Computation(emit=operator), graph, inputs, outputs, settings)


def _sparse_product(nz: Array, cols: Array, rows: Array, output_cols: int) -> emit.Emit:
    return emit.popxl("SparseProduct", elements=nz, columns=cols, starts=rows, output_columns=output_cols)


def _best_scale(min_fp32_exp_index: int, quantisation_error: float, format_span: int) -> emit.Emit:
    return emit.popxl("BestFloat8Scale", first=min_fp32_exp_index, span=format_span, rounding_error=quantisation_error)


def _binding(op_class: str, create: Callable[..., Op]) -> dict[str, Any]:
    return {op_class: SimpleNamespace(createOpInGraph=create)}


def _parameterised(op_type: str, parameters_class: str, operator_for: Callable[..., emit.Emit]) -> dict[str, Any]:
    """A binding of PopART's other style. Its parameters are here the operator that they make."""

    def create(graph: Graph, inputs: Ids, outputs: Ids, params: emit.Emit, settings: Settings) -> Op:
        return add_with_ids(op_type, Computation(emit=params, differentiable=False), graph, inputs, outputs, settings)

    return {f"{op_type}Op": SimpleNamespace(create_op_in_graph=create), parameters_class: operator_for}


_STRIDED = "replicated_strided_collectives.replicated"
_ADDONS = {
    f"{_STRIDED}_all_gather_strided_binding": _binding("ReplicatedAllGatherStridedOp", _all_gather),
    f"{_STRIDED}_all_reduce_strided_binding": _binding("ReplicatedAllReduceStridedOp", _all_reduce_strided),
    f"{_STRIDED}_reduce_scatter_strided_binding": _binding("ReplicatedReduceScatterStridedOp", _reduce_scatter),
    "replicated_all_reduce_TP.replicated_all_reduce_TP_binding": _binding(
        "ReplicatedAllReduceTPOp", _all_reduce_tensor_parallel
    ),
    "grad_reduce_square_add.grad_reduce_square_add_binding": _binding(
        "GradReduceSquareAddOp", _without_arguments("GradReduceSquareAdd", "ScaledSumOfSquares")
    ),
    "group_quantize_decompress.group_quantize_decompress_binding": _binding(
        "GroupQuantizeDecompressOp", _without_arguments("GroupQuantizeDecompress", "Decompress4Bit")
    ),
    "rotary_pos_embed.rotary_pos_embed_binding": _binding("RotaryPosEmbedOp", _rotary(interleaved=True)),
    "cross_entropy_sharded_loss.crossentropysharded_binding": _binding("CrossEntropyShardedOp", _cross_entropy),
    "cross_entropy_sharded_wr_loss.crossentropysharded_wr_binding": _binding(
        "CrossEntropyShardedOp", _cross_entropy_over_ipus
    ),
    "layer_norm_distributed.layer_norm_distributed_binding": _binding("LayerNormDistributedOp", _layer_norm),
    "linear_layout.linear_layout_impl": _parameterised("LinearLayout", "LinearLayoutParams", lambda bs: emit.identity),
    "static_sparse_ops.dense_sparse_matmul_impl": _parameterised(
        "DenseSparseMatMul", "DenseSparseMatMulParams", _sparse_product
    ),
    "fp8_mse_scale.fp8_mse_scale_impl": _parameterised("Fp8FindBestScale", "Fp8ScalingBiasParams", _best_scale),
}

MODULES = {f"popxl_addons.ops.{name}": members for name, members in _ADDONS.items()} | {
    "modelling.rotary_pos_embed.rotary_pos_embed_binding": _binding("RotaryPosEmbedOp", _rotary(interleaved=False))
}
"""The members of each, by its full name: Llama's rotation has the addons' file name, but other arithmetic."""
