import numpy as np
import pytest

import tilestep
from deployment.support import f32, feed_forward, figures, model, noise

SQUARED_ERROR = """(float[N,2] x) => (float[N] error)
    { p = MatMul(x, w) shifted = Add(p, b) d = Sub(shifted, one) error = Mul(d, d) }"""


def regression():
    return model(SQUARED_ERROR, w=f32([1, 2]), b=f32([0]), one=f32(1))


def test_sgd_follows_the_mean_over_rows_inner_batches_and_replicas(backend):
    x = noise(3, 2, 4, 2)
    session = tilestep.Session(
        regression(), backend=backend, tiles=4, train="error", learning_rate=0.25, inner_batches=3, replicas=2
    )
    np.testing.assert_allclose(session.run({"x": x})["error"], (x @ [1, 2] - 1) ** 2, atol=1e-5)
    rows = x.reshape(-1, 2)
    slopes = 2 * (rows @ [1, 2] - 1) / len(rows)
    weights = session.weights()
    assert weights.keys() == {"w", "b"}
    np.testing.assert_allclose(weights["w"], [1, 2] - 0.25 * slopes @ rows, rtol=1e-5)
    np.testing.assert_allclose(weights["b"], [-0.25 * slopes.sum()], rtol=1e-5)


def test_adam_keeps_its_weights_and_state_when_the_shapes_change(backend):
    """Both sessions see the same gradients, one of them from repeated rows."""
    sessions = [
        tilestep.Session(regression(), backend=backend, tiles=4, train="error", optimizer="adam", freeze="b")
        for _ in range(2)
    ]
    for session in sessions:
        session.run({"x": f32([[1, -1]])})
    np.testing.assert_allclose(sessions[0].weights()["w"], [1.001, 1.999], rtol=1e-6)
    for repeats, session in enumerate(sessions, 1):
        session.run({"x": f32([[3, 1]] * repeats)})
    assert sessions[0].weights().keys() == {"w"}
    np.testing.assert_allclose(sessions[1].weights()["w"], sessions[0].weights()["w"], rtol=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {"recompute": True},
        {"recompute": True, "ipus": 2, "pipeline": True},
        {"precision": "float16", "optimizer": "adam"},
        {"stream_weights": True, "io_tiles": 2, "optimizer": "lamb"},
    ],
    ids=str,
)
def test_a_training_step_is_checked_and_timed(options):
    options = options | {"train": "y", "inner_batches": 4, "batches": 2}
    assert tilestep.check(feed_forward(), tiles=8, **options)
    assert "backward" in {row["phase"] for row in figures(feed_forward(), **options)["top_operations"]}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"train": "eror"}, "did you mean 'error'"),
        ({"optimizer": "adam"}, "--optimizer needs --train"),
        ({"train": "error", "freeze": "*"}, "no weight to train"),
        ({"train": "error", "freeze": "v"}, "matches no weight"),
        ({"train": "error", "learning_rate": float("nan")}, "must be finite"),
        ({"train": "error", "precision": "float8"}, "is for inference"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(tilestep.Error, match=message):
        figures(regression(), dim={"N": 1}, **options)
