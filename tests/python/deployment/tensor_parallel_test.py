import numpy as np
import pytest

import tilestep
from deployment.random_model import RandomModel
from deployment.support import CACHE, f32, feed_forward, figures, model, noise, program, run

ATTENTION = """(float[2,5,32] x, float[2,1,1,5] mask) => (float[2,5,32] y) {
    qkv = MatMul(x, w) biased = Add(qkv, b) q, k, v = Split<axis = 2, num_outputs = 3>(biased)
    qr = Reshape(q, heads) kr = Reshape(k, heads) vr = Reshape(v, heads)
    qh = Transpose<perm = [0,2,1,3]>(qr) kh = Transpose<perm = [0,2,3,1]>(kr) vh = Transpose<perm = [0,2,1,3]>(vr)
    s = MatMul(qh, kh) m = Add(s, mask) p = Softmax(m) o = MatMul(p, vh)
    ot = Transpose<perm = [0,2,1,3]>(o) joined = Reshape(ot, flat) out = MatMul(joined, back)
    sum = Add(out, x) y = LayerNormalization(sum, gain) }"""


def attention():
    return model(
        ATTENTION,
        w=noise(32, 96) / 6,
        b=noise(96),
        heads=[2, 5, 4, 8],
        flat=[2, 5, 32],
        back=noise(32, 32) / 6,
        gain=noise(32),
    )


def collectives(proto, **options):
    text = program(proto, **options)
    return text.count("= all_reduce"), text.count("= all_gather")


@pytest.mark.parametrize("members", [2, 4])
def test_attention_and_a_feed_forward_pair_take_one_all_reduce_each(decoder, members):
    assert collectives(feed_forward(), tensor_parallel=members) == (1, 0)
    assert collectives(attention(), tensor_parallel=members) == (1, 0)
    # The embedding is gathered, and each member sends its own logits to the host.
    assert collectives(decoder, tensor_parallel=members, carry=CACHE, dim={"batch": 2, "new": 1, "past": 3}) == (4, 1)


def test_each_ipu_holds_its_share_of_the_weights():
    whole, split = (figures(feed_forward(1, 256), tensor_parallel=n) for n in (1, 4))
    assert (split["machine"]["replicas"], split["machine"]["ipus"]) == (4, 1)
    saved = whole["memory"]["mean_tile_bytes"] - split["memory"]["mean_tile_bytes"]
    assert saved == pytest.approx(3 / 4 * 2 * 4 * 256 * 1024 / 8, rel=0.1)


def test_partial_sums_are_rounded_once(backend):
    """The members' sums are 2049 and -2048 of a unit, and float16 has no 2049."""
    down = np.zeros((16, 16), f32)
    down[[0, 1, 15]] = [[2048], [1], [-2048]]
    text = "(float[1,16] x) => (float[1,16] y) { h = MatMul(x, up) y = MatMul(h, down) }"
    proto = model(text, up=np.eye(16, dtype=f32), down=down)
    assert (
        run(proto, {"x": np.ones((1, 16))}, backend=backend, tensor_parallel=2, precision="float16")["y"] == 1
    ).all()


@pytest.mark.parametrize("seed", range(40))
def test_random_models_give_what_they_do_on_one_ipu(seed):
    generated = RandomModel(seed)
    proto, random = generated.proto(), generated.random
    shared = {"batches": 3, "replicas": int(random.integers(1, 3))}
    if seed % 3 == 0:
        shared |= {"train": generated.result, "optimizer": "sgd" if seed % 2 else "lamb", "inner_batches": 2}
    placed = {
        "tensor_parallel": int(random.choice([2, 4])),
        "ipus": int(random.integers(1, 3)),
        "stream_weights": seed % 4 == 0,
    }
    placed |= {"pipeline": placed["ipus"] > 1 and seed % 2 == 0, "io_tiles": int(random.integers(2))}
    plain = tilestep.Session(proto, backend="interp", **shared)
    split = tilestep.Session(proto, backend="check", tiles=24, **shared, **placed)
    inputs = plain.with_random_inputs()
    expected, found = plain.run(inputs), split.run(inputs)
    if "train" in shared:
        expected, found = expected | plain.weights(), found | split.weights()
    for name, array in expected.items():
        np.testing.assert_allclose(found[name], array, rtol=1e-3, atol=1e-3, err_msg=name)


def test_check_sees_the_values_that_are_split():
    result = tilestep.check(attention(), tiles=8, tensor_parallel=2, precision="float16")
    assert result.agrees
    assert {"qkv", "s", "p", "out"} <= {value.site.value for value in result.values}


def test_dropout_draws_the_same_on_every_member():
    text = """(float[4,16] x) => (float[4,16] y)
        { a = Dropout(x, half, yes) h = MatMul(a, w) b = Dropout(h, half, yes) y = MatMul(b, w) }"""
    proto = model(text, w=noise(16, 16), half=f32(0.5), yes=True)
    np.testing.assert_allclose(*(run(proto, replicas=2, tensor_parallel=n)["y"] for n in (1, 2)), atol=1e-4)


@pytest.mark.parametrize(("members", "message"), [(3, "would split nothing"), (0, "must be from 1 to 1024")])
def test_refusals(members, message):
    with pytest.raises(tilestep.Error, match=message):
        run(feed_forward(), tensor_parallel=members)
