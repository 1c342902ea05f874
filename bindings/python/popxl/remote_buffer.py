"""Off-chip memory."""

from collections.abc import Iterable
from dataclasses import replace

from popxl import dtypes
from popxl._arguments import as_int
from popxl._graph.exchange import RemoteBufferInfo
from popxl._graph.weights import shard_size
from popxl._specs import checked_shape, checked_spec
from popxl.context import get_ir
from popxl.tensor import Tensor

__all__ = ["RemoteBuffer", "remote_buffer"]


def _entry_count(entries: int) -> int:
    if (entries := as_int("entries", entries)) < 1:
        raise ValueError(f"Entries must be a non-zero, positive integer, but is {entries}")
    return entries


class RemoteBuffer:
    """Equal slots in the host's memory, which keep their contents from run to run. Each replica has its own."""

    def __init__(self, tensor_shape: Iterable[int], tensor_dtype: dtypes.dtype, entries: int = 1) -> None:
        self._current_ir = get_ir()._pb_ir
        self._current_ir.check_editable()
        buffers = self._current_ir.remote_buffers
        self._info = RemoteBufferInfo(len(buffers) + 1, checked_spec(tensor_shape, tensor_dtype), _entry_count(entries))
        self._shards: int | None = None
        buffers.append(self._info)

    @property
    def remote_buffer_id(self) -> int:
        return self._info.id

    @property
    def tensor_shape(self) -> tuple[int, ...]:
        return self._info.spec.shape

    @property
    def tensor_dtype(self) -> dtypes.dtype:
        return dtypes.dtype.as_dtype(self._info.spec.dtype)

    @property
    def entries(self) -> int:
        return self._info.entries

    @entries.setter
    def entries(self, entries: int) -> None:
        self.set_remote_buffer_info(self.tensor_dtype, self.tensor_shape, entries)

    @property
    def meta_shape(self) -> tuple[int, ...]:
        """If the slots hold shards, the shape of the whole tensors."""
        return self._info.spec.meta_shape

    @meta_shape.setter
    def meta_shape(self, shape: Iterable[int]) -> None:
        self._info.spec = replace(self._info.spec, meta_shape=checked_shape(shape))

    def set_remote_buffer_info(self, tensor_dtype: dtypes.dtype, tensor_shape: Iterable[int], entries: int) -> None:
        self._current_ir.check_editable()
        spec = checked_spec(tensor_shape, tensor_dtype, self.meta_shape)
        self._info.spec, self._info.entries = spec, _entry_count(entries)

    def validate_tensor_matches_buffer(self, t: Tensor, num_shards: int = 1) -> None:
        """Raises unless a slot can hold `t`, or one of `num_shards` shards of it."""
        slot, spec = self._info.spec, t._pb_tensor.spec
        fits = slot.size == shard_size(spec.shape, num_shards) if num_shards > 1 else slot.shape == spec.shape
        if not fits or slot.dtype != spec.dtype:
            raise ValueError(
                f"Tensor {t.id} does not match buffer {self.remote_buffer_id}. The tensor is {spec}"
                f"{f', in {num_shards} shards' if num_shards > 1 else ''}, and a slot holds {slot}."
            )

    def __repr__(self) -> str:
        return f"RemoteBuffer[{self.remote_buffer_id}: {self.entries} x {self.tensor_dtype} {self.tensor_shape}]"


def remote_buffer(tensor_shape: Iterable[int], tensor_dtype: dtypes.dtype, entries: int = 1) -> RemoteBuffer:
    return RemoteBuffer(tensor_shape, tensor_dtype, entries)
