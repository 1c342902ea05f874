"""The gradient of one op that computes, as the C++ IR's rules give it."""

from collections.abc import Sequence

from popxl._graph import Tensor
from popxl._graph.compute import ComputeOp
from popxl._graph.emit import Value, scratch_builder
from tilestep import _core


class GradientRule:
    """Maps `operands` to the gradients of `targets`. A trial finds both, so that nothing unread is ever saved.

    `given` has the gradient of each output, if it has one, and `wanted` says which inputs need theirs.
    """

    def __init__(self, op: ComputeOp, given: Sequence[Tensor | None], wanted: Sequence[bool]) -> None:
        inputs = op.getInputTensors()
        self._function, _ = op.as_function()
        self._wanted = list(wanted)
        self._outputs = len(given)
        candidates = [*inputs, *op.getOutputTensors(), *given]
        self._specs = [tensor.spec if tensor else None for tensor in candidates]

        trial = scratch_builder(op.graph.ir.replicas)
        gradients = self._backpropagate(
            trial, [trial.parameter(spec.dtype, spec.shape) if spec else None for spec in self._specs]
        )
        self._reached = [index for index, gradient in enumerate(gradients) if gradient is not None]
        trial.set_results([gradients[index] for index in self._reached])
        present = [(index, tensor) for index, tensor in enumerate(candidates) if tensor]
        self._read = dict(pair for pair, used in zip(present, trial.used_parameters(), strict=True) if used)
        self.operands = list(self._read.values())
        self.targets = [inputs[index] for index in self._reached]

    def _backpropagate(self, builder: _core.Builder, values: Sequence[Value | None]) -> list[Value | None]:
        inputs, outputs = len(self._wanted), len(self._wanted) + self._outputs
        return builder.backpropagate(
            self._function, values[:inputs], values[inputs:outputs], values[outputs:], self._wanted
        )

    def emit(self, builder: _core.Builder, operands: Sequence[Value]) -> list[Value]:
        """Zeros stand in for what the rule does not read; they end as dead code."""
        read = dict(zip(self._read, operands, strict=True))
        values = [
            read[index] if index in read else builder.zeros(spec.dtype, spec.shape) if spec else None
            for index, spec in enumerate(self._specs)
        ]
        return [gradient for gradient in self._backpropagate(builder, values) if gradient is not None]
