"""The state that new ops take: their graph, place, name scope and order."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import popxl._graph as _ir
from popart._enums import TileSet
from popxl._arguments import as_int

if TYPE_CHECKING:
    from popxl.graph import Graph
    from popxl.ir import Ir

__all__ = [
    "debug_context_frame_offset",
    "gcg",
    "get_current_context",
    "get_current_graph",
    "get_ir",
    "get_main_graph",
    "gir",
    "gmg",
    "in_sequence",
    "io_tiles",
    "ipu",
    "name_scope",
    "op_debug_context",
]

_LIBRARY = (os.path.dirname(__file__) + os.sep, contextlib.__file__)


@dataclass
class _Sequence:
    """How far `in_sequence` has come in one graph."""

    last: _ir.Op | None = None
    unordered: list[_ir.Op] = field(default_factory=list)
    """The ops made since `last` under `in_sequence(False)`."""

    def add(self, op: _ir.Op, ordered: bool) -> None:
        for before in (self.last, *(self.unordered if ordered else ())):
            while before and before.replacement:
                before = before.replacement
            if before and before is not op and before.id in op.graph.ops:
                op.graph.constraints.insert(before, op)
        if ordered:
            self.last, self.unordered = op, []
        else:
            self.unordered.append(op)


class _Context:
    def __init__(self) -> None:
        self._graphs: list[Graph] = []
        self.ipu_id: int | None = 0
        self.io_tile_set = False
        self._scopes: tuple[str, ...] = ()
        self._execution_context = _ir.ExecutionContext.Normal
        self._in_sequence: bool | None = None
        self._sequences: dict[_ir.Graph, _Sequence] = {}
        self._skipped_frames = 0
        self._fixed_line: tuple[str, int] | None = None

    @property
    def graph(self) -> Graph:
        if not self._graphs:
            raise RuntimeError(
                "Trying to access a graph, but no graph has been selected. Make ops and tensors inside "
                "`with ir.main_graph:`."
            )
        return self._graphs[-1]

    def _scoped(self, name: str) -> str:
        return "/".join((*self._scopes, name))

    def _source_line(self) -> tuple[str, int]:
        """The line of the user's program that new ops are attributed to."""
        frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
        callers = (frame for frame in frames if not frame.f_code.co_filename.startswith(_LIBRARY))
        *_, frame = itertools.islice(callers, self._skipped_frames + 1)
        return self._fixed_line or (frame.f_code.co_filename, frame.f_lineno)

    def _get_op_settings(self, name: str = "") -> _ir.Settings:
        file, line = self._source_line()
        is_main = self.graph is self.graph.main_graph
        return _ir.Settings(
            place=_ir.Place(self.ipu_id or 0, TileSet.IO if self.io_tile_set else TileSet.Compute),
            names_ipu=self.ipu_id is not None,
            execution_context=self._execution_context if is_main else _ir.ExecutionContext.Normal,
            scope="/".join(self._scopes),
            file=file,
            line=line,
        )

    def _add_in_sequence_topocons(self, op: _ir.Op) -> None:
        if self._in_sequence is not None:
            self._sequences.setdefault(op.graph, _Sequence()).add(op, self._in_sequence)

    def _op_created(self, op: _ir.Op) -> None:
        self._add_in_sequence_topocons(op)
        for hook in list(op.graph.facade._hooks.values()):
            hook(op)


_context = _Context()


def get_current_context() -> _Context:
    return _context


def get_current_graph() -> Graph:
    return _context.graph


def get_main_graph() -> Graph:
    return _context.graph.main_graph


def get_ir() -> Ir:
    return _context.graph.ir


gcg = get_current_graph
gmg = get_main_graph
gir = get_ir


@contextmanager
def _setting(name: str, value: Any) -> Iterator[None]:
    previous = getattr(_context, name)
    setattr(_context, name, value)
    try:
        yield
    finally:
        setattr(_context, name, previous)


def _ipu_index(ipu: int) -> int:
    if (ipu := as_int("ipu", ipu)) < 0:
        raise ValueError(f"An IPU index cannot be negative, but is {ipu}")
    return ipu


@contextmanager
def ipu(ipu: int | None) -> Iterator[int | None]:
    """Puts ops on an IPU of the replica. None leaves them unplaced."""
    with _setting("ipu_id", None if ipu is None else _ipu_index(ipu)):
        yield ipu


@contextmanager
def io_tiles() -> Iterator[None]:
    """Puts ops on the IO tiles, whose number is the session option `numIOTiles`."""
    with _setting("io_tile_set", True):
        yield


@contextmanager
def name_scope(name: str) -> Iterator[None]:
    """Prefixes the names of tensors and ops."""
    with _setting("_scopes", (*_context._scopes, name)):
        yield


@contextmanager
def in_sequence(mode: bool | Literal["pass"] = True) -> Iterator[bool | str]:
    """Runs ops in the order of their making.

    Inside it, `False` frees ops from each other but not from those around them, and "pass" breaks the chain.
    """
    if mode not in (True, False, "pass"):
        raise ValueError(f"The mode of in_sequence must be True, False or 'pass', but is {mode!r}")
    if mode == "pass":
        _context._sequences.clear()
    try:
        with _setting("_in_sequence", None if mode == "pass" else bool(mode)):
            yield mode
    finally:
        if _context._in_sequence is None:
            _context._sequences.clear()


@contextmanager
def debug_context_frame_offset(i: int) -> Iterator[None]:
    """Attributes ops to the line that is `i` calls further up the stack."""
    with _setting("_skipped_frames", max(0, _context._skipped_frames + as_int("i", i))):
        yield


def op_debug_context(name: str | Callable[..., Any]) -> Callable[..., Any]:
    """Decorates a function so that its ops are attributed to the line that calls it. A name may be given first."""
    if isinstance(name, str):
        return op_debug_context

    @functools.wraps(name)
    def attributed(*args: Any, **kwargs: Any) -> Any:
        with _setting("_fixed_line", _context._source_line()):
            return name(*args, **kwargs)

    return attributed


@contextmanager
def _execution_context(phase: _ir.ExecutionContext) -> Iterator[None]:
    """Puts ops of the main graph in the load or the save phase. They take no part in `in_sequence`."""
    with _setting("_execution_context", phase), _setting("_in_sequence", None):
        yield
