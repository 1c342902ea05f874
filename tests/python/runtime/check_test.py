import json

import numpy as np
import onnx
import pytest

import tilestep

CHAIN = """g (float[2] x) => (float[2] c) {
    [double] a = Add(x, x)
    [square] b = Mul(a, a)
    [negate] c = Neg(b)
}"""
X = {"x": np.float32([1, 2])}

NETWORK = """g ({t}[16,96] x, {t}[96,48] w, {t}[48] gamma) => ({t}[16,48] y, {t}[16,1] residue, int64[16,1] best) {{
    m = MatMul(x, w)
    n = LayerNormalization(m, gamma)
    y = Softmax(n)
    axes = Constant<value_ints = [1]>()
    mean = ReduceMean(m, axes)
    centred = Sub(m, mean)
    residue = ReduceSum(centred, axes)
    best = ArgMax<axis = 1>(y)
}}"""


@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        ("float", {}),
        ("float", {"batches": 3, "replicas": 2, "ipus": 2, "pipeline": True}),
        ("float", {"batches": 2, "inner_batches": 2, "io_tiles": 4, "strategy": "overlap-loops"}),
        ("double", {}),
        ("bfloat16", {}),
        ("float16", {}),
        ("float16", {"partials": "half"}),
        ("float16", {"stochastic_rounding": True}),
    ],
)
def test_rounding_and_cancellation_raise_no_alarm(model, dtype, options):
    result = tilestep.check(model(NETWORK.format(t=dtype)), tiles=24, **options)
    assert result, str(result)
    assert {"m", "y", "residue"} <= {value.site.value for value in result.values}


def test_an_op_is_not_blamed_for_what_it_inherited(model):
    # b should be [4, 16]. c is right for the b that it was given.
    result = tilestep.check(model(CHAIN), X, against={"a": [2, 4], "b": np.float32([4, 17]), "c": [-4.0, -17.0]})
    first = result.first_difference
    assert not result
    assert (first.site.value, first.site.op) == ("b", "Mul 'square'")
    assert (first.own.index, first.own.absolute, first.own.relative, first.own.ulps) == ([1], 1, 1 / 16, 2**19)
    heir = result.values[-1]
    assert (heir.site.value, heir.own.mismatches, heir.total.absolute) == ("c", 0, 1)


def test_an_error_in_a_value_that_is_missing_shows_in_its_user(model):
    result = tilestep.check(model(CHAIN), X, against={"c": np.float32([-4, -17])})
    assert result.first_difference.site.value == "c"
    assert {"a", "b"} <= set(result.unobserved)
    assert tilestep.check(model(CHAIN), X, against={"c": np.float32([-4, -17])}, rtol=0.1)


def test_the_source_location_is_named(model):
    graph = 'g (float[2] x) => (float[2] y) { [flip] y = Neg<__source_file = "net.py", __source_line = 12>(x) }'
    assert tilestep.check(model(graph), X, against={"y": X["x"]}).first_difference.site.op == "Neg 'flip' (net.py:12)"


def test_the_batch_and_the_replica_are_named(model):
    x = np.ones((3, 2, 2), np.float32)
    a = 2 * x
    a[2, 1, 0] = 5
    site = tilestep.check(model(CHAIN), {"x": x}, against={"a": a}, batches=3, replicas=2).first_difference.site
    assert (site.occurrence, site.replica) == (2, 1)
    assert repr(site) == "'a' from Add 'double', replica 1, occurrence 2"


@pytest.mark.parametrize(
    ("against", "message"), [({"cc": [0.0, 0]}, "did you mean 'c'"), ({"c": [0.0]}, r"\[2\]"), ({}, "none of")]
)
def test_a_dump_that_does_not_match_the_model_is_refused(model, against, message):
    with pytest.raises(tilestep.Error, match=message):
        tilestep.check(model(CHAIN), X, against=against)


def test_the_first_infinity_and_nan_are_traced_to_their_ops(model):
    graph = "g (float[2] x) => (float[2] y) { a = Neg(x) [grow] b = Exp(a) [cancel] c = Sub(b, b) y = Relu(c) }"
    result = tilestep.check(model(graph), {"x": [1, -100]}, tiles=4)
    assert result
    assert (result.first_infinity.op, result.first_nan.op) == ("Exp 'grow'", "Sub 'cancel'")


def test_float64_ranks_ops_by_the_precision_that_they_lose(model):
    graph = "g (float16[1] x, float16[1] one) => (float16[1] y) { sum = Add(x, one) y = Sub(sum, x) }"
    result = tilestep.check(model(graph), {"x": [2048], "one": [1]}, float64=True, backend="interp")
    # 2049 rounds to 2048. The subtraction is exact, although all of its result is error.
    assert [(loss.site.value, loss.own.normwise) for loss in result.precision_losses] == [("sum", 1 / 2049)]


def test_the_command_exits_with_1_and_names_the_op(command, model):
    onnx.save(model(CHAIN), "chain.onnx")
    np.savez("in.npz", **X)
    np.savez("dump.npz", b=np.float32([4, np.nan]))
    assert command("check chain.onnx --inputs in.npz --tiles 4 --float64").status == 0
    outcome = command("check chain.onnx --inputs in.npz --against dump.npz")
    assert outcome.status == 1
    assert "First difference: 'b' from Mul 'square'" in outcome.out
    report = json.loads(command("check chain.onnx --inputs in.npz --against dump.npz --json").out)
    assert (report["agrees"], report["first_difference"]["own"]["actual"]) == (False, "nan")


def test_a_dump_brings_its_own_inputs_and_random_ones_are_named(command, layer):
    np.savez("whole.npz", x=np.float32([[1, 2]]), y=np.float32([[5, 0]]))
    np.savez("part.npz", y=np.float32([[5, 0]]))
    assert command("check", layer, "--against whole.npz --json").json()["random_inputs"] == []
    outcome = command("check", layer, "--against part.npz --dim rows=1")
    assert (outcome.status, outcome.out.splitlines()[0]) == (1, "Random inputs (seed 0): x")
