import numpy as np
import pytest

import tilestep
from deployment.support import CACHE, f32, model, noise, run, runtime

WINDOW = """(float[1] x, float[3] past) => (float[1] y, float[4] present)
    { present = Concat<axis = 0>(past, x) y = ReduceSum(present) }"""
RECURRENT = """(float[2,8] x, float[2,8] h) => (float[2,8] y, float[2,8] next)
    { a = MatMul(x, u) b = MatMul(h, v) c = Add(a, b) next = Tanh(c) y = MatMul(next, u) }"""
MERGED = """(float[1] x, float[2] past, bool[1] cached) => (float[N] y) { y = If(cached) <
    then_branch = a() => (float[3] p) { p = Concat<axis = 0>(past, x) },
    else_branch = b() => (float[1] q) { q = Neg(x) }> }"""


def test_the_last_entries_are_kept_from_batch_to_batch_and_from_run_to_run(backend):
    session = tilestep.Session(model(WINDOW), backend=backend, tiles=4, batches=2, carry={"present": "past"})
    first = session.run({"x": f32([[10], [20]]), "past": f32([1, 2, 3])})
    assert (first["y"].ravel().tolist(), first["present"].tolist()) == ([16, 35], [3, 10, 20])
    assert session.run({"x": f32([[30], [40]])})["y"].ravel().tolist() == [63, 100]
    assert session.run({"x": f32([[1], [1]]), "past": f32([0, 0, 0])})["y"].ravel().tolist() == [1, 2]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"ipus": 2, "cuts": [2]},
        {"ipus": 3, "cuts": [1, 4], "pipeline": True},
        {"io_tiles": 2, "strategy": "overlap-loops"},
        {"tensor_parallel": 2},
    ],
    ids=str,
)
def test_each_replica_has_a_state_of_its_own(options):
    u, v, x, h = noise(8, 8), noise(8, 8, seed=1), noise(2, 3, 2, 2, 8), noise(2, 2, 8)
    options = options | {"batches": 2, "inner_batches": 3, "replicas": 2, "carry": {"next": "h"}}
    outputs = run(model(RECURRENT, u=u, v=v), {"x": x, "h": h}, backend="check", **options)
    assert tilestep.check(model(RECURRENT, u=u, v=v), {"x": x, "h": h}, tiles=8, **options)
    for step, y in zip(x.reshape(6, 2, 2, 8), outputs["y"].reshape(6, 2, 2, 8), strict=True):
        h = np.tanh(step @ u + h @ v)
        np.testing.assert_allclose(y, h @ u, atol=1e-3)
    np.testing.assert_allclose(outputs["next"], h, atol=1e-3)


@pytest.mark.parametrize("options", [{}, {"tensor_parallel": 2}, {"stream_weights": True, "io_tiles": 2}], ids=str)
def test_a_decoder_gives_what_one_pass_over_all_the_tokens_does(decoder, options):
    tokens = np.array([5, 200, 17, 3, 99])
    caches = [value.name for value in decoder.graph.input[2:]]
    whole = {"input_ids": tokens[None], "position_ids": np.arange(5)[None]}
    expected = runtime(decoder, whole | dict.fromkeys(caches, np.zeros((1, 4, 0, 16), f32)))
    steps = {name: array.reshape(5, 1, 1) for name, array in whole.items()}
    outputs = run(decoder, steps | dict.fromkeys(caches, noise(1, 4, 7, 16)), batches=5, carry=CACHE, **options)
    np.testing.assert_allclose(outputs["logits"][-1], expected["logits"], atol=1e-4)
    np.testing.assert_allclose(outputs["present.1.key"][:, :, 2:], expected["present.1.key"], atol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"carry": {"nxt": "h"}}, "matches no output; did you mean 'next'"),
        ({"carry": {"n*": "h"}}, r"same number of \*"),
        ({"carry": {"n*t": "*"}}, "would go to 'ex', which is no input"),
        ({"carry": {"next": "h", "y": "h"}}, "with another too"),
        ({"carry": {"y": "h"}, "ipus": 2, "cuts": [3], "pipeline": True, "batches": 4}, "a pipeline cannot carry"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(tilestep.Error, match=message):
        run(model(RECURRENT, u=noise(8, 8), v=noise(8, 8)), **options)


def test_a_shorter_output_and_a_missing_first_value_are_refused():
    with pytest.raises(tilestep.Error, match=r"'y' is float32\[1\], and the input 'past' is float32\[3\]"):
        run(model(WINDOW), carry={"y": "past"})
    with pytest.raises(tilestep.Error, match="no data was given for the input 'past'"):
        run(model(WINDOW), {"x": f32([1])}, carry={"present": "past"})


def test_a_session_follows_a_flag_that_changes():
    session = tilestep.Session(model(MERGED), tiles=4)
    for flag, y in ((True, [1, 2, 3]), (False, [-3]), (True, [1, 2, 3])):
        assert session.run({"x": f32([3]), "past": f32([1, 2]), "cached": [flag]})["y"].tolist() == y


def test_only_a_flag_that_is_the_same_in_every_batch_is_specialised():
    text = """(float[64] x, int64 rate) => (float[64] y) { high = Equal(rate, top) y = If(high) <
        then_branch = a() => (float[64] p) { p = Mul(x, w) }, else_branch = b() => (float[64] q) { q = Neg(x) }> }"""
    proto, x = model(text, top=16000, w=noise(64)), noise(2, 64)
    session = tilestep.Session(proto, tiles=4, batches=2)
    np.testing.assert_array_equal(session.run({"x": x, "rate": [16000, 8000]})["y"], [x[0] * noise(64), -x[1]])
    alike = tilestep.Session(proto, tiles=4, batches=2)
    np.testing.assert_array_equal(alike.run({"x": x, "rate": [8000, 8000]})["y"], -x)
    assert alike.cycles < session.cycles
