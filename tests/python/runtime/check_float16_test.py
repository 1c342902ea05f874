"""Which layer breaks in float16, and dumps that were not rounded as the model says."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest

import tilestep

f16 = np.float16

CANCELLING = "g (float16[2] x, float16[2] small) => (float16[2] y) { [add] sum = Add(x, small) y = Sub(sum, x) }"
CANCELLING_INPUTS = {"x": [2048, 65504], "small": [1, 32]}

# The mask's infinities vanish in the softmax. Those of the squares make the norm, and with it y, zero.
BREAKING = """g (float16[1,4] x) => (float16[1,4] p, float16[1,4] y) <float[4] mask = {0, 0, -1e9, -1e9}> {
    [narrow] half_mask = Cast<to = 10>(mask)
    scores = Add(x, half_mask)
    p = Softmax(scores)
    [square] squares = Mul(x, x)
    mean = ReduceMean(squares)
    norm = Sqrt(mean)
    y = Div(x, norm)
}"""


def test_a_runtime_that_skips_roundings_is_recognised(model):
    # Its sums were 2049 and 65536, which it shows as 2048 and infinity.
    dump = {"sum": f16([2048, np.inf]), "y": f16([1, 32])}
    result = tilestep.check(model(CANCELLING), CANCELLING_INPUTS, against=dump)
    assert (result.agrees, result.dump_skips_roundings, result.dump_is_wider) == (True, True, False)
    assert "has not rounded" in str(result)


def test_a_runtime_that_rounds_is_not_excused_as_one_that_does_not(model):
    inputs = {"x": [2048, 1], "small": [1, 1]}
    honest = tilestep.check(model(CANCELLING), inputs, against={"sum": f16([2048, 2]), "y": f16([0, 1])})
    assert (honest.agrees, honest.dump_skips_roundings) == (True, False)
    assert not tilestep.check(model(CANCELLING), inputs, against={"sum": f16([2048, 2]), "y": f16([0.5, 1])})


def test_a_dump_in_a_wider_type_is_judged_by_its_own_digits(model):
    dump = {"sum": np.float32([2049, 65536]), "y": np.float32([1, 32])}
    result = tilestep.check(model(CANCELLING), CANCELLING_INPUTS, against=dump)
    assert (result.agrees, result.dump_is_wider) == (True, True)
    wrong = tilestep.check(model(CANCELLING), CANCELLING_INPUTS, against=dump | {"y": np.float32([50, 32])})
    assert wrong.first_difference.site.value == "y"


def test_a_dump_in_a_narrower_type_is_allowed_its_own_rounding(model):
    proto = model(CANCELLING.replace("float16", "float"))
    assert tilestep.check(proto, CANCELLING_INPUTS, against={"sum": f16([2048, np.inf]), "y": f16([1, 32])})


def test_an_overflow_that_ruins_an_output_is_told_from_one_that_is_absorbed(model):
    result = tilestep.check(model(BREAKING), {"x": [[300, 300, 1, 1]]}, float64=True, tiles=4)
    assert (result.agrees, result.non_finite_outputs) == (True, [])
    overflows = [(loss.site.value, loss.elements, loss.ruins) for loss in result.range_losses if loss.overflows]
    assert overflows == [("half_mask", 2, []), ("scores", 2, []), ("squares", 2, ["y"])]
    assert (result.output_errors["p"].normwise, result.output_errors["y"].normwise) == (0, 1)
    assert "'squares' from Mul 'square' overflows in 2 elements, which ruins 'y'" in str(result)


def test_an_underflow_that_ruins_an_output_is_named(model):
    result = tilestep.check(model(BREAKING), {"x": [[1e-4] * 4]}, float64=True, tiles=4)
    first = next(loss for loss in result.range_losses if loss.ruins)
    assert (first.site.value, first.overflows, first.elements, first.ruins) == ("squares", False, 4, ["y"])
    assert result.non_finite_outputs == ["y"]


def test_outputs_that_are_not_finite_fail_only_on_request(command, model):
    onnx.save(model(BREAKING), "m.onnx")
    np.savez("in.npz", x=f16([[0] * 4]))
    assert command("check m.onnx --inputs in.npz --tiles 4").status == 0
    outcome = command("check m.onnx --inputs in.npz --tiles 4 --require-finite")
    assert (outcome.status, outcome.out.splitlines()[-1]) == (1, "Outputs that are not finite: 'y'.")


def test_the_faulty_op_is_written_with_its_operands_and_weights(command, model):
    graph = """g (float[2] x) => (float[2] y) {
        a = Neg(x) unseen = Mul(a, w) [shift] b = Add(unseen, w) y = Relu(b) }"""
    proto = model(graph)
    proto.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([2, 3]), "w"))
    onnx.save(proto, "m.onnx", save_as_external_data=True, location="w.bin", size_threshold=0)
    x = np.float32([[1, 2], [3, 4]])
    np.savez("dump.npz", x=x, a=-x, b=np.float32([[0, -3], [-4, 7]]))  # The last should be -9.
    outcome = command("check m.onnx --batches 2 --against dump.npz --reproducer bug")
    assert (outcome.status, outcome.out.splitlines()[-1]) == (1, "Wrote 'b' from Add 'shift', occurrence 1 to bug")

    small, inputs = onnx.load("bug/model.onnx", load_external_data=False), dict(np.load("bug/inputs.npz"))
    onnx.checker.check_model(small, full_check=True)
    assert [node.op_type for node in small.graph.node] == ["Mul", "Add"]
    np.testing.assert_array_equal(onnxruntime.InferenceSession("bug/model.onnx").run(None, inputs), [[-4, -9]])
    again = command("check bug/model.onnx --inputs bug/inputs.npz --against bug/results.npz --json")
    assert json.loads(again.out)["first_difference"]["own"]["actual"] == 7


def test_without_a_difference_the_op_that_breaks_is_written(model, tmp_path):
    tilestep.check(model(BREAKING), {"x": [[300, 300, 1, 1]]}, float64=True, tiles=4, reproducer=tmp_path)
    assert [node.name for node in onnx.load(tmp_path / "model.onnx").graph.node] == ["square"]
    np.testing.assert_array_equal(np.load(tmp_path / "results.npz")["squares"], [[np.inf, np.inf, 1, 1]])


def test_a_reproducer_does_not_replace_the_model(model, tmp_path):
    onnx.save(model(BREAKING), tmp_path / "model.onnx")
    with pytest.raises(tilestep.Error, match="is being read"):
        tilestep.check(tmp_path / "model.onnx", reproducer=tmp_path)
