"""Ops that transfer tensors to and from the host's streams and remote buffers."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from popxl._graph.op import Op, Settings
from popxl._graph.tensor import Place, Spec, Tensor


@dataclass(eq=False)
class RemoteBufferInfo:
    id: int
    spec: Spec
    entries: int


@dataclass(frozen=True)
class Transfer:
    """Its first operand is the tensor to store, or to load over; a remote one's second is the entry."""

    settings: Settings
    port: Tensor | RemoteBufferInfo
    """A stream, or a remote buffer."""
    is_load: bool
    in_place: bool = False
    """Otherwise a load's first operand only gives its type."""

    @property
    def op_type(self) -> str:
        return ("Host" if isinstance(self.port, Tensor) else "Remote") + ("Load" if self.is_load else "Store")

    @property
    def primitive(self) -> str:
        return ("host_" if isinstance(self.port, Tensor) else "remote_") + ("load" if self.is_load else "store")


class ExchangeOp(Op):
    """Transfers that share one synchronisation. Its inputs and outputs are theirs, one transfer after another."""

    def __init__(self, *transfers: Transfer) -> None:
        super().__init__(transfers[0].settings)
        self.transfers = transfers
        self._by_input = {index: (transfer, inputs) for transfer, inputs, _ in self.layout() for index in inputs}
        self._by_output = [(transfer, inputs) for transfer, inputs, _ in self.layout() if transfer.is_load]

    def layout(self) -> Iterator[tuple[Transfer, range, int | None]]:
        """Each transfer, with the indices of its inputs and of its output."""
        inputs, loads = range(0), 0
        for transfer in self.transfers:
            inputs = range(inputs.stop, inputs.stop + (1 if isinstance(transfer.port, Tensor) else 2))
            yield transfer, inputs, loads if transfer.is_load else None
            loads += transfer.is_load

    def infer(self) -> list[Spec]:
        return [self.inputs[inputs[0]].spec for transfer, inputs, _ in self.layout() if transfer.is_load]

    @property
    def has_effects(self) -> bool:
        return True

    def modifiesIndex(self, index: int) -> bool:
        if index not in self._by_input:
            return False
        transfer, inputs = self._by_input[index]
        return transfer.in_place and index == inputs[0]

    def aliased_by(self, output: Tensor) -> list[Tensor]:
        transfer, inputs = self._by_output[output.output_index]
        return [self.inputs[inputs[0]]] if transfer.in_place else []

    def input_place(self, index: int) -> Place:
        return self._by_input[index][0].settings.place

    def output_place(self, output: Tensor) -> Place:
        return self._by_output[output.output_index][0].settings.place


class HostLoadOp(ExchangeOp):
    op_type = "HostLoad"


class HostStoreOp(ExchangeOp):
    op_type = "HostStore"


class RemoteLoadOp(ExchangeOp):
    op_type = "RemoteLoad"


class RemoteLoadInplaceOp(RemoteLoadOp):
    op_type = "RemoteLoadInplace"


class RemoteStoreOp(ExchangeOp):
    op_type = "RemoteStore"


class MultiExchangeOp(ExchangeOp):
    op_type = "MultiExchange"
