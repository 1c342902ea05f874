"""Measures a model's choices for the search."""

from __future__ import annotations

import bisect
import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence

from tilestep import _core, _session
from tilestep._options import RunOptions
from tilestep.studies._model_study import measure_run
from tilestep.studies._search import Choice, Cost, Search, Trial
from tilestep.studies._study import OK, Outcome
from tilestep.studies._table import number

_RAN, _TOO_LARGE, _REFUSED = range(3)

#: A replica's IPUs that the emulator takes, and a size past which a dimension is taken to cost no memory.
_MOST_IPUS = 64
_LARGEST_SIZE = 1 << 24
#: How many splits between stages and tensor parallelism are searched further, after one run of each.
_SPLITS_SEARCHED = 2


@dataclasses.dataclass(frozen=True)
class Tuning:
    best: Choice
    #: Every choice that was measured, in order.
    outcomes: dict[Choice, Outcome]


class Tuner:
    """Searches in timing-only mode. `options.ipus` counts all of a replica's IPUs, whichever way they are used.

    Args:
        tensor_parallel: The IPUs of each stage. By default every divisor of `options.ipus` is tried.
    """

    def __init__(
        self,
        model: _core.OnnxModel,
        options: RunOptions,
        io_tiles: Sequence[int],
        strategies: Sequence[str],
        tensor_parallel: int | None = None,
    ) -> None:
        self.options = options
        self._model, self._io_tiles, self._strategies, self._pinned = model, io_tiles, strategies, tensor_parallel
        self._outcomes: dict[Choice, Outcome] = {}
        self._errors: dict[Choice, _core.Error] = {}
        self._cuts = tuple(options.cuts)
        divisors = [n for n in range(1, options.ipus + 1) if options.ipus % n == 0 and (n == 1 or not self._cuts)]
        self._searches = {
            width: Search(functools.partial(self._measure, width), io_tiles, strategies)
            for width in ([tensor_parallel] if tensor_parallel else divisors or [1])
        }

    def tune(self) -> Tuning:
        """Raises if nothing runs."""
        widths = sorted(self._searches, key=lambda width: self._searches[width].start(self._cuts))[:_SPLITS_SEARCHED]
        costs: dict[Choice, Cost] = {}
        for width in widths:
            search = self._searches[width]
            if width == widths[0] or search.start(self._cuts)[0] != _REFUSED:
                found = search.run(self._cuts)
                costs[dataclasses.replace(found, tensor_parallel=width)] = search.trials[found].cost
        best = min(costs, key=costs.__getitem__)
        if best in self._errors:
            raise self._errors[best]
        if self._outcomes[best].status != OK:
            reason = self._outcomes[best].status.partition(": ")[2]
            raise _core.OutOfMemory(
                f"none of the {len(self._outcomes)} choices that were tried fits. The nearest: {reason}"
            )
        return Tuning(best, self._outcomes)

    def with_largest(self, dimension: str) -> tuple[Tuner, str]:
        """The tuner for the largest size that fits, and what stops the next size."""
        resized = functools.cache(lambda size: self._with({"dim": {**self.options.dim, dimension: size}}))
        size = self.options.dim.get(dimension, 1)
        if not resized(size)._fits():
            size = _first(lambda smaller: not resized(smaller)._fits(), 0, size) - 1
            return (resized(size), resized(size + 1)._obstacle()) if size > 0 else (resized(1), "")
        while resized(2 * size)._fits():
            if (size := 2 * size) >= _LARGEST_SIZE:
                raise _core.Error(f"the model still fits with {dimension}={size}, so that dimension is no limit")
        size = _first(lambda larger: not resized(larger)._fits(), size, 2 * size) - 1
        return resized(size), resized(size + 1)._obstacle()

    def with_fewest_ipus(self) -> Tuner:
        """The tuner for the fewest IPUs that hold the model, or else for the most that there can be."""
        width = self._pinned or 1
        spread = functools.cache(lambda stages: self._with({"ipus": stages * width}))
        stages = 1
        while stages < _MOST_IPUS and not spread(stages)._fits() and not spread(stages)._is_refused():
            stages *= 2
        return spread(_first(lambda fewer: spread(fewer)._fits(), stages // 2, stages))

    def _with(self, changes: Mapping[str, object]) -> Tuner:
        return Tuner(self._model, self.options.updated(changes), self._io_tiles, self._strategies, self._pinned)

    def _fits(self) -> bool:
        return any(search.start(self._cuts)[0] == _RAN for search in self._searches.values())

    def _is_refused(self) -> bool:
        return len(self._errors) == len(self._outcomes)

    def _obstacle(self) -> str:
        return next(iter(self._outcomes.values())).status.partition(": ")[2]

    def _measure(self, width: int, choice: Choice) -> Trial:
        choice = dataclasses.replace(choice, tensor_parallel=width)
        timed = self.options.updated({"backend": "emu", "timing_only": True, "profile": None})
        try:
            session = _session.Session(self._model, applied(timed, choice))
            outcome = self._outcomes[choice] = measure_run(session)
        except _core.Error as error:
            self._outcomes[choice], self._errors[choice] = Outcome.of_error(error), error
            return Trial((_REFUSED, 0))
        cuts, limit = tuple(session._native.cuts()), session._native.cut_limit()
        if outcome.status != OK:
            return Trial((_TOO_LARGE, number(outcome.figures.get("max_tile_bytes", 0))), cuts, limit)
        return Trial((_RAN, session.cycles), cuts, limit, session.figures()["work_by_ipu"][: session.options.ipus])


def _first(holds: Callable[[int], bool], below: int, last: int) -> int:
    """By bisection: the first number after `below` for which a condition holds, taking it to hold for `last`."""
    return bisect.bisect_left(range(last), True, lo=below + 1, key=holds)


def applied(options: RunOptions, choice: Choice) -> RunOptions:
    return options.updated({**dataclasses.asdict(choice), "ipus": options.ipus // choice.tensor_parallel})


def shortened(options: RunOptions) -> RunOptions:
    """The same program with loops just long enough to fill, run and drain. Given inputs fix the loops' lengths."""
    if options.inputs or options.input:
        return options
    enough = 2 * options.ipus + 2
    return options.updated({name: min(getattr(options, name), enough) for name in ("batches", "inner_batches")})
