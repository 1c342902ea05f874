"""Ops that compute, in place or not, and views. The C++ operators that they emit give their shape rules."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from popxl._graph.emit import Array, Emit, Value, identity, scratch_builder
from popxl._graph.op import Op, Settings
from popxl._graph.tensor import Spec, Tensor
from tilestep import _core


@dataclass(frozen=True, kw_only=True)
class Computation:
    emit: Emit
    literals: Mapping[int, Array | None] = field(default_factory=dict)
    """The operands that are not tensors of the graph, by index. None is an omitted operand."""
    writes: int | None = None
    """The input that the first output is written to, and aliases."""
    also_writes: int | None = None
    """The input that a last result, which is not an output, is written to."""
    is_view: bool = False
    has_effects: bool = False
    differentiable: bool = True
    meta_shape: tuple[int, ...] | None = ()
    """That of the outputs; None takes it from the inputs."""


class ComputeOp(Op):
    def __init__(self, settings: Settings, computation: Computation) -> None:
        super().__init__(settings)
        self.computation = computation

    @property
    def is_view(self) -> bool:
        return self.computation.is_view

    @property
    def has_effects(self) -> bool:
        return self.computation.has_effects or super().has_effects

    def modifiesIndex(self, index: int) -> bool:
        return index in (self.computation.writes, self.computation.also_writes)

    def aliased_by(self, output: Tensor) -> list[Tensor]:
        if self.is_view:
            return self.getInputTensors()
        return [] if self.computation.writes is None else [self.inputs[self.computation.writes]]

    def emit(self, builder: _core.Builder, inputs: Sequence[Value]) -> list[Value]:
        """Emits the op as a pure function of the values of its input tensors."""
        operands: dict[int, Value | None] = dict(zip(sorted(self.inputs), inputs, strict=True))
        for index, literal in self.computation.literals.items():
            operands[index] = None if literal is None else builder.constant(literal)
        return self.computation.emit(builder, [operands[index] for index in sorted(operands)])

    def as_function(self) -> tuple[_core.Builder, list[Value]]:
        """A graph that has only this op, with a parameter for each input tensor; and its results."""
        builder = scratch_builder(self.graph.ir.replicas)
        self.settings.apply(builder, self.opType())
        parameters = [builder.parameter(tensor.spec.dtype, tensor.spec.shape) for tensor in self.getInputTensors()]
        results = self.emit(builder, parameters)
        builder.set_results(results)
        return builder, results

    def infer(self) -> list[Spec]:
        try:
            builder, results = self.as_function()
        except _core.Error as error:
            raise self.refuse(f"{error}, given {self.getInputTensors()}") from None
        if self.computation.also_writes is not None:
            results.pop()
        specs = [Spec(dtype, tuple(shape)) for dtype, shape in map(builder.type_of, results)]
        if self.computation.writes is not None:
            target = self.inputs[self.computation.writes]
            if not specs[0].has_type_of(target.spec):
                raise self.refuse(f"A result of {specs[0]} cannot be written in place to {target}")
        return [replace(spec, meta_shape=self._meta_shape(spec)) for spec in specs]

    def _meta_shape(self, output: Spec) -> tuple[int, ...]:
        if self.computation.meta_shape is not None:
            return self.computation.meta_shape
        shards = [tensor for tensor in self.getInputTensors() if tensor.spec.meta_shape]
        if len({shard.spec.meta_shape for shard in shards}) > 1:
            raise self.refuse(f"Incompatible meta shapes: {' and '.join(map(str, shards))}")
        return next((shard.spec.meta_shape for shard in shards if shard.spec.shape == output.shape), ())


class GradOp(ComputeOp):
    """The gradients of all the inputs of one forward op."""

    def __init__(self, settings: Settings, computation: Computation, forward_type: str) -> None:
        super().__init__(settings, computation)
        self.forward_type = forward_type

    def opType(self) -> str:
        return f"{self.forward_type}Grad"


class MatMulOp(ComputeOp):
    """Tilestep plans each product by itself, so it only keeps the hint that PopART's planner takes."""

    op_type = "MatMul"
    _is_fully_connected = False

    def useFullyConnectedPass(self) -> bool:
        return self._is_fully_connected

    def setUseFullyConnectedPass(self, value: bool) -> None:
        self._is_fully_connected = value


# PopART's op types. The class of each is its name and "Op", unless a colon gives another name.
_OP_TYPES = """
    Abs Accumulate AccumulatorScale AccumulatorZero AdamUpdater AdamVarUpdate Add AddLhsInplace And ArgMax ArgMin
    AveragePool BatchNormalization:BatchNorm Cast CastThenPow2Scale Ceil Clip Concat ConcatInplace Conv ConvTranspose
    CopyVarUpdate Cos CumSum Detach DetachInplace Div Dropout DynamicSlice DynamicUpdate DynamicUpdateInplace Equal Exp
    ExpInplace Floor Fmod Gather Gelu GeluErf GeluErfInplace GeluInplace Greater GroupNormalization:GroupNorm Histogram
    Identity IncrementMod IncrementModInplace Init IsFinite IsInf IsNaN LambSquare Log Log2 Max MaxPool
    ModifyRandomSeed Mul Neg:Negate Nll NlllWithSoftmaxGradDirect Not OneHot:Onehot Or PopartTiedGather:TiedGather Pow
    Pow2ScaleThenCast PrintTensor RandomNormal RandomUniform ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax
    ReduceMean ReduceMedian ReduceMin ReduceProd ReduceSum ReduceSumSquare Relu ReluInplace RemoteCodeLoad
    ReplicatedAllGather ReplicatedAllReduce ReplicatedAllReduceInplace ReplicatedAllToAll ReplicatedReduceScatter
    Reshape ReshapeInplace
    Resize RoiAlign ScaledAdd ScaledAddLhsInplace Scatter ScatterReduce ShapedDropout Sign Sin Slice SliceInplace
    Softmax SparseAccumulate Split Sqrt Sub:Subtract Subsample Sum Swish SwishInplace Tanh TopK Transpose
    TransposeInplace Where
"""

COMPUTE_OPS: dict[str, type[ComputeOp]] = {
    op_type: type(f"{name or op_type}Op", (ComputeOp,), {"op_type": op_type})
    for op_type, _, name in (entry.partition(":") for entry in _OP_TYPES.split())
} | {"MatMul": MatMulOp}


@functools.cache
def custom_op_class(op_type: str) -> type[ComputeOp]:
    return type(f"{op_type}Op", (ComputeOp,), {"op_type": op_type})


def init_op(settings: Settings, spec: Spec) -> ComputeOp:
    """An op that makes zeros. They are not a constant, since a later op may write to them."""

    def emit(builder: _core.Builder, operands: Sequence[Value]) -> list[Value]:
        return identity(builder, [builder.zeros(spec.dtype, spec.shape)])

    return COMPUTE_OPS["Init"](settings, Computation(emit=emit, differentiable=False, meta_shape=spec.meta_shape))
