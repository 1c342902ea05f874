"""Operators that are Python functions of simpler ops."""

import concurrent.futures
import gc
import re
import subprocess
import sys
import weakref
from pathlib import Path

import numpy as np
import onnx
import pytest

import popart
import popxl
import tilestep
from manual import run_python
from popart_support import ipu_model, read, ready, run
from popxl_support import run as run_popxl
from tilestep import op

X = np.array([[1, -2, 4], [3, 0.5, -1]], np.float32)
ONE_NODE = "g (float[2,3] x) => (float[2,3] y) { [node] y = my.Op(x) }"
register = tilestep.operator("my::Op")


def outputs_of(model, **options):
    return tilestep.Session(model, **({"tiles": 4} | options)).run({"x": X})


def test_the_manual_s_example_and_its_gradient():
    names = run_python("docs/adding-an-operator.md")
    np.testing.assert_allclose(names["y"], [-0.119203, 0, 0.880797], rtol=1e-5)
    assert names["builder"].getTensorShape(names["activation"]) == [3]
    assert names["t"].shape == (3,)
    gradient = popart_gradient("Swish", names["x"], domain="com.example", beta=2.0)
    np.testing.assert_allclose(gradient, [-0.090784, 0.5, 1.090784], rtol=1e-4)


@pytest.mark.parametrize("backend", ["interp", "emu"])
@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: (1 - x) / 2 + 8 / x - -x * abs(x), (1 - X) / 2 + 8 / X + X * abs(X)),
        (lambda x: np.array([1, 2, 3]) * x**2 + 2**x, [1, 2, 3] * X**2 + 2**X),
        (lambda x: np.eye(2)[::-1] @ x, X[::-1]),
        (lambda x: op("Where", (x > 0) & ~(x == 3) | (x <= -2), x, 9.0), [[1, -2, 4], [9, 0.5, 9]]),
        (lambda x: (x != 4).astype(x.dtype), X != 4),
        (lambda x: x - op("ReduceSum", x, [-1]) / x.shape[-1], X - X.mean(-1, keepdims=True)),
        (lambda x: op("Clip", x, None, 2.0), np.minimum(X, 2)),
        (lambda x: op("TopK", x, [3], outputs=2)[0], -np.sort(-X)),
        (lambda x: op("Clip", x, min=0.0, opset=6), np.maximum(X, 0)),
        (lambda x: op("Reshape", op("Flatten", x, axis=0), op("Concat", [2], [-1], axis=0)), X),
        (lambda x: x, X),
    ],
)
def test_what_a_function_can_say(model, backend, function, expected):
    register(function)
    np.testing.assert_allclose(outputs_of(model(ONE_NODE), backend=backend)["y"], expected, rtol=1e-6)


def test_attributes_optional_inputs_and_several_outputs(model):
    @register
    def both(x, skipped=None, shape=None, *, mode, scale=1.0, axes=(0,)):
        assert (skipped, mode) == (None, "up")
        return op("Reshape", x * scale, shape), op("ReduceMax", x, axes, keepdims=0)

    graph = """g (float[2,3] x) => (float[6] y, float[2] z) <int64[1] shape = {6}> {
        y, z = my.Op<mode = "up", axes = [1]>(x, , shape) }"""
    outputs = outputs_of(model(graph))
    assert (outputs["y"].tolist(), outputs["z"].tolist()) == (X.ravel().tolist(), [4, 3])


def test_operators_use_one_another_and_may_end_their_recursion(model):
    @tilestep.operator("my::Power")
    def power(x, *, n):
        return x if n == 1 else x * power(x, n=n - 1)

    register(lambda x: power(x, n=3))
    np.testing.assert_array_equal(outputs_of(model(ONE_NODE))["y"], X**3)


def test_check_and_profiles_know_it_by_its_name(model, command):
    register(lambda x: op("Exp", x) * x)
    result = tilestep.check(model(ONE_NODE), tiles=4)
    assert result.agrees
    assert result.values[0].site.op == "Op 'node'"
    outputs_of(model(ONE_NODE), profile="run")
    assert re.search(r"\bOp\b.*node|node.*\bOp\b", command("report run").out)


def popart_gradient(name, initial, domain="my", outputs=1, **attributes):
    """Of the sum of the last output. One step of SGD at a rate of 1 shows it."""
    builder = popart.Builder()
    w = builder.addInitializedInputTensor(initial, "w")
    y = builder.customOp(name, 1, domain, [w], attributes, outputs)[-1]
    loss = builder.aiGraphcore.identityloss([y], popart.ReductionType.Sum)
    session = ready(builder, [loss], loss=loss, optimizer=popart.ConstSGD(1), device=ipu_model())
    run(session, {})
    return initial - read(session, "w")


def popxl_gradient(name, initial, outputs=1, **attributes):
    def build(x, ones):
        graph = popxl.gcg().ir.create_graph(
            lambda t: popxl.ops.custom_op(f"my::{name}", t, outputs=outputs, **attributes)[-1], x
        )
        call = popxl.ops.call_with_info(graph, x)
        backward = popxl.transforms.autodiff(graph)
        return popxl.ops.call(backward.graph, ones, inputs_dict=backward.inputs_dict(call))[0]

    return run_popxl(build, initial, np.ones_like(initial))


@pytest.mark.parametrize("gradient_of", [popart_gradient, popxl_gradient])
def test_training_takes_the_expansion_s_gradient_or_the_operator_s_own(gradient_of):
    @register
    def pair(x, *, scale=3.0):
        return scale * x * x, x * 5

    np.testing.assert_array_equal(gradient_of("Op", X), 6 * X)
    np.testing.assert_array_equal(gradient_of("Op", X, outputs=2), np.full_like(X, 5))

    @pair.gradient
    def _(inputs, outputs, output_gradients, *, scale):
        return output_gradients[0] * outputs[1] * scale + output_gradients[1] * inputs[0]

    np.testing.assert_array_equal(gradient_of("Op", X), 15 * X)
    np.testing.assert_array_equal(gradient_of("Op", X, scale=2.0), 10 * X)
    np.testing.assert_array_equal(gradient_of("Op", X, outputs=2), X)


@pytest.mark.parametrize(
    ("gradient", "message"),
    [
        (lambda inputs, outputs, gradients: (), "0 gradients for 1 inputs"),
        (lambda inputs, outputs, gradients: op("Transpose", inputs[0]), r"float32\[3,2\] for input 0"),
        (lambda inputs, outputs, gradients: inputs[1], "IndexError"),
    ],
)
def test_a_faulty_gradient_is_named(gradient, message):
    register(lambda x: x * x).gradient(gradient)
    with pytest.raises(popart.popart_exception, match=f"gradient of Op.*{message}"):
        popart_gradient("Op", X)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: 1 / 0, r"ZeroDivisionError: division by zero \(at .*functions_test.py:\d+\)"),
        (lambda x: op("Sigmod", x), "did you mean 'Sigmoid'"),
        (lambda x: op("Softmax", x, axes=1), "in Softmax: has no attribute 'axes'"),
        (lambda x: op("Add", x, "one"), "an input must be"),
        (lambda x: x.astype("int32") * 0.5, "0.5 does not fit"),
        (lambda x: x if x > 0 else -x, "no data yet"),
        (lambda x: np.asarray(x), "no data yet"),
        (lambda x: 3, "it returns 3"),
        (lambda x: None, "no value for output 0"),
        (lambda x: (), "has 0 outputs, not 1"),
        (lambda x, y: x, r"given 1 inputs .* takes \(x, y\)"),
        (lambda x, *, mode: x, "missing .*'mode'"),
        (lambda x: op("my::Op", x), r"^.{0,200}does one use itself.{0,200}$"),
    ],
)
def test_a_faulty_function_is_reported_at_its_node(model, function, message):
    register(function)
    with pytest.raises(tilestep.Error, match=message) as raised:
        outputs_of(model(ONE_NODE))
    assert "Op 'node'" in str(raised.value)


def test_ctrl_c_in_a_function_stays_what_it_is(model):
    @register
    def interrupted(x):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        outputs_of(model(ONE_NODE))


def test_a_value_is_of_no_use_after_its_call(model):
    kept = []
    register(lambda x: kept.append(x) or kept[0] + x)
    with pytest.raises(tilestep.Error, match="kept from another call"):
        outputs_of(model(ONE_NODE))
    with pytest.raises(tilestep.Error, match="only inside"):
        kept[0] + 1


@pytest.mark.parametrize("name", ["Relu", "If", "ai.graphcore::Gelu", "popxl::Mine", "ai.onnx::Mine", "", "my::"])
def test_a_name_that_is_taken_or_malformed_is_refused(name):
    with pytest.raises(tilestep.Error, match=f"cannot register the operator '{re.escape(name)}'"):
        tilestep.operator(name)(lambda x: x)


def test_an_unknown_operator_says_how_to_register_one(model):
    tilestep.operator("my::Missing")(lambda x: x)
    with pytest.raises(tilestep.Error, match=r"(?s)did you mean 'my::Missing'.*tilestep\.operator"):
        outputs_of(model(ONE_NODE.replace("Op", "Mising")))


def test_registering_again_spares_what_is_compiled_and_then_frees_the_old_function(model):
    old = weakref.ref(register(lambda x: x + 1)._function)
    session = tilestep.Session(model(ONE_NODE), tiles=4)
    session.run({"x": X})
    register(lambda x: x + 2)
    np.testing.assert_array_equal(session.run({"x": X})["y"], X + 1)
    np.testing.assert_array_equal(outputs_of(model(ONE_NODE))["y"], X + 2)
    del session
    gc.collect()
    assert old() is None


def test_threads_register_and_compile_at_once(model):
    def work(n):
        tilestep.operator(f"my::Op{n}")(lambda x: x + n)
        return outputs_of(model(ONE_NODE.replace("Op", f"Op{n}")), backend="interp")["y"][0, 0]

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(16))) == list(range(1, 17))


def test_the_command_line_loads_a_file_and_exits_cleanly(model, command):
    onnx.save(model(ONE_NODE), "m.onnx")
    np.savez("x.npz", x=X)
    Path("ops.py").write_text("import tilestep\ntilestep.operator('my::Op')(lambda x: x * 7)")
    arguments = "--operators ops.py run m.onnx --tiles 4 --inputs x.npz --outputs y.npz"
    subprocess.run([sys.executable, "-m", "tilestep", *arguments.split()], check=True, capture_output=True)
    np.testing.assert_array_equal(np.load("y.npz")["y"], 7 * X)

    Path("ops.py").write_text("\nundefined")
    outcome = command(arguments)
    assert outcome.status == 2
    assert re.search(r"NameError.*ops.py:2", outcome.err)


def test_a_sweep_sends_operators_to_its_workers_and_notices_a_change(model):
    proto = model(ONE_NODE)

    def first_element(tiles):
        return {"first": float(tilestep.Session(proto, tiles=tiles).run({"x": X})["y"][0, 0])}

    for function, expected in ((lambda x: x + 1, 2), (lambda x: x + 2, 3)):
        register(function)
        (row,) = tilestep.sweep(first_element, {"tiles": [4]}, out="results", workers=1)
        assert row["first"] == expected, row
