import numpy as np
import pytest

import tilestep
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


class RandomModel:
    """Layers on [4, width], some of which keep a split and some of which cannot."""

    def __init__(self, seed):
        self.random, self.nodes, self.weights = np.random.default_rng(seed), [], {}
        self.widths = {"x": 16}
        for _ in range(self.random.integers(3, 9)):
            self.add_layer()
        self.result = self.product(list(self.widths)[-1], 16)
        self.product(self.op("Tanh", self.product(self.result, 16)), 8)

    def proto(self):
        names = [self.result, list(self.widths)[-1]]
        outputs = ", ".join(f"float[4,{self.widths[name]}] {name}" for name in names)
        return model(f"(float[4,16] x) => ({outputs}) {{ {' '.join(self.nodes)} }}", **self.weights)

    def held(self, value):
        self.weights[name := f"w{len(self.weights)}"] = value
        return name

    def weight(self, *shape):
        return self.held(self.random.standard_normal(shape, f32) / f32(np.sqrt(shape[0])))

    def op(self, kind, *operands, width=None):
        name = f"v{len(self.nodes)}"
        self.nodes.append(f"{name} = {kind}({', '.join(operands)})")
        if width != 0:
            self.widths[name] = width or self.widths[operands[0]]
        return name

    def product(self, x, width):
        if self.random.random() < 0.5:
            return self.op("MatMul", x, self.weight(self.widths[x], width), width=width)
        return self.op(
            "Gemm<transB = 1, alpha = 0.5>", x, self.weight(width, self.widths[x]), self.weight(width), width=width
        )

    def shaped(self, x, *shape, width=0):
        return self.op("Reshape", x, self.held(np.array(shape)), width=width)

    def add_layer(self):
        x, other = list(self.widths)[-1], self.random.choice(list(self.widths))
        width, kind = self.widths[x], self.random.integers(10)
        if kind < 3:
            self.op("Tanh", self.product(x, int(self.random.choice([8, 12, 24, 32, 1024]))))
        elif kind == 3:
            self.op(
                self.random.choice(["Add", "Mul"]),
                x,
                other if self.widths[other] == width else self.product(other, width),
            )
        elif kind == 4:
            self.op(self.random.choice(["Softmax", "Softmax<axis = 0>", "LpNormalization"]), x)
        elif kind == 5:
            self.op("Concat<axis = 1>", x, other, width=width + self.widths[other])
        elif kind == 6 and width % 8 == 0:
            halves = (
                self.op(
                    "Slice", x, *(self.held(np.array([n])) for n in (start, start + width // 2, 1)), width=width // 2
                )
                for start in (0, width // 2)
            )
            self.op("Mul", *halves)
        elif kind == 7:
            heads = self.op("Softmax", self.shaped(x, 4, -1, 2), width=0)
            self.shaped(
                self.op("Transpose<perm = [0,2,1]>", heads, width=0) if self.random.random() < 0.5 else heads,
                4,
                -1,
                width=width,
            )
        else:
            image = self.op(
                "Conv<pads = [1,1]>", self.shaped(x, 4, -1, 4), self.weight(24, width // 4, 3), self.weight(24), width=0
            )
            image = self.op("Conv<group = 24>", self.op("Relu", image, width=0), self.weight(24, 1, 2), width=0)
            self.shaped(
                self.op("Conv", self.op("MaxPool<kernel_shape = [2]>", image, width=0), self.weight(8, 24, 1), width=0),
                4,
                -1,
                width=16,
            )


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
