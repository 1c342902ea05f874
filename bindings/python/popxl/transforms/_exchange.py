from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile

import popxl._graph as _ir
from popxl._graph.merge_exchange import merge_exchanges
from popxl.context import get_current_graph, in_sequence, io_tiles


@contextmanager
def _new_ops() -> Iterator[list[_ir.Op]]:
    """A list that is filled, on exit, with the ops that the block has added to the current graph."""
    graph = get_current_graph()._pb_graph
    last = next(reversed(graph.ops), -1)
    ops: list[_ir.Op] = []
    yield ops
    ops += sorted(takewhile(lambda op: op.id > last, reversed(graph.ops.values())), key=lambda op: op.position)


@contextmanager
def merge_exchange() -> Iterator[None]:
    """Fuses the host and remote transfers made inside, where no value changes, to share one synchronisation."""
    with _new_ops() as ops:
        yield
    merge_exchanges(get_current_graph()._pb_graph, ops)


@contextmanager
def io_tile_exchange(verify_overlap: bool = True) -> Iterator[None]:
    """Makes the transfers inside one exchange on the IO tiles, which overlaps the compute that follows it."""
    with _new_ops() as ops, io_tiles(), in_sequence(False), merge_exchange():
        yield
    remaining = [op for op in ops if op.opType() != "Init"]
    if verify_overlap and len(remaining) > 1:
        raise RuntimeError(
            f"More than one Op remained after `io_tile_exchange`, so IO and compute would not overlap: {remaining}. "
            "Make only independent transfers inside it."
        )
