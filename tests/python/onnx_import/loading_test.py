"""Model files, shapes, options and what is refused."""

import re

import ml_dtypes
import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal
from onnx import TensorProto, helper, numpy_helper

from onnx_import.support import DEVICES, Known, evaluate, f32, parse, prepare, run, single
from tilestep import _core, backend

SCALING = "g (float[3] x) => (float[3] y) <float[3] w = {1, 2, 3}> { y = Mul(x, w) }"


def imported(model, **options):
    return _core.import_onnx(_core.OnnxModel.parse(model.SerializeToString()), **options)


def refused(*words):
    return pytest.raises(_core.Error, match="(?s)" + ".*".join(map(re.escape, words)))


def flattening(rows):
    return parse(f"g (float[N, 2, 2] x) => (float[N, 4] y) <int64[2] s = {{{rows}, 4}}> {{ [flat] y = Reshape(x, s) }}")


@pytest.mark.parametrize("device", DEVICES)
def test_a_symbolic_size_follows_the_inputs(device):
    prepared = prepare(flattening(-1), device)
    assert [prepared.run([np.zeros((n, 2, 2), np.float32)])[0].shape for n in (1, 3, 1)] == [(1, 4), (3, 4), (1, 4)]


def test_a_fixed_reshape_names_the_node_and_both_shapes():
    with refused("Reshape 'flat'", "[3,2,2]", "[1,4]"):
        run(flattening(1), np.zeros((3, 2, 2), np.float32))


def test_symbols_must_be_bound_known_and_consistent():
    assert imported(flattening(-1), dimensions={"N": 5}).output_types == [(np.float32, [5, 4])]
    with refused("'x'", "--dim N=N"):
        imported(flattening(-1))
    with refused("no input has a dimension 'n'"):
        imported(flattening(-1), dimensions={"n": 5})
    with refused("'x'", "[N,2,2]", "[3,4]"):
        run(flattening(-1), np.zeros((3, 4), np.float32))


def test_given_inputs_overrule_a_reused_symbol_but_not_a_stated_size():
    model = parse("g (float[N] a, float[N] b, float[N] c) => (float[N] y) { y = Concat<axis = 0>(a, b, c) }")
    a, b = f32([1]), f32([2, 3])
    assert_array_equal(run(model, a, b, b)[0], [1, 2, 3, 2, 3])
    with refused("'c'", "'N' is both 1 and 2"):
        imported(model, input_values={"a": a, "b": b})
    with refused("'b'", "N=1", "[2]"):
        imported(model, input_values={"a": a, "b": b}, dimensions={"N": 1})


def test_only_inputs_that_decide_a_shape_specialise_the_model():
    model = parse("g (float[4] x, int64[4] i, int64[2] s) => (float[A, B] y) { t = Gather(x, i) y = Reshape(t, s) }")
    feeds = {"x": f32([1, 2, 3, 4]), "i": np.arange(4), "s": np.array([2, 2])}
    assert imported(model, input_values=feeds).specialized_inputs == ["s"]
    prepared = prepare(model)
    assert [prepared.run(feeds | {"s": np.array(s)})[0].shape for s in ([2, 2], [1, 4])] == [(2, 2), (1, 4)]


def test_a_shape_may_depend_on_random_draws():
    model = parse("g (float[64] p) => (float[64] b, int64[1, N] y) { b = Bernoulli(p) y = NonZero(b) }")
    coins, heads = run(model, np.full(64, 0.5, np.float32))
    assert_array_equal(heads, np.nonzero(coins))


def test_an_initializer_that_is_an_input_is_a_default():
    model = parse(SCALING)
    model.graph.input.append(helper.make_tensor_value_info("w", TensorProto.FLOAT, [3]))
    prepared, ones = prepare(model), np.ones(3, np.float32)
    assert_array_equal(prepared.run({"x": ones, "w": 5 * ones})["y"], [5, 5, 5])
    assert_array_equal(prepared.run([ones])["y"], [1, 2, 3])


def test_inputs_and_initializers_can_be_outputs():
    model = parse(
        "g (float x) => (float x, float w, float y, float z) <float w = {2}> { y = Identity(x) z = Identity(y) }"
    )
    assert list(run(model, f32(1))) == [1, 2, 1, 1]


def test_all_unknown_operators_are_listed_at_once():
    model = parse("""g (float x, bool c) => (float y) { a = Softmux(x) b = Gelu(a) d = local.F(b)
            y = If(c) <then_branch = t () => (float r) { r = com.example.Fused(d) },
                       else_branch = e () => (float d) {}> }
        <domain: "local", opset_import: ["": 18]> F(x) => (y) { y = Hidden(x) }""")
    assert not backend.is_compatible(model)
    with refused("Gelu", "opset 20", "Hidden", "Softmux", "did you mean 'Softmax'", "com.example::Fused"):
        imported(model)


@pytest.mark.parametrize(
    ("nodes", "opset", "words"),
    [
        ("y = Add(x, ghost)", 18, ["Add 'y'", "'ghost'"]),
        ("y = Neg(x) y = Neg(x)", 18, ["'y' is given to two values"]),
        ("z = Neg(x)", 18, ["'y' is not"]),
        ("y = Softmax<axes=0>(x)", 18, ["'axes'", "did you mean 'axis'"]),
        ("s = SplitToSequence<axes=0>(x)", 18, ["'axes'", "did you mean 'axis'"]),
        ("y = Softmax<axis=2>(x)", 18, ["Softmax", "axis 2"]),
        ("y = Squeeze(x, x)", 11, ["2 operands", "opset 11"]),
        ("y, z = Neg(x)", 18, ["1 outputs, not 2"]),
        ("y = Cast<to=7>(x)", 18, ["declared as float32", "int64"]),
        ("y = Cast<to=8>(x)", 18, ["strings"]),
        ('y = Pad<mode="mirror", pads=[0, 0]>(x)', 10, ["'mirror'", "'reflect'"]),
        ("y = Neg(x)", 99, ["opset 99"]),
    ],
)
def test_a_malformed_graph_is_refused_with_its_cause(nodes, opset, words):
    with refused(*words):
        imported(parse(f"g (float[2] x) => (float[2] y) {{ {nodes} }}", opset))


def test_every_truncation_of_a_file_is_refused():
    whole = parse(SCALING).SerializeToString()
    last_opset = len(whole) - len(helper.make_opsetid("local", 1).SerializeToString()) - 2
    for length in range(last_opset):
        with refused("cut.onnx"):
            _core.import_onnx(_core.OnnxModel.parse(whole[:length], "cut.onnx"))


def test_a_tensor_must_hold_what_its_shape_says():
    model = parse(SCALING)
    model.graph.initializer[0].dims[0] = 2**38
    with refused("'w'", "but the data has 12"):
        imported(model)


@pytest.mark.parametrize("raw", [True, False])
@pytest.mark.parametrize(
    "dtype",
    [bool, np.int8, np.uint16, np.uint32, np.int64, np.uint64, np.float16, np.float64]
    + [getattr(ml_dtypes, name) for name in ["bfloat16", "float8_e5m2", "float4_e2m1fn", "int4", "uint4", "int2"]],
)
def test_tensors_are_read_in_every_stored_form(dtype, raw):
    values = np.array([1, 0, -2, 1, -1]).astype(dtype)
    element = helper.np_dtype_to_tensor_dtype(values.dtype)
    tensor = numpy_helper.from_array(values) if raw else helper.make_tensor("t", element, [5], values)
    y = evaluate("Constant", 25, value=tensor)
    assert (y.dtype, y.tolist()) == (values.dtype, values.tolist())


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_tensors_are_made_dense(indices):
    parts = numpy_helper.from_array(f32([7, 8])), numpy_helper.from_array(np.array(indices))
    assert_array_equal(
        evaluate("Constant", 13, sparse_value=helper.make_sparse_tensor(*parts, [2, 3])), [[0, 7, 0], [0, 0, 8]]
    )


def save_with_external_data(path, location, **entries):
    model = parse(SCALING)
    weights = model.graph.initializer[0]
    weights.ClearField("float_data")
    weights.data_location = TensorProto.EXTERNAL
    for key, value in {"location": location, **entries}.items():
        weights.external_data.add(key=key, value=str(value))
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(model.SerializeToString())
    return path


def test_external_data_is_read_from_its_offset(tmp_path):
    (tmp_path / "données.bin").write_bytes(f32([0, 4, 5, 6, 0]).tobytes())
    path = save_with_external_data(tmp_path / "m.onnx", "données.bin", offset=4, length=12)
    assert_array_equal(run(path, f32([1, 1, 2]))[0], [4, 5, 12])
    with refused("cut short"):
        run(save_with_external_data(path, "données.bin", offset=12), f32([1, 1, 2]))
    with refused("absent.bin"):
        run(save_with_external_data(path, "absent.bin"), f32([1, 1, 2]))
    with refused("load the model from its path"):
        run(path.read_bytes(), f32([1, 1, 2]))


def test_external_data_must_be_in_the_models_folder(tmp_path):
    outside, folder = tmp_path / "outside.bin", tmp_path / "model"
    outside.write_bytes(f32([4, 5, 6]).tobytes())
    folder.mkdir()
    (folder / "link.bin").symlink_to(outside)
    for location in ["../outside.bin", outside, "link.bin"]:
        with refused("outside the model's folder"):
            run(save_with_external_data(folder / "m.onnx", location), f32([1, 1, 1]))


def test_a_model_and_its_data_may_both_be_links_into_one_folder(tmp_path):
    save_with_external_data(tmp_path / "blobs/1", "m.data")
    (tmp_path / "blobs/2").write_bytes(f32([4, 5, 6]).tobytes())
    (tmp_path / "snapshot").mkdir()
    for name, blob in {"m.onnx": "1", "m.data": "2"}.items():
        (tmp_path / "snapshot" / name).symlink_to(f"../blobs/{blob}")
    assert_array_equal(run(tmp_path / "snapshot/m.onnx", f32([1, 1, 1]))[0], [4, 5, 6])


def test_errors_give_the_scope_and_the_source_line():
    model = parse("g (float[2] x) => (float[2] y) { y = Softmax<axis=5>(x) }")
    node = model.graph.node[0]
    node.name = "/encoder/layer.0/Softmax"
    node.metadata_props.add(
        key="pkg.torch.onnx.stack_trace", value='File "a.py", line 3, in f\nFile "b.py", line 12, in g'
    )
    with refused("Softmax 'encoder/layer.0/Softmax' (b.py:12)"):
        imported(model)


def test_annotations_place_an_op():
    model, _ = single("Neg", 13, f32([1]), **{"__ipu_number": 2, "__pipeline_stage": 1, "__schedule_priority": 1.0})
    result = imported(model)
    result.program.set_entry("main", result.forward)
    assert result.program.ipus_per_replica == 3


def test_initializers_can_be_variables_and_integers_narrow():
    model = parse("""g (int64[3] i) => (int64[3] j, float[2] s, int64 y)
        <float[3] w = {1, 2, 3}, int64[1] from = {1}, int64[1] to = {9223372036854775807}> {
        j = Identity(i) g = Gather(w, i) s = Slice(g, from, to) y = ArgMax<keepdims=0>(s) }""")
    result = imported(model, initializers_as_variables=True, narrow_integers=True)
    assert [variable.name for variable in result.program.variables] == ["w"]
    assert result.output_types == [(np.int32, [3]), (np.float32, [2]), (np.int32, [])]


@pytest.mark.parametrize(("opset", "training", "draws"), [(10, False, False), (10, True, True), (13, True, False)])
def test_dropout_takes_the_seed_only_when_it_drops(opset, training, draws):
    model, _ = single("Dropout", opset, f32([1]))
    assert imported(model, training=training, seed_as_parameter=True).takes_seed == draws


def test_an_enormous_table_is_refused_before_it_is_made():
    with refused("Range", "past the limit"):
        evaluate("Range", 11, Known(0), Known(2**39), Known(1))
    with refused("Resize", "past the limit"):
        evaluate("Resize", 13, f32([1, 2]), None, None, Known([2**25]))


def test_the_backend_runs_single_nodes_and_names_its_devices():
    node = onnx.helper.make_node("Softmax", ["x"], ["y"])
    assert backend.run_node(node, [np.zeros((1, 2, 2), np.float32)], opset_version=11)["y"].max() == 0.25
    assert [backend.supports_device(device) for device in ("CPU", "IPU:0", "CUDA")] == [True, True, False]
    with refused("'CUDA'", "'IPU'"):
        backend.prepare(parse(SCALING), "CUDA")
    with refused("takes 1 inputs", "given 2"):
        run(parse(SCALING), f32([1, 2, 3]), f32([1, 2, 3]))
