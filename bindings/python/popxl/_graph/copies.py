"""Ops that move tensors between the IPUs and tile sets of one replica."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from popxl._graph.emit import Emit, Value
from popxl._graph.op import Op, Settings, move_to
from popxl._graph.tensor import Place, Spec, Tensor
from tilestep import _core


class CopyOp(Op):
    """Its settings place it at the destination."""

    def __init__(self, settings: Settings, source: Place) -> None:
        super().__init__(settings)
        self.source = source

    def infer(self) -> list[Spec]:
        return [self.inputs[0].spec]

    def input_place(self, index: int) -> Place:
        return self.source


class IpuCopyOp(CopyOp):
    op_type = "IpuCopy"

    def connectInTensor(self, index: int, tensor_id: str, source_ipu: int | None = None) -> None:
        super().connectInTensor(index, tensor_id)
        if source_ipu is not None:
            self.source = self.source._replace(ipu=source_ipu)

    def getSourceIpu(self, tensor_id: str | None = None) -> int:
        return self.source.ipu

    def getDestIpu(self) -> int:
        return self.settings.place.ipu


class IoTileCopyOp(CopyOp):
    op_type = "IoTileCopy"


class AllReduceOp(Op):
    """Input i and output i are on `ipus[i]`. `reduce` maps the inputs, once they are on one IPU, to an output."""

    op_type = "AllReduce"

    def __init__(
        self, settings: Settings, ipus: Sequence[int], reduce: Emit, identical_inputs: bool, identical_gradients: bool
    ) -> None:
        super().__init__(settings)
        self.ipus = tuple(ipus)
        self.reduce = reduce
        self.identical_inputs = identical_inputs
        self.identical_gradients = identical_gradients

    def infer(self) -> list[Spec]:
        first, *others = self.getInputTensors()
        for other in others:
            if not other.spec.has_type_of(first.spec):
                raise self.refuse(f"The inputs must have one shape and dtype, but are {first} and {other}")
        return [tensor.spec for tensor in self.getInputTensors()]

    def input_place(self, index: int) -> Place:
        return self.settings.place._replace(ipu=self.ipus[index])

    def output_place(self, output: Tensor) -> Place:
        return self.input_place(output.output_index)

    def emit(self, builder: _core.Builder, inputs: Sequence[Value]) -> list[Value]:
        """All the copies come first, so that they share one exchange."""
        received = []
        for index, own in enumerate(inputs):
            move_to(builder, self.input_place(index))
            received.append([builder.primitive("copy", [x])[0] for x in ([own] if self.identical_inputs else inputs)])
        outputs = []
        for index, terms in enumerate(received):
            move_to(builder, self.input_place(index))
            outputs += terms if self.identical_inputs else self.reduce(builder, terms)
        return outputs

    def transposed(self) -> AllReduceOp:
        """The op that maps the outputs' gradients to the inputs'."""
        settings = replace(self.settings, is_gradient=True)
        return AllReduceOp(settings, self.ipus, self.reduce, self.identical_gradients, self.identical_inputs)
