"""Float16 and small integers near the ends of their ranges: collectives, updates, Graphcore's ops and gradients."""

import numpy as np
import pytest

import popxl
from popxl import ops
from popxl.ops import collectives, var_updates
from popxl.transforms import autodiff
from popxl_support import run

pytestmark = pytest.mark.usefixtures("backend")
TINY = 2.0**-24


def halves(*values):
    return np.array(values, np.float16)


def assert_rounded(found, expected, roundings=1):
    np.testing.assert_allclose(found.astype(np.float64), expected, rtol=roundings * 2**-10, atol=TINY / 2)


@pytest.mark.parametrize("replicas", [2, 3, 8])
@pytest.mark.parametrize("collective", [collectives.replicated_all_reduce, collectives.replicated_reduce_scatter])
def test_a_mean_over_replicas(collective, replicas):
    x = np.random.default_rng(0).uniform(0.6, 0.9, (replicas, 1, 1)) * np.resize([65504, -65504, 1], (replicas, 3))
    x = np.concatenate([x, np.full((replicas, replicas, 1), TINY)], 2).astype(np.float16)
    found = run(lambda t: collective(t, "mean"), x, replicas=replicas)
    for whole in found.reshape(-1, replicas, 4):
        assert_rounded(whole, x.astype(np.float64).mean(0), replicas / 2)


@pytest.mark.parametrize(
    ("op", "terms", "expected"),
    [
        ("mean", np.int8([127, 125, 127, 125]), 126),
        ("mean", np.float32([3e38] * 4), np.float32(3e38)),
        ("mul", halves(512, 512, 2**-9, 2**-8), 2),
        ("square_add", halves(*[2**-13] * 4), TINY),
    ],
)
def test_other_collectives(op, terms, expected):
    x = terms[:, None].repeat(4, 1)
    assert (run(lambda t: collectives.replicated_all_reduce(t, op), x, replicas=4) == expected).all()


UPDATES = {
    "mean": (lambda t, x: var_updates.accumulate_mean_(t, x, 1000), halves(60000), halves(60000), 60000),
    "square": (lambda t, x: var_updates.accumulate_square_(t, x, 2**-20), halves(1), halves(2048), 5),
    "many rows": (
        lambda t, x: var_updates.sparse_accumulate_(t, x, popxl.constant(np.zeros(5000, np.int32))),
        halves(0),
        np.ones(5000, np.float16),
        5000,
    ),
    "many scaled rows": (
        lambda t, x: var_updates.sparse_accumulate_(t, x, popxl.constant(np.zeros(4096, np.int32)), f=2**-30),
        halves(0),
        np.ones(4096, np.float16),
        2**-18,
    ),
    "scaled_add": (lambda t, x: ops.scaled_add(t, x, 2**20, -(2**20)), halves(1 + 2**-10), halves(1), 1024),
    "a counter": (lambda t, _: ops.increment_mod(t, 200, 256), np.uint8([100]), np.uint8([0]), 44),
    "a float16 counter": (lambda t, _: ops.increment_mod(t, 1, 2049), halves(2048), halves(0), 0),
}


@pytest.mark.parametrize("name", UPDATES)
def test_updates(name):
    update, t, x, expected = UPDATES[name]
    assert run(update, t, x) == expected


def many_uses(x):
    total = x
    for _ in range(2099):
        total = total + x
    return total


# A function, its operand, the gradient of its result, and that of the operand.
GRADIENTS = {
    "divisor": (lambda x: popxl.constant(halves(2**-20)) / x, halves(2**-10), halves(1024), -1024),
    "power": (lambda x: x ** popxl.constant(halves(-1)), halves(2**-10), halves(2**-10), -1024),
    "ties": (ops.max, np.zeros(70000, np.float16), np.float16(35000), 35008 / 70000),
    "gather": (
        lambda x: ops.gather(x, popxl.constant(np.zeros(5000, np.int32))),
        halves(0),
        np.ones(5000, np.float16),
        5000,
    ),
    "many uses": (many_uses, halves(0), halves(1), 2100),
    "gelu": (ops.gelu, np.float32([1e30, -1e30]), np.float32([1, 1]), [1, 0]),
}


@pytest.mark.parametrize("name", GRADIENTS)
def test_gradients(name):
    function, x, seed, expected = GRADIENTS[name]

    def gradient(t, given):
        graph = t.ir.create_graph(function, t)
        info = autodiff(graph)
        return ops.call(info.graph, given, inputs_dict=info.inputs_dict(ops.call_with_info(graph, t)))[0]

    assert_rounded(run(gradient, x, seed), expected)
