import numpy as np
import onnx
import pytest

import popart
from popart_support import randn, ready, refused, run


def model_of(builder):
    return onnx.load_from_string(builder.getModelProto())


def attributes_of(node):
    return {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute if "source" not in each.name}


@pytest.fixture
def builder():
    return popart.Builder()


@pytest.fixture
def x(builder):
    return builder.addInputTensor("FLOAT", [2, 4])


def test_ids_come_from_types_and_scopes_but_not_from_op_names(builder, x):
    assert [x, builder.addInputTensor(popart.TensorInfo("FLOAT", []))] == ["input", "input/1"]
    assert builder.addInitializedInputTensor(randn(2)) == "init_input"
    assert [builder.aiOnnx.sin([x], "name") for _ in range(3)] == ["Sin:0", "Sin:0/1", "Sin:0/2"]
    assert [builder.aiOnnx.split([x], 2) for _ in range(2)][1] == ["Split:0/1", "Split:1/1"]
    with builder.nameScope("a"), builder.nameScope("b"):
        assert builder.addInputTensor("INT32", [1], "label") == "a/b/label"
        assert builder.aiOnnx.exp([x]) == "a/b/Exp:0"
        assert builder.aiGraphcore.l1loss([x], 0.1, debugContext="loss") == "a/b/L1:0"
    assert [node.name for node in model_of(builder).graph.node][-4:] == ["", "", "a/b/Exp", "a/b/loss"]


def test_ids_avoid_ancestors_and_descendants_but_not_siblings(builder, x):
    first, second = builder.createSubgraphBuilder(), builder.createSubgraphBuilder()
    assert first.addUntypedInputTensor() == second.addUntypedInputTensor() == "input/1"
    assert builder.addInputTensor("FLOAT", [1]) == "input/2"


def test_the_model_is_valid_onnx_and_can_be_extended(builder, x, tmp_path):
    with builder.virtualGraph(1):
        y = builder.aiOnnx.matmul([x, builder.addInitializedInputTensor(randn(4, 3))])
    builder.addOutputTensor(y)
    onnx.checker.check_model(model_of(builder), full_check=True)
    builder.saveModelProto(tmp_path / "model.onnx")

    again = popart.Builder(str(tmp_path / "model.onnx"))
    z = again.aiOnnx.matmul([again.aiOnnx.transpose([y]), x])
    assert (z, again.getTensorShape(z), again.getVirtualGraph(y)) == ("MatMul:0/1", [3, 4], 1)
    assert again.getTrainableTensorIds() == ["init_input"]


@pytest.mark.parametrize("source", [b"\xff\xff", "no such file.onnx", b""])
def test_a_bad_model_is_refused(source):
    with refused("Failed to load a ModelProto"):
        popart.Builder(source)


def test_the_first_use_fixes_the_opset(builder):
    assert builder.aiOnnxOpset9.version == builder.aiOnnx.version == 9
    with pytest.raises(RuntimeError, match=r"^Invalid opset '"):
        builder.aiOnnxOpset11  # noqa: B018
    assert popart.Builder().aiOnnx.version == 10
    with pytest.raises(AttributeError, match="opset 6 has no operator 'sin'"):
        popart.Builder(opsets={"ai.onnx": 6, "ai.graphcore": 1}).aiOnnx.sin  # noqa: B018


def test_positional_arguments_are_outputs_then_required_then_optional_attributes(builder):
    image = builder.addInputTensor("FLOAT", [1, 1, 6, 6])
    (pooled,) = builder.aiOnnx.maxpool([image], 1, (3, 3), 1, [], np.array([0, 0, 1, 1]), 0, [2, 2], "pool")
    node = model_of(builder).graph.node[0]
    assert (node.name, pooled) == ("pool", "MaxPool:0")
    expected = {"kernel_shape": [3, 3], "ceil_mode": 1, "pads": [0, 0, 1, 1], "storage_order": 0, "strides": [2, 2]}
    assert attributes_of(node) == expected


def test_wrong_calls_fail_at_once(builder, x):
    with refused("Add has invalid number of inputs"):
        builder.aiOnnx.add([x])
    with refused("Unknown tensor 'inpt'; did you mean 'input'"):
        builder.aiOnnx.relu(["inpt"])
    with refused("No numpy type float64 registered"):
        builder.addInitializedInputTensor(np.zeros(2))
    with refused("Length of strides vector 1 != number of spatial dimensions 2"):
        builder.aiOnnx.averagepool([builder.addInputTensor("FLOAT", [1, 1, 4, 4])], [2, 2], strides=[1])
    for call in (
        lambda: builder.aiOnnx.relu(x),
        lambda: builder.aiOnnx.concat([x, x]),
        lambda: builder.aiOnnx.softmax([x], axis=0.5),
        lambda: builder.aiOnnx.softmax([x], axes=1),
        lambda: builder.addInputTensor("FLOAT"),
    ):
        with pytest.raises(TypeError):
            call()
    assert builder.getValueTensorIds() == []


def test_shapes_are_known_at_once(builder, x):
    shape = builder.aiOnnx.shape([builder.aiOnnx.transpose([x])])
    assert builder.getTensorShape(shape) == [2]
    assert builder.getTensorShape(builder.aiOnnx.reshape([x, shape])) == [4, 2]
    assert builder.getTensorShape(builder.reshape_const(builder.aiOnnx, [x], [-1, 1])) == [8, 1]
    gamma = builder.addInitializedInputTensor(randn(4))
    outputs = builder.aiGraphcore.groupnormalization([x, gamma, gamma], 2)
    assert [builder.getTensorShape(each) for each in outputs] == [[2, 4], [4], [4]]
    assert builder.getTensorDtypeString(builder.aiOnnx.cast([outputs[0]], "FLOAT16")) == "float16"


def test_shapes_follow_from_external_data(builder, x, tmp_path):
    shape = builder.addInitializedInputTensor(np.int64([4, 2]))
    builder.saveInitializersExternally([shape], tmp_path / "data")
    for each in (builder, popart.Builder(builder.getModelProto())):
        assert each.getTensorShape(each.aiOnnx.reshape([x, shape])) == [4, 2]


def test_shapes_follow_through_a_loaded_models_functions():
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17, "local": 1]>
        main (float[2, 3] x) => (float[A, B] y) { y = local.Flip(x) }
        <domain: "local", opset_import: ["": 17]> Flip (a) => (b) { b = Transpose(a) }""")
    assert popart.Builder(model.SerializeToString()).getTensorShape("y") == [3, 2]


def test_a_symbolic_shape_is_left_to_the_session(builder):
    y = builder.aiOnnx.neg([builder.addInputTensor("FLOAT", [-1, 2], "x")])
    with refused(f"The shape of {y} is not known, because the input x has symbolic dimensions"):
        builder.getTensorShape(y)


def test_integers_of_both_widths_can_be_mixed(builder):
    total = builder.aiOnnx.add([builder.addInputTensor("INT32", [3]), builder.aiOnnx.constant(np.int64(1))])
    assert builder.getTensorShape(total) == [3]


def test_inputs_are_copied(builder):
    shape, value = [2], np.ones(2, np.float32)
    x, w = builder.addInputTensor(popart.TensorInfo("FLOAT", shape)), builder.addInitializedInputTensor(value)
    shape.insert(0, 5)
    value[:] = 7
    assert builder.getTensorShape(x) == [2]
    assert run(ready(builder, [y := builder.aiOnnx.add([x, w])]), {x: value})[y].tolist() == [8, 8]


def test_settings_go_in_the_metadata(builder):
    settings = popart.InputSettings(popart.TileSet.IO, popart.ExchangeStrategy.OverlapLoops)
    builder.addInputTensor(popart.TensorInfo("FLOAT", [1]), settings, "x")
    groups = popart.VariableSettings(popart.CommGroup(popart.CommGroupType.Orthogonal, 2))
    builder.addInitializedInputTensor(randn(2, 3), groups, "w")
    assert {entry.key: entry.value for entry in model_of(builder).metadata_props} == {
        "__tile_set/x": "1",
        "__exchange_strategy/x": "2",
        "__replicated_stream_mode/x": "1",
        "__comm_group_type/w": "2",
        "__comm_group_size/w": "2",
        "__variable_settings/w": "0",
    }


def test_contexts_nest_and_calls_tag_one_node(builder, x):
    with builder.virtualGraph(1), builder.pipelineStage(4):
        with builder.virtualGraph(2):
            inner = builder.aiOnnx.relu([x])
        outer = builder.aiOnnx.relu([x])
    parts = builder.aiOnnx.split([x], 2)
    builder.virtualGraph(set(parts), 3)
    builder.recomputeOutputInBackwardPass(inner)
    assert not builder.hasVirtualGraph()
    assert [attributes_of(node) for node in model_of(builder).graph.node] == [
        {"__ipu_number": 2, "__pipeline_stage": 4, "__recompute_output_in_backward_pass": 2},
        {"__ipu_number": 1, "__pipeline_stage": 4},
        {"__ipu_number": 3},
    ]
    with refused("Node already has attribute"):
        builder.virtualGraph(outer, 0)
    with refused("Could not find a node with outputs"):
        builder.pipelineStage(parts[0], 0)


def test_node_attributes_can_be_read_and_removed(builder, x):
    y = builder.aiOnnx.relu([x])
    for name, value in {"i": 3, "f": 0.5, "s": "text", "is": [1, 2], "fs": [0.25], "ss": ["a"]}.items():
        builder.addNodeAttribute(name, value, {y})
    assert builder.getInt64NodeAttribute("i", {y}) == 3
    assert builder.getFloatVectorNodeAttribute("fs", {y}) == [0.25]
    assert builder.getStringVectorNodeAttribute("ss", {y}) == ["a"]
    with refused("Attribute f is not an integer"):
        builder.getInt64NodeAttribute("f", {y})
    builder.removeNodeAttribute("s", {y})
    assert builder.getAllNodeAttributeNames({y}) == ["i", "f", "is", "fs", "ss"]


def test_errors_name_the_line_that_made_the_op(builder, x):
    line = test_errors_name_the_line_that_made_the_op.__code__.co_firstlineno + 2
    y = builder.aiOnnx.matmul([x, x])
    with pytest.raises(popart.popart_exception, match=rf"builder_test\.py:{line}"):
        ready(builder, [y])


def test_a_call_is_differentiable(builder, x):
    callee = builder.createSubgraphBuilder()
    callee.addInputTensorFromParentGraph(x)
    callee.addOutputTensor(callee.aiOnnx.mul([x, callee.addUntypedInputTensor()]))
    with refused("For CallOp 'f', number of inputs (1)"):
        builder.aiGraphcore.call([x], 1, callee, "f")
    (square,) = builder.aiGraphcore.call([x, x], 1, callee)
    (cube,) = builder.aiGraphcore.call([square, x], 1, callee)
    assert builder.getTensorShape(cube) == [2, 4]
    loss, data = builder.aiGraphcore.identityloss([cube], popart.ReductionType.Sum), randn(2, 4)
    anchors = run(ready(builder, [cube, "Gradient___" + x], loss=loss), {x: data})
    np.testing.assert_allclose(anchors[cube], data**3, rtol=1e-6)
    np.testing.assert_allclose(anchors["Gradient___" + x], 3 * data**2, rtol=1e-6)


def test_branches_read_the_parents_tensors(builder, x):
    condition = builder.addInputTensor("BOOL", [])
    branches = []
    for method in ("neg", "abs"):
        branch = builder.createSubgraphBuilder()
        branch.addInputTensorFromParentGraph(x)
        branch.addOutputTensor(getattr(branch.aiOnnx, method)([x]))
        branches.append(branch)
    (y,) = builder.aiOnnx.logical_if([condition], 1, *branches)
    data = randn(2, 2, 4)
    anchors = run(ready(builder, [y], batches=2), {x: data, condition: np.array([True, False])})
    np.testing.assert_array_equal(anchors[y], [np.abs(data[0]), -data[1]])


def test_a_loop_carries_values(builder, x):
    body = builder.createSubgraphBuilder()
    body.addInputTensor("INT64", [])
    body.addOutputTensor(body.addInputTensor("BOOL", []))
    body.addOutputTensor(body.aiOnnx.add([body.addUntypedInputTensor(), x]))
    trips, go_on = builder.aiOnnx.constant(np.array(3)), builder.aiOnnx.constant(np.array(True))
    (y,) = builder.aiOnnx.loop([trips, go_on, x], 1, body)
    assert builder.getTensorShape(y) == [2, 4]
    np.testing.assert_allclose(run(ready(builder, [y]), {x: randn(2, 4)})[y], 4 * randn(2, 4), rtol=1e-6)


def test_the_graph_transformer_changes_types_everywhere(builder, x):
    w = builder.addInitializedInputTensor(np.full(4, 2049, np.float32))
    y = builder.aiOnnx.mul([builder.aiOnnx.cast([x], "FLOAT"), w])
    y = builder.aiOnnx.add([y, builder.aiOnnx.constant(np.zeros(1, np.float32))])
    builder.addInputTensor("FLOAT", [1], "unused")
    transformer = popart.GraphTransformer(builder.getModelProto())
    transformer.convertFloatsToHalfs()
    transformer.convertInitializersToConstants([w])
    transformer.removeUnusedInputs()
    assert popart.Builder(transformer.getModelProto()).getInputTensorIds() == [x]
    result = run(ready(transformer.getModelProto(), [y]), {x: np.ones((2, 4), np.float16)})[y]
    assert (result.dtype, result[0, 0]) == (np.float16, 2048)


def test_narrowing_a_large_integer_needs_clipping(builder):
    builder.addInitializedInputTensor(np.array([2**40, 5]))
    transformer = popart.GraphTransformer(builder.getModelProto())
    with refused("In convertINT64ToINT32"):
        transformer.convertINT64ToINT32()
    transformer.convertINT64ToINT32(clip=True)
    tensor = onnx.load_from_string(transformer.getModelProto()).graph.initializer[0]
    assert onnx.numpy_helper.to_array(tensor).tolist() == [2**31 - 1, 5]
