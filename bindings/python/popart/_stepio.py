"""The host's arrays for one run, and for weights."""

import abc
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._arguments import checked
from ._errors import popart_runtime_error
from ._logging import getLogger
from ._tensor_info import Array, type_name

__all__ = ["IStepIO", "IWeightsIO", "PyStepIO", "PyStepIOCallback", "PyWeightsIO"]

Source = Array | Callable[[int], Array]
Sink = Array | Callable[[int, Array], None]


@dataclass(frozen=True)
class HostStream:
    """One input or anchor as the host sees it during a run."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    transfers: int
    """Per replica."""
    replicas: int
    broadcast: bool = False
    """One item of the host goes to every replica."""

    @property
    def items_per_transfer(self) -> int:
        return 1 if self.broadcast else self.replicas

    @property
    def elements(self) -> int:
        """That the host gives or takes in one run."""
        return self.transfers * self.items_per_transfer * math.prod(self.shape)

    def accept(self, array: Array) -> Array:
        """An input array in the stream's type. The only conversion is from 64 to 32-bit integers."""
        narrows = array.dtype.kind in "iu" and array.dtype.itemsize == 8 and self.dtype == f"{array.dtype.kind}4"
        if array.dtype != self.dtype and not narrows:
            raise popart_runtime_error(
                f"Type discrepancy for tensor {self.name}. User provided : {type_name(array.dtype)} and expected : "
                f"{type_name(self.dtype)}. Convert the array with astype(np.{self.dtype})."
            )
        return array.astype(self.dtype, copy=False)


class IStepIO(abc.ABC):
    """Where a run's inputs come from and where its anchors go."""

    @abc.abstractmethod
    def _check_counts(
        self, inputs: list[HostStream], outputs: list[HostStream], known: set[str], computed: set[str]
    ) -> None:
        """Checks what is checked on a session's first run only. `known` has every id of the model."""

    @abc.abstractmethod
    def _source(self, stream: HostStream) -> Source: ...

    @abc.abstractmethod
    def _sink(self, stream: HostStream) -> Sink: ...


def _host_array(given: object, name: str, owner: str, role: str) -> Array:
    """An output is filled in place, so it must be an array or share its memory with one."""
    array = np.asarray(given)
    is_copy = array is not given and array.flags.owndata
    if array.dtype == object or (role == "output" and is_copy):
        raise TypeError(f"the {role} for tensor '{name}' must be a NumPy array, not {type(given).__name__}")
    problem = f"{owner} is unable to use the numpy {role} array for tensor '{name}' as it is"
    if not array.flags.c_contiguous:
        raise popart_runtime_error(f"{problem} not c-contiguous. Copy it with np.ascontiguousarray.")
    if role == "output" and not array.flags.writeable:
        raise popart_runtime_error(f"{problem} read-only")
    return array


def _host_arrays(arrays: Mapping[str, object], owner: str, role: str) -> dict[str, Array]:
    checked(arrays, Mapping, f"the {role} arrays")  # type: ignore[type-abstract]
    return {checked(name, str, "a tensor id"): _host_array(array, name, owner, role) for name, array in arrays.items()}


class PyStepIO(IStepIO):
    """Arrays by tensor id. They are not copied, and `run` fills the outputs in place."""

    def __init__(self, inputs: Mapping[str, Array], outputs: Mapping[str, Array]) -> None:
        self._inputs = _host_arrays(inputs, "PyStepIO", "input")
        self._outputs = _host_arrays(outputs, "PyStepIO", "output")
        self._asserts = True
        self._cursors: dict[tuple[str, str], int] = {}

    def enableRuntimeAsserts(self, enable: bool, /) -> None:
        self._asserts = enable

    def _check_counts(
        self, inputs: list[HostStream], outputs: list[HostStream], known: set[str], computed: set[str]
    ) -> None:
        if not self._asserts:
            return
        for name in sorted(computed.intersection(self._inputs)):
            raise popart_runtime_error(f"PyStepIO has an input for Tensor {name}, but an op of the model computes that")
        for role, arrays, streams in (("input", self._inputs, inputs), ("output", self._outputs, outputs)):
            for name in sorted(arrays.keys() - known):
                raise popart_runtime_error(
                    f"Testing that the buffer provided by user for {role} Tensor {name} has the correct number of "
                    "elements, but there is no Tensor with this name in the model."
                )
            for stream in streams:
                if stream.name in arrays and arrays[stream.name].size != stream.elements:
                    raise popart_runtime_error(
                        f"Unexpected number of {role} elements for Tensor {stream.name}. Expected {stream.elements} "
                        f"({stream.transfers} micro-batches x {stream.items_per_transfer} replicas x "
                        f"{list(stream.shape)}), but received {arrays[stream.name].size}."
                    )

    def _window(self, arrays: dict[str, Array], role: str, stream: HostStream) -> tuple[Array, Array | None]:
        """A flat view of the stream's array, and the positions that this run uses unless it uses each in turn."""
        if stream.name not in arrays:
            raise popart_runtime_error(f"No tensor {stream.name} provided in PyStepIO's {role}s")
        flat = arrays[stream.name].reshape(-1)
        if flat.size == stream.elements:
            return flat, None
        if flat.size == 0:
            raise popart_runtime_error(f"Unexpected number of {role} elements for Tensor {stream.name}. It is empty.")
        start = self._cursors.get((role, stream.name), 0)
        self._cursors[role, stream.name] = (start + stream.elements) % flat.size
        return flat, (start + np.arange(stream.elements)) % flat.size

    def _source(self, stream: HostStream) -> Source:
        flat, positions = self._window(self._inputs, "input", stream)
        items = stream.accept(flat if positions is None else flat[positions])
        if stream.broadcast:
            return np.repeat(items.reshape(stream.transfers, -1), stream.replicas, axis=0)
        return items

    def _sink(self, stream: HostStream) -> Sink:
        flat, positions = self._window(self._outputs, "output", stream)
        if positions is None and flat.dtype == stream.dtype:
            return flat
        places = (np.arange(flat.size) if positions is None else positions).reshape(-1, math.prod(stream.shape) or 1)
        return _in_host_order(stream, lambda index, item: flat.put(places[index % len(places)], item))


def _in_host_order(stream: HostStream, deliver: Callable[[int, Array], None]) -> Sink:
    """Replicas run at their own pace, but the host takes their items with the replica varying fastest."""
    sent, early, delivered = [0] * stream.replicas, dict[int, Array](), 0

    def sink(replica: int, item: Array) -> None:
        nonlocal delivered
        early[sent[replica] * stream.replicas + replica] = item
        sent[replica] += 1
        while delivered in early:
            deliver(delivered, early.pop(delivered))
            delivered += 1

    return sink


class PyStepIOCallback(IStepIO):
    """Asks for one micro-batch of one replica at a time, when the device needs it."""

    def __init__(
        self,
        input_callback: Callable[[str, bool], Array | None],
        input_complete_callback: Callable[[str], object],
        output_callback: Callable[[str], Array],
        output_complete_callback: Callable[[str], object],
    ) -> None:
        if not all(map(callable, (input_callback, input_complete_callback, output_callback, output_complete_callback))):
            raise TypeError("PyStepIOCallback takes four functions")
        self._input, self._input_complete = input_callback, input_complete_callback
        self._output, self._output_complete = output_callback, output_complete_callback
        self._oversized: set[str] = set()

    def _check_counts(
        self, inputs: list[HostStream], outputs: list[HostStream], known: set[str], computed: set[str]
    ) -> None:
        """Each array is checked when it arrives."""

    def _item(self, stream: HostStream, role: str, given: object) -> Array:
        """The part of a callback's array that one transfer uses."""
        if given is None:
            raise popart_runtime_error(f"The {role} callback gave no array for tensor {stream.name}")
        flat = _host_array(given, stream.name, "PyStepIOCallback", role).reshape(-1)
        needed = math.prod(stream.shape)
        if flat.size < needed:
            raise popart_runtime_error(
                f"Unexpected number of {role} elements for Tensor {stream.name}. Expected {needed}, but the callback "
                f"gave {flat.size}."
            )
        if flat.size > needed and stream.name not in self._oversized:
            self._oversized.add(stream.name)
            getLogger().warn(
                f"The {role} callback gave {flat.size} elements for tensor {stream.name}. A call serves one "
                f"micro-batch of one replica, so only the first {needed} are used."
            )
        return flat[:needed]

    def _source(self, stream: HostStream) -> Source:
        waiting: list[list[Array]] = [[] for _ in range(stream.replicas)]
        fetched = 0

        def source(replica: int) -> Array:
            nonlocal fetched
            while not waiting[replica]:
                item = stream.accept(self._item(stream, "input", self._input(stream.name, False))).copy()
                self._input_complete(stream.name)
                for queue in waiting if stream.broadcast else [waiting[fetched % stream.replicas]]:
                    queue.append(item.reshape(stream.shape))
                fetched += 1
            return waiting[replica].pop(0)

        return source

    def _sink(self, stream: HostStream) -> Sink:
        def deliver(_: int, item: Array) -> None:
            self._item(stream, "output", self._output(stream.name))[:] = item.reshape(-1)
            self._output_complete(stream.name)

        return _in_host_order(stream, deliver)


class IWeightsIO:
    _arrays: dict[str, Array]


class PyWeightsIO(IWeightsIO):
    """Arrays by weight id, for `readWeights` to fill or `writeWeights` to read."""

    def __init__(self, weights: Mapping[str, Array]) -> None:
        self._arrays = _host_arrays(weights, "PyWeightsIO", "input")
