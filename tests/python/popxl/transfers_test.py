"""Remote buffers, and merged transfers."""

import contextlib
from functools import partial

import numpy as np
import pytest

import popart
import popxl
from popxl import ops, transforms
from popxl_support import assert_matches, op_types, run, store

both_backends = pytest.mark.usefixtures("backend")


@both_backends
class TestRemoteBuffers:
    def test_offsets_can_be_computed_and_contents_last_from_run_to_run(self, ir):
        buffer, slot = popxl.remote_buffer((2,), popxl.int32, 3), popxl.variable(0)
        stream = popxl.h2d_stream((2,), popxl.int32)
        with popxl.in_sequence():
            ops.remote_store(buffer, slot, ops.host_load(stream))
            ops.increment_mod_(slot, 1, 3)
            rows = ops.init((2, 2), popxl.int32)
            for row in range(2):
                ops.remote_load_(buffer, row, ops.slice_(rows, row, row + 1).flatten_())
            result = store(rows)
        with popxl.Session(ir) as session:
            last = [session.run({stream: [run, -run]})[result] for run in range(4)][-1]
        assert last.tolist() == [[3, -3], [1, -1]]

    @pytest.mark.parametrize("offset", [-1, 3, 2**32])
    @pytest.mark.parametrize("is_computed", [False, True])
    @pytest.mark.parametrize("is_store", [False, True])
    def test_an_offset_out_of_range_is_an_error(self, offset, is_computed, is_store):
        def build(given):
            buffer, entry = popxl.remote_buffer((), popxl.int64, 3), given if is_computed else offset
            if is_store:
                ops.remote_store(buffer, entry, given)
            return ops.remote_load(buffer, 0 if is_store else entry)

        with pytest.raises(popart.popart_exception, match=f"{offset}"):
            run(build, np.int64(offset))

    def test_a_remote_variable_must_be_in_an_entry_of_its_buffer(self, ir):
        popxl.remote_variable(1, popxl.remote_buffer((), popxl.int32, 3), 3, name="w")
        store(popxl.constant(1))
        with pytest.raises(popart.popart_exception, match=r"'w'.* offset 3 is out of range .* 'remote_buffer_1'"):
            popxl.Session(ir)

    def test_a_remote_variable_is_only_a_handle(self):
        with pytest.raises(popart.popart_exception, match="Compute on what remote_load returns"):
            run(lambda: popxl.remote_variable(1, popxl.remote_buffer((), popxl.int32)) + 1)

    def test_merged_transfers_keep_their_values_and_their_order(self):
        def build(x):
            buffer = popxl.remote_buffer((), popxl.int32, 2)
            before = len(op_types(popxl.gcg()))
            with transforms.merge_exchange():
                ops.remote_store(buffer, 0, x)
                first = ops.remote_load(buffer, 0)
                ops.remote_store(buffer, 1, first * 2)
                second = ops.remote_load(buffer, 1)
                ops.remote_load_(buffer, 0, first)
            types = ["Init", "MultiExchange", "Mul", "Init", "MultiExchange"]
            assert op_types(popxl.gcg())[before:] == types
            return first, second

        assert_matches(run(build, np.int32(4)), [4, 8])

    def test_io_tile_exchange_leaves_one_op_on_the_io_tiles(self):
        def build(x):
            buffers = [popxl.remote_buffer((), popxl.int32) for _ in range(2)]
            for scale, buffer in enumerate(buffers, start=1):
                ops.remote_store(buffer, 0, x * scale)
            with transforms.io_tile_exchange():
                loaded = [ops.remote_load(buffer, 0) for buffer in buffers]
            assert op_types(popxl.gcg())[-3:] == ["Init", "Init", "MultiExchange"]
            assert [t.tile_set for t in loaded] == ["io", "io"]
            return [ops.io_tile_copy(t) for t in loaded]

        assert_matches(run(build, np.int32(4), io_tiles=32), [4, 8])


def test_io_tile_exchange_refuses_what_cannot_overlap(ir):
    stream = popxl.h2d_stream((), popxl.int32)
    with pytest.raises(RuntimeError, match=r"^More than one Op remained after"), transforms.io_tile_exchange():
        store(ops.host_load(stream))


def test_independent_compute_does_not_keep_transfers_apart(ir):
    stream = popxl.h2d_stream((), popxl.int32)
    with transforms.merge_exchange():
        x = ops.host_load(stream) + 1
        store(popxl.variable(1) * 2)
    store(x)
    assert op_types(ir.main_graph) == ["Init", "Mul", "MultiExchange", "Add", "HostStore"]


def random_transfers(seed, merging):
    """Loads, stores, copies and writes in a random order, some of them free of each other."""
    random = np.random.default_rng(seed)
    buffer = popxl.remote_buffer((), popxl.int32, 2)
    tensors = [popxl.variable(value) for value in (1, 20, 300)]
    steps = [
        lambda t, entry: tensors.append(ops.remote_load(buffer, entry)),
        lambda t, entry: tensors.append(ops.remote_load_(buffer, entry, t.detach_())),
        lambda t, entry: ops.remote_store(buffer, entry, t),
        lambda t, entry: ops.remote_store(buffer, entry, t + 1),
        lambda t, entry: tensors.append(t * 2),
        lambda t, entry: ops.add_(t, tensors[entry]),
    ]
    with merging():
        for _ in range(8):
            with popxl.in_sequence(random.random() < 0.5):
                for _ in range(2):
                    random.choice(steps)(tensors[random.integers(len(tensors))], int(random.integers(2)))
    popxl.gir()._pb_ir.getSessionOptions().enableInplaceAmbiguityChecking = False
    return [*tensors, ops.remote_load(buffer, 0), ops.remote_load(buffer, 1)]


@both_backends
@pytest.mark.parametrize("seed", range(20))
def test_merging_changes_no_value(seed):
    merged, plain = (
        run(partial(random_transfers, seed, way)) for way in (transforms.merge_exchange, contextlib.nullcontext)
    )
    assert merged == plain
