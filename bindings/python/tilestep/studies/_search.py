"""The search of `tilestep tune`: a descent along one choice at a time, with ever shorter steps."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

JUST_IN_TIME = "just-in-time"

_BALANCE_WEIGHT = 0.05

#: Lower is better: (0, cycles) for a run, (1, bytes) for a program that does not fit, (2, 0) for a refused one.
Cost = tuple[int, float]


@dataclasses.dataclass(frozen=True)
class Choice:
    io_tiles: int
    strategy: str
    #: Empty for the balanced cut.
    cuts: tuple[int, ...] = ()
    #: The IPUs of each stage. A `Search` leaves it to its caller.
    tensor_parallel: int = 1


class Trial(NamedTuple):
    cost: Cost
    #: The cuts that it used, and the number of ops to cut between. Empty and 0 if there is nothing to cut.
    cuts: tuple[int, ...] = ()
    cut_limit: int = 0
    #: The cycles for which each IPU worked.
    work: Sequence[float] = ()


def io_tile_ladder(tiles: int) -> list[int]:
    """0, 1, 2, 3, 4, 6, 8, 12 and so on, up to half of the tiles."""
    rungs = {base << shift for base in (1, 3) for shift in range(tiles.bit_length())}
    return [0, *sorted(rung for rung in rungs if rung <= tiles // 2)]


class Search:
    """`trials` keeps every measurement, in order. None is made twice."""

    def __init__(self, measure: Callable[[Choice], Trial], io_tiles: Sequence[int], strategies: Sequence[str]) -> None:
        self._measure = measure
        self._io_tiles, self._strategies = sorted(set(io_tiles)), strategies
        self._rungs = [count for count in self._io_tiles if count > 0]
        self.trials: dict[Choice, Trial] = {}

    @property
    def best(self) -> Choice:
        return min(self.trials, key=self._cost)

    def start(self, cuts: tuple[int, ...] = ()) -> Cost:
        """Measures the plainest choice that may be tried."""
        strategy = JUST_IN_TIME if JUST_IN_TIME in self._strategies else self._strategies[0]
        needs_none = not self._rungs or (0 in self._io_tiles and strategy == JUST_IN_TIME)
        return self._cost(Choice(0 if needs_none else self._middle_rung(), strategy, cuts))

    def _middle_rung(self) -> int:
        return self._rungs[len(self._rungs) * 3 // 5]

    def run(self, cuts: tuple[int, ...] = ()) -> Choice:
        """Given cuts stay as they are."""
        self.start(cuts)
        self._tune_exchange(cuts)
        while not cuts:
            before = self.best
            self._tune_cuts()
            if self.best == before:
                break
            self._tune_exchange(self.best.cuts)
        return self.best

    def _cost(self, choice: Choice) -> Cost:
        if choice not in self.trials:
            self.trials[choice] = self._measure(choice)
        return self.trials[choice].cost

    def _tune_exchange(self, cuts: tuple[int, ...]) -> None:
        """More IO tiles speed transfers until the link is full, and slow computing, so cycles have one wide valley."""
        if not self._rungs:
            return
        known = [choice for choice in self.trials if choice.io_tiles > 0]
        start = min(known, key=self._cost).io_tiles if known else self._middle_rung()
        choice, *rivals = sorted((Choice(start, strategy, cuts) for strategy in self._strategies), key=self._cost)
        choice = _descend(choice, self._moved_io_tiles, self._cost, step=1 if known else 2)
        for rival in rivals:  # The strategies may rank otherwise with this many IO tiles.
            if self._cost(dataclasses.replace(choice, strategy=rival.strategy)) >= self._cost(choice):
                break

    def _moved_io_tiles(self, at: Choice, step: int) -> Iterable[Choice]:
        rung = self._rungs.index(at.io_tiles)
        for moved in (rung - step, rung + step):
            if 0 <= moved < len(self._rungs):
                yield dataclasses.replace(at, io_tiles=self._rungs[moved])

    def _tune_cuts(self) -> None:
        trial = self.trials[self.best]
        if trial.cuts:
            half_a_stage = trial.cut_limit // (len(trial.cuts) + 1) // 2
            _descend(self.best, self._moved_cuts, self._cost_with_balance, step=max(2, half_a_stage))

    def _moved_cuts(self, at: Choice, step: int) -> Iterable[Choice]:
        """Moving a run of neighbouring cuts passes work from one IPU to another, and leaves those between as large."""
        cuts, limit = self.trials[at].cuts, self.trials[at].cut_limit
        for length in range(1, len(cuts) + 1):
            for first in range(len(cuts) - length + 1):
                for offset in (-step, step):
                    moved = tuple(cut + offset * (first <= i < first + length) for i, cut in enumerate(cuts))
                    if all(low < high for low, high in zip((0, *moved), (*moved, limit), strict=True)):
                        yield dataclasses.replace(at, cuts=moved)

    def _cost_with_balance(self, choice: Choice) -> Cost:
        """Where two IPUs are equally slow, relieving one saves no cycle, but it is the first half of a gain."""
        rank, cost = self._cost(choice)
        return rank, cost + _BALANCE_WEIGHT * math.hypot(*self.trials[choice].work)


def _descend(
    at: Choice, neighbours: Callable[[Choice, int], Iterable[Choice]], cost: Callable[[Choice], Cost], step: int
) -> Choice:
    while step > 0:
        better = next((choice for choice in neighbours(at, step) if cost(choice) < cost(at)), None)
        at, step = (better, step) if better else (at, step // 2)
    return at
