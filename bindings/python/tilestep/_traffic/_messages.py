"""Who sends what to whom: the built-in patterns, and users' own lists."""

from __future__ import annotations

import csv
import dataclasses
import io
import math
import numbers
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tilestep._core import Error
from tilestep._files import decoded
from tilestep._names import check_name

MOST_MESSAGES = 2**24
MOST_BYTES = 2**30
_COLUMNS = ("from", "to", "bytes")

Integers = NDArray[np.int64]


@dataclasses.dataclass(frozen=True)
class Messages:
    senders: Integers
    listeners: Integers  #: Of each message in turn.
    listener_counts: Integers
    weights: Integers  #: A message's bytes at a size of 1.
    has_bytes: bool = False


def _between(senders: ArrayLike, listeners: ArrayLike) -> Messages:
    """One message for each pair of two different tiles."""
    pairs = np.array(np.broadcast_arrays(senders, listeners), np.int64).reshape(2, -1)
    apart = np.ascontiguousarray(pairs[:, pairs[0] != pairs[1]])
    ones = np.ones_like(apart[0])
    return Messages(apart[0], apart[1], ones, ones)


def _all_to_all(tiles: int) -> Messages:
    if tiles * (tiles - 1) > MOST_MESSAGES:
        raise Error(f"all-to-all on {tiles:,} tiles has more than the {MOST_MESSAGES:,} messages that can be timed")
    return _between(np.arange(tiles)[:, None], np.arange(tiles))


def _square(tiles: int) -> Integers:
    side = math.isqrt(tiles)
    return np.arange(side * side).reshape(side, side)


def _halo(tiles: int) -> Messages:
    grid = _square(tiles)
    earlier, later = (np.concatenate([grid[part].ravel(), grid.T[part].ravel()]) for part in (np.s_[:-1], np.s_[1:]))
    return _between([earlier, later], [later, earlier])


def _multicast(tiles: int) -> Messages:
    return Messages(np.array([0]), np.arange(tiles), np.array([tiles]), np.array([1]))


PATTERNS: dict[str, Callable[[int], Messages]] = {
    "all-to-all": _all_to_all,
    "transpose": lambda tiles: _between(_square(tiles), _square(tiles).T),
    "halo": _halo,
    "gather": lambda tiles: _between(np.arange(tiles), 0),
    "multicast": _multicast,
}


def _whole(what: str, value: object, least: int, most: int) -> int:
    try:
        number = float(value) if isinstance(value, str | numbers.Real) else math.nan
    except ValueError:
        number = math.nan
    if not (least <= number <= most and number.is_integer()):
        raise Error(f"{what} must be a whole number from {least} to {most:,}, not {value!r}")
    return int(number)


def listed(rows: Iterable[tuple[str, Any]], tiles: int) -> Messages:
    """Each row is a place to name in errors, and (from, to) or (from, to, bytes). `to` is a tile or several."""
    senders, counts, weights, lengths = [], [], [], set()
    listeners: list[int] = []
    for place, row in rows:
        try:
            if isinstance(row, str) or not isinstance(row, Sequence | np.ndarray) or len(row) not in (2, 3):
                raise Error(f"a message is (from, to) or (from, to, bytes), not {row!r}")
            lengths.add(len(row))
            if len(lengths) > 1:
                raise Error("either every message has its bytes, or none has")
            hearers = row[1].split() if isinstance(row[1], str) else row[1] if np.iterable(row[1]) else [row[1]]
            heard = {_whole("'to', a tile of the --ipus IPUs,", tile, 0, tiles - 1) for tile in hearers}
            if not heard:
                raise Error("'to' names no tile")
            senders.append(_whole("'from', a tile of the --ipus IPUs,", row[0], 0, tiles - 1))
            weights.append(_whole("'bytes'", row[2], 1, MOST_BYTES) if len(row) == 3 else 1)
        except Error as error:
            raise Error(f"{place}: {error}") from None
        listeners += heard
        counts.append(len(heard))
        if len(listeners) > MOST_MESSAGES:
            raise Error(f"{place}: at most {MOST_MESSAGES:,} messages can be timed")
    columns = np.array([senders, counts, weights], np.int64)
    return Messages(columns[0], np.array(listeners, np.int64), columns[1], columns[2], has_bytes=lengths == {3})


def read_messages(path: Path, tiles: int) -> Messages:
    """A CSV file whose first line names the columns from, to and, if it likes, bytes."""
    try:
        reader = csv.reader(io.StringIO(decoded(path.read_bytes()), newline=""))
        rows = [(f"{path}:{reader.line_num}", row) for row in reader if "".join(row).strip()]
    except (UnicodeDecodeError, csv.Error) as error:
        raise Error(f"{path} is not a CSV file in UTF-8 or UTF-16: {error}") from None
    header = [name.strip().lower() for name in rows[0][1]] if rows else []
    if not {"from", "to"} <= set(header) or len(set(header)) < len(header):
        raise Error(
            f"{path} must start with the line from,to,bytes or from,to, with commas; it has {','.join(header)!r}"
        )
    for name in header:
        check_name(f"column of {path}", name, _COLUMNS)
    for place, row in rows:
        if len(row) != len(header):
            raise Error(f"{place}: has {len(row)} cells, but there are {len(header)} columns")
    order = [header.index(name) for name in _COLUMNS if name in header]
    return listed(((place, [row[i] for i in order]) for place, row in rows[1:]), tiles)
