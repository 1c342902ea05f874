"""How tensors travel between the host and the device: anchors and input settings."""

import operator
from collections.abc import Iterable, Mapping
from typing import Any

from ._arguments import call_overload, checked, tensor_ids
from ._enums import AnchorReturnTypeId, ExchangeStrategy, ReplicatedStreamMode, TileSet
from ._errors import popart_exception

__all__ = ["AnchorReturnType", "DataFlow", "InputSettings"]

_ANCHOR_TYPES = {kind.name.upper(): kind for kind in AnchorReturnTypeId}


class _Transfer:
    """Which tiles talk to the host, and when."""

    _tile_set = TileSet.Compute
    _strategy = ExchangeStrategy.JustInTime

    def tileSet(self) -> TileSet:
        return self._tile_set

    def exchangeStrategy(self) -> ExchangeStrategy:
        return self._strategy


class InputSettings(_Transfer):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        def by_transfer(
            tileSet: TileSet = TileSet.Compute,
            exchangeStrategy: ExchangeStrategy = ExchangeStrategy.JustInTime,
            replicatedStreamMode: ReplicatedStreamMode = ReplicatedStreamMode.Replicate,
        ) -> None:
            self._tile_set, self._strategy, self._mode = tileSet, exchangeStrategy, replicatedStreamMode

        def by_mode(relicatedStreamMode: ReplicatedStreamMode) -> None:  # The keyword is misspelt in PopART.
            self._mode = relicatedStreamMode

        call_overload("InputSettings", (by_transfer, by_mode), args, kwargs)

    def replicatedStreamMode(self) -> ReplicatedStreamMode:
        return self._mode


class AnchorReturnType(_Transfer):
    """Which micro-batches of a tensor the host gets: "All", "Final", "Sum", or "EveryN" with a period."""

    _period: int | None = None

    def __init__(self, anchorReturnTypeString: str, *args: Any, **kwargs: Any) -> None:
        def without_period(
            tileSet: TileSet = self._tile_set, exchangeStrategy: ExchangeStrategy = self._strategy
        ) -> None:
            self._tile_set, self._strategy = tileSet, exchangeStrategy

        def with_period(
            returnPeriod: int, tileSet: TileSet = self._tile_set, exchangeStrategy: ExchangeStrategy = self._strategy
        ) -> None:
            self._period = operator.index(returnPeriod)
            without_period(tileSet, exchangeStrategy)

        call_overload("AnchorReturnType", (without_period, with_period), args, kwargs)
        name = checked(anchorReturnTypeString, str, "anchorReturnTypeString")
        if name.upper() not in _ANCHOR_TYPES:
            raise popart_exception(f"Invalid anchor return type ID supplied: {name}. Use All, Final, Sum or EveryN.")
        self._id = _ANCHOR_TYPES[name.upper()]
        if self._period is None:
            if self._id is AnchorReturnTypeId.EveryN:
                raise popart_exception("Must specify return period with option 'EVERYN'")
        elif self._id is not AnchorReturnTypeId.EveryN:
            raise popart_exception("A return period should not be supplied for this anchor return type")
        elif self._period <= 0:
            raise popart_exception("Anchor return period must be greater than zero")

    def id(self) -> AnchorReturnTypeId:
        return self._id

    def rp(self) -> int:
        if self._period is None:
            raise popart_exception("A return period should not be supplied for this anchor return type")
        return self._period

    def __repr__(self) -> str:
        return f"AnchorReturnType({self._id.name!r}{f', {self._period}' if self._period else ''})"


class DataFlow:
    """The number of batches in one `run`, and the tensors that it returns."""

    def __init__(
        self,
        batchesPerStep: int,
        anchorTensors: Mapping[str, AnchorReturnType] | Iterable[str] = (),
        anchorReturnType: AnchorReturnType | None = None,
        *,
        anchorIds: Iterable[str] | None = None,
    ) -> None:
        anchors = anchorTensors if anchorIds is None else anchorIds
        ids = sorted(tensor_ids(anchors, "the anchors"))
        if not isinstance(anchors, Mapping):
            anchors = dict.fromkeys(ids, anchorReturnType or AnchorReturnType("All"))
        self._anchors = {name: checked(anchors[name], AnchorReturnType, f"the type of anchor '{name}'") for name in ids}
        self.setBatchesPerStep(batchesPerStep)

    def setBatchesPerStep(self, batchesPerStep: int, /) -> None:
        batches = operator.index(batchesPerStep)
        if batches <= 0:
            raise popart_exception("'Batches per step' must be greater than zero")
        for period in (art.rp() for art in self._anchors.values() if art.id() is AnchorReturnTypeId.EveryN):
            if period > batches:
                raise popart_exception("Return period must be <= to the number of batches per step")
            if batches % period:
                raise popart_exception("Return period must be a factor of the number of batches per step")
        self._batches = batches

    def batchesPerStep(self) -> int:
        return self._batches

    def anchors(self) -> list[str]:
        return list(self._anchors)

    def nAnchors(self) -> int:
        return len(self._anchors)

    def isAnchored(self, anchorId: str, /) -> bool:
        return anchorId in self._anchors

    def art(self, anchorId: str, /) -> AnchorReturnType:
        if not self.isAnchored(anchorId):
            raise popart_exception(f"Tensor '{anchorId}' is not an anchor")
        return self._anchors[anchorId]
