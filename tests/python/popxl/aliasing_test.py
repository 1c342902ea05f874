"""In-place ops, views, by-reference inputs and their order."""

import contextlib

import numpy as np
import pytest

import popart
import popxl
from popxl import ops
from popxl_support import assert_matches, run, store


class Mirror:
    """Tensors, each with a NumPy model: the addresses of its elements in one flat memory."""

    def __init__(self, random):
        self.random = random
        self.memory = np.zeros(0, np.int32)
        self.pairs = []

    def own(self, tensor, values):
        self.pairs.append((tensor, len(self.memory) + np.arange(values.size).reshape(values.shape)))
        self.memory = np.append(self.memory, values.astype(np.int32))

    def pick(self):
        """Favours the variables, which come first."""
        return self.pairs[self.random.integers(self.random.choice([2, len(self.pairs)], p=[0.3, 0.7]))]

    def reshape(self, t, at):
        rows = self.random.choice([n for n in range(1, at.size + 1) if at.size % n == 0])
        self.pairs.append((t.reshape_((rows, -1)), at.reshape(rows, -1)))

    def transpose(self, t, at):
        self.pairs.append((t.T_, at.T))

    def detach(self, t, at):
        self.pairs.append((t.detach_(), at))

    def slice(self, t, at):
        axis = int(self.random.integers(2))
        low, high = sorted(map(int, self.random.choice(at.shape[axis] + 1, 2, replace=False)))
        bounds = (low, high, 1) if self.random.random() < 0.5 else (high - 1, low - 1 if low else None, -1)
        self.pairs.append((ops.slice_(t, *bounds, axis), at[(slice(None),) * axis + (slice(*bounds),)]))

    def concat(self, t, at):
        other, other_at = self.pick()
        if not np.isin(at, other_at).any():
            parts = [t.reshape_((1, -1)), other.reshape_((1, -1))]
            self.pairs.append((ops.concat_(parts, 1), np.append(at, other_at)[None]))

    def copy(self, t, at):
        self.own(t.reshape(t.shape), self.memory[at])

    def add(self, t, at):
        self.pairs.append((ops.add_(t, popxl.constant(at % 7, t.dtype)), at))
        self.memory[at] += at % 7

    def add_another(self, t, at):
        other, other_at = self.pick()
        t += ops.max(other)
        self.memory[at] += self.memory[other_at].max()

    def call(self, t, at):
        def change(by_value: popxl.Tensor, by_ref: popxl.TensorByRef):
            by_value += 100
            ops.increment_mod_(ops.slice_(by_ref, 0, 1), 3, 11)
            return by_value

        other, other_at = self.pick()
        (result,) = ops.call(t.ir.create_graph(change, other, t), other, t)
        self.own(result, self.memory[other_at] + 100)
        self.memory[at[0]] = (self.memory[at[0]] + 3) % 11

    def loop(self, t, at):
        def body(carried, state: popxl.TensorByRef, scratch):
            scratch += 1
            state += ops.min(scratch)
            return carried + state

        trips = int(self.random.integers(4))
        (result,) = ops.repeat(t.ir.create_graph(body, t, t, t), trips, t, t, t)
        carried, step = self.memory[at], self.memory[at].min() + 1
        for _ in range(trips):
            self.memory[at] += step
            carried = carried + self.memory[at]
        self.own(result, carried)

    STEPS = (reshape, transpose, detach, slice, slice, concat, copy, add, add, add_another, call, loop)


@pytest.mark.usefixtures("backend")
@pytest.mark.parametrize("seed", range(40))
def test_random_views_writes_calls_and_loops_match_numpy(seed):
    random = np.random.default_rng(seed)
    mirror, ir = Mirror(random), popxl.Ir()
    with ir.main_graph, popxl.in_sequence():
        for shape in ((3, 4), (2, 3)):
            values = random.integers(10, size=shape)
            mirror.own(popxl.variable(values), values)
        mirror.own(ops.init((2, 2), popxl.int32), np.zeros((2, 2)))
        for _ in range(16):
            random.choice(Mirror.STEPS)(mirror, *mirror.pick())
        streams = [store(t) for t, _ in mirror.pairs]
    with popxl.Session(ir, "ipu_model") as session:
        outputs = session.run()
    for stream, (_, at) in zip(streams, mirror.pairs, strict=True):
        np.testing.assert_array_equal(outputs[stream], mirror.memory[at])
    for variable, at in mirror.pairs[:2]:
        np.testing.assert_array_equal(session.get_tensor_data(variable), mirror.memory[at])


@pytest.mark.usefixtures("backend")
class TestStorage:
    def test_plain_ops_copy(self):
        def build(x):
            copies = [ops.identity(x), x.reshape(x.shape), x.T, x[:], ops.cast(x, x.dtype), ops.concat([x]), x.detach()]
            for copy in copies:
                copy += 1
            return x, *copies

        assert_matches(run(build, np.int32([1])), [[1]] + [[2]] * 7)

    def test_a_constant_never_changes(self):
        def build():
            c = popxl.constant([1, 2])
            return ops.add_(c, c), ops.add_(c.reshape_((2, 1)), popxl.constant(5)), c

        assert_matches(run(build), [[2, 4], [[6], [7]], [1, 2]])

    def test_zeros_that_are_written_are_not_mistaken_for_a_constant(self):
        def build(x):
            index = ops.init((), popxl.uint32)
            index += 2
            return ops.dynamic_slice(x, index, [0], [1], True), ops.gather(x, index)

        assert_matches(run(build, np.int32([5, 6, 7])), [[7], 7])

    def test_a_write_reaches_the_caller_only_if_every_level_is_by_reference(self):
        def inner(t: popxl.TensorByRef):
            t += 1

        def outer(by_ref: popxl.TensorByRef, by_value, several: list[popxl.TensorByRef]):
            for t in (by_ref, by_value, *several):
                ops.call(t.ir.create_graph(inner, t), t)

        def build(a, b, c, d):
            graph = a.ir.create_graph(outer, a, b, [c])
            ops.call(graph, a, b, [c])
            ops.call_with_info(graph, a, d, [c]).set_parent_input_modified(d)
            return a, b, c, d

        assert_matches(run(build, *np.zeros(4, np.int32)), [2, 0, 2, 1])

    def test_a_variable_that_is_lent_to_a_loop_is_seen_before_within_and_after_it(self):
        def inner(state: popxl.TensorByRef, old):
            ops.scaled_add_(state, old, a=2)
            return state

        def body(total, state: popxl.TensorByRef, old):
            state += 1
            (seen,) = ops.call(state.ir.create_graph(inner, state, old), state, old)
            return total + seen + state

        def build():
            variable = popxl.variable([1])
            view = variable.reshape_((1, 1))
            variable += 1
            before = view * 1
            (total,) = ops.repeat(variable.ir.create_graph(body, *[variable] * 3), 2, *[variable] * 3)
            variable += 100
            return before, total, view

        assert_matches(run(build), [[[2]], [2 + 2 * 8 + 2 * 20], [[120]]])

    def test_a_variable_that_is_passed_twice_by_reference_is_copied_in_and_out(self):
        def change(first: popxl.TensorByRef, second: popxl.TensorByRef):
            first += 1
            second += 10

        def build():
            variable = popxl.variable(0)
            ops.call(variable.ir.create_graph(change, variable, variable), variable, variable)
            return variable

        assert run(build) == 10

    def test_a_carried_reference_ends_as_the_last_trip_left_its_input(self):
        def body(t: popxl.TensorByRef):
            t += 1
            return t * 10

        assert_matches(run(lambda x: [*ops.repeat(x.ir.create_graph(body, x), 2, x), x], np.int32(0)), [110, 11])

    def test_a_loop_can_be_told_to_copy_an_input_back(self):
        def build(x):
            ops.repeat_with_info(
                x.ir.create_graph(lambda t: ops.add_(t, t) and None, x), 3, x
            ).set_parent_input_modified(x)
            return x

        assert run(build, np.int32(1)) == 8


def free():
    return popxl.in_sequence(False)


def write_then_read(x, outer=contextlib.nullcontext, each=contextlib.nullcontext):
    with outer():
        with each():
            x += 1
        with each():
            store(x)


def both_free(x):
    with popxl.in_sequence():
        write_then_read(x, free)


def broken_chain(x):
    with popxl.in_sequence():
        x += 1
        with popxl.in_sequence("pass"):
            pass
        store(x)


def free_between_sequenced(x):
    with popxl.in_sequence():
        x += 1
        with free():
            store(x)
            store(x)
        x += 1


def by_reference(x):
    def nothing(t: popxl.TensorByRef):
        pass

    ops.call(x.ir.create_graph(nothing, x), x)
    store(x)


def hidden_writer(x):
    step = popxl.variable(0.0)
    for _ in range(2):
        ops.var_updates.adamax_updater(x, x, time_step=step)


AMBIGUOUS = {
    "old handle": write_then_read,
    "separate blocks": lambda x: write_then_read(x, each=popxl.in_sequence),
    "both free": both_free,
    "broken chain": broken_chain,
    "unused reader": lambda x: (x * 2, ops.relu_(x)),
    "two writers": lambda x: (ops.relu_(x), ops.exp_(x)),
    "overlapping views": lambda x: (ops.relu_(ops.slice_(x, 0, 3)), store(ops.slice_(x.T_, 2, 4))),
    "a read before a disjoint write and an open one": lambda x: (
        store(ops.slice_(x, 0, 1)),
        ops.relu_(ops.slice_(x, 2, 4)),
        ops.relu_(ops.slice_(x, 0, 2)),
    ),
    "hidden writer": hidden_writer,
    "in a subgraph": lambda x: ops.call(x.ir.create_graph(write_then_read, x), x),
}
ORDERED = {
    "in sequence": lambda x: write_then_read(x, popxl.in_sequence),
    "the writer's result": lambda x: store(ops.relu_(x)),
    "a dependency": lambda x: ops.add_(x, x * 2),
    "free between sequenced": free_between_sequenced,
    "disjoint views": lambda x: (ops.relu_(ops.slice_(x, 0, 2)), store(ops.slice_(x.T_, 2, 4))),
    "chains on disjoint views": lambda x: [store(ops.exp_(ops.relu_(ops.slice_(x, i, i + 1)))) for i in range(4)],
    "a constant": lambda x: write_then_read(popxl.constant(1)),
}


@pytest.mark.parametrize("name", AMBIGUOUS)
def test_an_open_order_is_refused_unless_the_check_is_off(ir, name):
    AMBIGUOUS[name](popxl.variable([1.0, 2, 3, 4]))
    with pytest.raises(popart.popart_exception, match=r"^Inplacing ambiguity detected\..*aliasing_test\.py:\d+"):
        popxl.Session(ir)
    ir._pb_ir.getSessionOptions().enableInplaceAmbiguityChecking = False
    assert popxl.Session(ir).ir is ir


def test_an_open_order_against_a_call_that_writes_by_reference_only_warns(ir):
    by_reference(popxl.variable([1.0]))
    with pytest.warns(UserWarning, match="order of their making"):
        popxl.Session(ir)


@pytest.mark.parametrize("name", ORDERED)
def test_a_settled_order_is_accepted(ir, name):
    ORDERED[name](popxl.variable([1.0, 2, 3, 4]))
    assert popxl.Session(ir).ir is ir


@pytest.mark.usefixtures("backend")
def test_writes_along_a_long_chain_of_views_reach_all_of_them():
    def update(x):
        views = [x]
        for step in range(1500):
            last = views[-1]
            views.append(last.T_ if step % 2 else last.reshape_(last.shape[::-1]))
            views[-1 if step % 500 else step // 2] += 1
        return [views[0], views[3], views[-1]]

    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    expected = [x + 1500]
    for step in range(1500):
        expected.append(expected[-1].T if step % 2 else expected[-1].reshape(expected[-1].shape[::-1]))
    assert_matches(run(update, x), [expected[0], expected[3], expected[-1]], 0)
