"""Measures a model's choices for the search."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from tilestep import _core, _session
from tilestep._options import RunOptions
from tilestep.studies._model_study import measure_run
from tilestep.studies._search import Choice, Search, Trial
from tilestep.studies._study import OK, Outcome
from tilestep.studies._table import number


@dataclasses.dataclass(frozen=True)
class Tuning:
    best: Choice
    #: Every choice that was measured, in order.
    outcomes: dict[Choice, Outcome]


def tune(
    model: _core.OnnxModel,
    options: RunOptions,
    io_tiles: Sequence[int],
    strategies: Sequence[str],
) -> Tuning:
    """Searches in timing-only mode. It raises if nothing runs."""
    outcomes: dict[Choice, Outcome] = {}
    errors: dict[Choice, _core.Error] = {}
    timed = options.updated({"backend": "emu", "timing_only": True, "profile": None})

    def measure(choice: Choice) -> Trial:
        try:
            session = _session.Session(model, applied(timed, choice))
            outcome = outcomes[choice] = measure_run(session)
        except _core.Error as error:
            outcomes[choice], errors[choice] = Outcome.of_error(error), error
            return Trial((2, 0))
        cuts, limit = tuple(session._native.cuts()), session._native.cut_limit()
        if outcome.status != OK:
            return Trial((1, number(outcome.figures.get("max_tile_bytes", 0))), cuts, limit)
        return Trial((0, session.cycles), cuts, limit, session.figures()["work_by_ipu"])

    best = Search(measure, io_tiles, strategies).run(tuple(options.cuts))
    if best in errors:
        raise errors[best]
    if outcomes[best].status != OK:
        reason = outcomes[best].status.partition(": ")[2]
        raise _core.OutOfMemory(f"none of the {len(outcomes)} choices that were tried fits. The nearest: {reason}")
    return Tuning(best, outcomes)


def applied(options: RunOptions, choice: Choice) -> RunOptions:
    return options.updated(dataclasses.asdict(choice))


def shortened(options: RunOptions) -> RunOptions:
    """The same program with loops just long enough to fill, run and drain. Given inputs fix the loops' lengths."""
    if options.inputs or options.input:
        return options
    enough = 2 * options.ipus + 2
    return options.updated({name: min(getattr(options, name), enough) for name in ("batches", "inner_batches")})
