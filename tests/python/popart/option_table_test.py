"""The table of options is complete, true to the code, and drives the refusals and warnings."""

import contextlib
import copy
import dataclasses
import enum
import functools
import inspect
import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

import popart
import popxl
import tilestep
from popart._option_rules import Api, keys_of, row_name, rule_of
from popart._option_table import DEVICE_OPTIONS, PATTERNS, SESSION_OPTIONS
from popart._record import Record
from popart_support import cpu, ipu_model, linear_model, options, parallel, randn, ready, refused, run, session
from tilestep import _core
from tilestep._core import Treatment

ROWS = [*(row for rows in SESSION_OPTIONS.values() for row in rows), *PATTERNS, *DEVICE_OPTIONS]
NAMES = [name for row in ROWS for name in row.names.split()]


def fields_of(record, path=""):
    """Each field's path, the record that has it, and its name there."""
    for name, value in vars(record).items():
        if isinstance(value, Record):
            yield from fields_of(value, f"{path}{name}.")
        else:
            yield path + name, record, name


FIELDS = [path for path, _, _ in fields_of(popart.SessionOptions()) if not keys_of(path)]


def treated(api, *treatments):
    return [path for path in FIELDS if rule_of(path, api).treatment in treatments]


def test_every_field_has_one_row_and_every_row_a_field():
    assert len(set(NAMES)) == len(NAMES)
    assert {row_name(path) for path in FIELDS} == {name for name in NAMES if "[" not in name}
    dictionaries = {field.name for field in dataclasses.fields(popart.SessionOptions) if field.type == dict[str, str]}
    assert {name.removesuffix("[*]") for name in NAMES if name.endswith("[*]")} == dictionaries | {"Patterns"}


def test_the_rows_of_patterns_and_devices_are_theirs():
    assert set(keys_of("Patterns")) - popart.Patterns(popart.PatternsLevel.All)._enabled == {
        "*",
        "DisableAttnDropoutBwd",
    }
    assert {"self", *keys_of("Ipu")} == set(inspect.signature(popart.DeviceManager.acquireAvailableDevice).parameters)


def test_the_importer_knows_every_annotation_of_the_builder():
    known = _core.known_annotations()
    source = "".join(inspect.getsource(module) for module in (popart._annotations, popart._ai_graphcore))
    assert set(re.findall(r'"(__\w*[a-z])"', source)) <= {each.name for each in known}
    assert all(hasattr(popart.Builder, each.method) for each in known if each.method)


def test_the_page_is_up_to_date():
    page = runpy.run_path(str(Path(__file__).with_name("options_page.py")))
    assert page["PAGE"].read_text() == page["current_page"](), "run options_page.py"


def popxl_session(device="ipu_model", opts=None):
    ir = popxl.Ir()
    for name, value in vars(opts or popart.SessionOptions()).items():
        if value != getattr(popart.SessionOptions(), name):
            setattr(ir._pb_ir.getSessionOptions(), name, value)
    with ir.main_graph:
        x = popxl.ops.host_load(popxl.h2d_stream((2,), popxl.float16))
        x = popxl.ops.pow2scale_cast_to_fp8(x, popxl.constant(0, popxl.int32), popxl.float8_143)
        popxl.ops.host_store(popxl.d2h_stream((2,), x.dtype), x)
    return popxl.Session(ir, device)


def popart_session(device=None, opts=None, **more):
    builder, loss = linear_model(randn(2))
    return ready(builder, [loss], loss=loss, device=device or ipu_model(), opts=opts, **more)


def use_much_of_popart(folder):
    builder = popart.Builder()
    x = builder.addInputTensor("FLOAT", [1, 2, 2], popart.InputSettings(popart.TileSet.IO), "x")
    weights = [builder.addInitializedInputTensor(randn(2)) for _ in range(2)]
    loss = builder.aiGraphcore.l1loss(builder.aiGraphcore.groupnormalization([x, *weights], 1)[:1], 1)
    session(builder, [loss])
    opts = parallel(2, 2, virtualGraphMode=popart.VirtualGraphMode.ExecutionPhases, enablePipelining=True)
    opts.enableExplicitIR(True)
    opts.accumulationAndReplicationReductionType = popart.ReductionType.Mean
    opts.instrumentWithHardwareCycleCounter = opts.enableLoadAndOffloadRNGState = True
    trained = ready(builder, [loss], loss=loss, optimizer=popart.Adam({}), device=ipu_model(2), opts=opts)
    run(trained, {x: randn(2, 2, 1, 2, 2)})
    trained.getCycleCount()
    trained.getRNGState()
    trained.modelToHost(folder / "saved.onnx")

    builder = popart.Builder()
    weight = builder.addInitializedInputTensor(np.float16([1, 2]))
    loss = builder.aiGraphcore.l1loss([builder.aiOnnx.tanh([weight])], 1)
    opts = options(automaticLossScalingSettings=popart.AutomaticLossScalingSettings(enabled=True))
    session(builder, [loss], loss=loss, optimizer=popart.SGD({"lossScaling": (1, False)}), opts=opts)


@pytest.mark.parametrize("api", Api)
def test_obeyed_options_are_read_and_the_others_are_not(api, monkeypatch, tmp_path):
    """Reads by the table, by PopART's checks of options against each other, by listing and by copying do not count."""
    passive = ("_option_table.py", "_option_rules.py", "dataclasses.py", "<string>", "copy.py", Path(__file__).name)
    checks = ("_check_schedule", "_check_training", "_check_option_values", "replicas", "_changed")
    read, plain = set(), Record.__getattribute__

    def watched(record, name):
        frame = sys._getframe(1)
        while frame.f_code.co_filename.endswith("_options.py"):  # A method of SessionOptions reads for its caller.
            frame = frame.f_back
        if not frame.f_code.co_filename.endswith(passive) and frame.f_code.co_name not in checks:
            read.add((type(record), name))
        return plain(record, name)

    monkeypatch.setattr(Record, "__getattribute__", watched)
    if api is Api.POPART:
        use_much_of_popart(tmp_path)
    else:
        popxl_session(opts=parallel(replicas=2))
    found = {path for path, record, name in fields_of(popart.SessionOptions()) if (type(record), name) in read}
    found = {path for path in found if ".shardingDomain." not in path}  # Each variable has a CommGroup too.
    obeyed = {path for path in treated(api, Treatment.Obeyed) if ".shardingDomain." not in path}
    assert found.intersection(FIELDS) == obeyed


def changed(path):
    """Options in which one field is not at its default, nor is the switch that it depends on."""
    opts = popart.SessionOptions()
    *owners, name = path.split(".")
    record = functools.reduce(getattr, owners, opts)
    value = getattr(record, name)
    if isinstance(value, enum.Enum):
        value = next(other for other in type(value) if other is not value)
    elif isinstance(value, bool | int | float):
        value = not value if isinstance(value, bool) else value + 2
    else:
        value = {
            "tensorLocationSettingsOverride": {"w": popart.TensorLocation(popart.TensorStorage.OffChip)},
            "customTransformApplierSettings": {"Fwd0": ["Mine"]},
            "excludedVirtualGraphs": [0],
            "toTrackTensors": ["x"],
        }[name]
    if owners == ["executionPhaseSettings"]:
        opts.virtualGraphMode, record.phases = popart.VirtualGraphMode.ExecutionPhases, 2
    if owners == ["batchSerializationSettings"]:
        record.factor = 2
    if owners == ["automaticLossScalingSettings"]:
        record.enabled = True
    if name in ("enableGradientAccumulation", "accumulationFactor"):
        opts.enableGradientAccumulation, opts.accumulationFactor = True, 2
    opts.globalReplicationFactor = 2
    setattr(record, name, copy.copy(value))
    return opts


SESSIONS = {Api.POPART: popart_session, Api.POPXL: popxl_session}


def cases(treatment):
    """One field for each row."""
    return [(api, path) for api in Api for path in {row_name(path): path for path in treated(api, treatment)}.values()]


@pytest.mark.parametrize(("api", "path"), cases(Treatment.Refused))
def test_a_refused_option_is_named(api, path):
    name = "enableGradientAccumulation" if path == "accumulationFactor" else row_name(path).split(".")[-1]
    with pytest.raises(popart.popart_exception, match=name):
        SESSIONS[api](opts=changed(path))


@pytest.mark.parametrize(("api", "path"), cases(Treatment.NotModelled))
def test_an_option_that_is_not_modelled_warns_by_name(api, path, caplog):
    SESSIONS[api](opts=changed(path))
    (warning,) = caplog.messages
    assert re.match(rf"{row_name(path)}\S* is not modelled", warning)


def test_defaults_and_the_interpreter_do_not_warn(caplog):
    popart_session()
    popxl_session()
    popart_session(opts=options(batchSerializationSettings=popart.BatchSerializationSettings(factor=1)))
    popart_session(cpu(), changed("weightTensorLocationSettings.location.storage"))
    popxl_session("cpu", changed("groupHostSync"))
    assert caplog.messages == []


@pytest.mark.parametrize("api", Api)
def test_keys_of_poplar(api, caplog, monkeypatch):
    monkeypatch.setenv("POPLAR_ENGINE_OPTIONS", '{"target.extendedMemory": "true"}')
    SESSIONS[api](opts=options(engineOptions={"debug.instrument": "true"}, gclOptions={"method": "ring"}))
    named = [message.split()[0] for message in caplog.messages]
    assert named == ["engineOptions[target.extendedMemory]", "gclOptions[method]"]
    with refused("Unrecognised option 'PartialsType' in convolutionOptions; did you mean 'partialsType'?"):
        SESSIONS[api](opts=options(convolutionOptions={"PartialsType": "half"}))


def annotated_product(priority):
    builder = popart.Builder()
    x = builder.addInputTensor("FLOAT", [2, 2], "x")
    with builder.outputTensorLocation(popart.TensorLocation(popart.TensorStorage.OffChip)), priority(builder):
        y = builder.aiOnnx.matmul([builder.aiOnnx.relu([x]), x])
    builder.setSerializeMatMul({y}, "output_channels", 2)
    builder.addOutputTensor(y)
    return builder.getModelProto(), y


@pytest.mark.parametrize("front_end", ["popart", "onnx"])
@pytest.mark.parametrize(
    ("backend", "priority", "named"),
    [
        ("emu", lambda builder: builder.schedulePriority(1.0), ["(schedulePriority),"]),
        ("emu", contextlib.nullcontext, []),
        ("interp", lambda builder: builder.schedulePriority(1.0), []),
    ],
)
def test_annotations_that_are_not_modelled_warn_once(front_end, backend, priority, named, caplog):
    (model, y), inputs = annotated_product(priority), {"x": np.float32([[1, -1], [2, 3]])}
    with tilestep.configure(backend=backend):
        if front_end == "onnx":
            once = tilestep.Session(model, tiles=4).run
        else:
            once = functools.partial(run, ready(model, [y], device=ipu_model()))
        assert once(inputs)[y].tolist() == once(inputs)[y].tolist() == [[1, -1], [8, 7]]
    assert [message.split()[1] for message in caplog.messages] == named


@pytest.mark.parametrize(
    ("excluded", "gradient"), [([], [[-3, 1], [1, -3]]), (["SoftMaxGradDirect"], [[-2, 2], [2, -2]])]
)
def test_a_node_can_exclude_the_fused_gradient(excluded, gradient):
    """Four equal logits have p = 1/4. Fused: p - onehot. True, for two labels in one softmax: 2p - onehot."""
    builder = popart.Builder()
    w, labels = (
        builder.addInitializedInputTensor(np.zeros((2, 2), np.float32), "w"),
        builder.addInputTensor("INT32", [2]),
    )
    p = builder.aiOnnx.softmax([w], axis=0)
    builder.excludePatterns(p, excluded)
    loss = builder.aiGraphcore.nllloss([p, labels], popart.ReductionType.Sum)
    found = run(ready(builder, ["Gradient___w"], loss=loss), {labels: np.int32([0, 1])})["Gradient___w"]
    np.testing.assert_allclose(4 * found, gradient, rtol=1e-6)
