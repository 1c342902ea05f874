"""The classes that only hold settings."""

import copy

import numpy as np
import pytest

import popart
from popart import AnchorReturnType, CommGroup, CommGroupType, TensorStorage
from popart_support import ipu_model, refused


def test_options_keep_their_fields_and_types():
    opts = popart.SessionOptions()
    with pytest.raises(AttributeError, match="did you mean 'enablePipelining'"):
        opts.enablePipeline = True
    for name, value in (
        ("accumulationFactor", 1.5),
        ("virtualGraphMode", 1),
        ("dotChecks", "Final"),
        ("virtualGraphSplitRatios", ["half"]),
        ("bufferingDepthMap", {"x": "2"}),
        ("tensorLocationSettingsOverride", {"w": TensorStorage.OffChip}),
    ):
        with pytest.raises(TypeError, match=name):
            setattr(opts, name, value)
    opts.replicatedGraphCount, opts.outlineThreshold, opts.enableOutlining = np.int64(2), -1, 0
    assert (opts.replicatedGraphCount, opts.outlineThreshold, opts.enableOutlining) == (2, -1.0, False)


def test_nested_settings_and_dicts_update_in_place_but_lists_do_not():
    opts = popart.SessionOptions()
    opts.engineOptions["key"] = "value"
    opts.weightTensorLocationSettings.location.storage = TensorStorage.OffChip
    opts.virtualGraphSplitRatios.append(1.0)
    assert (opts.engineOptions, opts.virtualGraphSplitRatios) == ({"key": "value"}, [])
    assert opts.weightTensorLocationSettings == popart.TensorLocationSettings(TensorStorage.OffChip)
    assert copy.deepcopy(opts) == opts != popart.SessionOptions()


def test_explicit_ir_sets_and_clears_three_options():
    opts = popart.SessionOptions()
    for enable in (True, False):
        opts.enableExplicitIR(enable)
        assert [opts.useHostCopyOps, opts.enableExplicitMainLoops, opts.explicitRecomputation] == [enable] * 3


def test_tensor_location_overloads():
    short = popart.TensorLocation(TensorStorage.OffChip, popart.ReplicatedTensorSharding.On)
    compute = popart.TileSet.Compute
    assert short == popart.TensorLocation(TensorStorage.OffChip, compute, compute, popart.ReplicatedTensorSharding.On)
    with pytest.raises(TypeError, match="incompatible function arguments"):
        popart.TensorLocation("OffChip")


def test_tensor_info():
    info = popart.TensorInfo(np.zeros((2, 3), np.float16))
    assert info == popart.TensorInfo("FLOAT16", [2, 3]) == popart.TensorInfo(popart.DataType.FLOAT16, (2, 3))
    assert (info.data_type(), info.data_type_lcase(), info.nbytes(), info.dim(1)) == ("FLOAT16", "float16", 12, 3)
    assert {popart.TensorInfo(name, []).data_type() for name in ("float", "FLOAT32", "float32", np.float32)} == {
        "FLOAT"
    }
    with pytest.raises(TypeError, match="expected a data type"):
        popart.TensorInfo(None, [])
    with refused("No string FLAOT registered in map to DataType; did you mean 'FLOAT'"):
        popart.TensorInfo("FLAOT", [])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: popart.DataFlow(0, ["x"]), "'Batches per step' must be greater than zero"),
        (lambda: AnchorReturnType("Some"), "Invalid anchor return type ID supplied"),
        (lambda: AnchorReturnType("EveryN"), "Must specify return period"),
        (lambda: AnchorReturnType("All", 2), "A return period should not be supplied"),
        (lambda: AnchorReturnType("EveryN", 0), "Anchor return period must be greater than zero"),
        (lambda: popart.DataFlow(2, {"x": AnchorReturnType("EveryN", 3)}), "Return period must be <= to the number"),
        (lambda: popart.DataFlow(4, ["x"], AnchorReturnType("EveryN", 3)), "Return period must be a factor of"),
        (lambda: popart.Patterns(["InPlaces"]), "Unrecognised pattern name 'InPlaces'; did you mean 'InPlace'"),
        (lambda: popart.DeviceManager().createIpuModelDevice({"numIpu": 2}), "Invalid option `numIpu'"),
        (lambda: ipu_model(ipus="two"), "Invalid value 'two' for option `numIPUs'"),
        (lambda: ipu_model(tiles=2000), "Invalid device"),
    ],
)
def test_bad_settings(make, message):
    with refused(message):
        make()


def test_patterns_by_level_name_and_attribute():
    patterns = popart.Patterns(["PreUniRepl"]).enableRuntimeAsserts(False)
    patterns.InPlace = True
    assert (patterns.PreUniRepl, patterns.isPatternEnabled("InPlace"), patterns.OpToIdentity) == (True, True, False)
    with pytest.raises(AttributeError, match="did you mean 'InPlace'"):
        patterns.InPlaces = False
    assert popart.Patterns().SoftMaxGradDirect
    assert not popart.Patterns(popart.PatternsLevel.Minimal).SoftMaxGradDirect


@pytest.mark.parametrize(
    ("settings", "groups"),
    [
        (popart.VariableSettings(), [[0, 1, 2, 3, 4, 5, 6, 7]]),
        (popart.VariableSettings(CommGroup(CommGroupType.Consecutive, 4)), [[0, 1, 2, 3], [4, 5, 6, 7]]),
        (popart.VariableSettings(CommGroup(CommGroupType.Orthogonal, 4)), [[0, 2, 4, 6], [1, 3, 5, 7]]),
        (popart.VariableSettings(CommGroup(CommGroupType.Ungrouped, 0)), [[replica] for replica in range(8)]),
        (popart.VariableSettings(2, 2, popart.VariableRetrievalMode.OnePerGroup), [[0, 2], [1, 3], [4, 6], [5, 7]]),
    ],
)
def test_variable_groups(settings, groups):
    assert settings.groups(8) == groups
    assert [settings.getGroupRepresentative(index) for index in range(len(groups))] == [group[0] for group in groups]
    assert settings.shapeOnReplica(settings.shapeOnHost([3], 8), 8, "w") == [3]


def test_a_model_device():
    with ipu_model("3", 0) as device:
        assert (device.type, device.numIpus, device.tilesPerIPU) == (popart.DeviceType.IpuModel, 3, 1472)
        assert device.isAttached
    assert not device.isAttached


def test_hardware_is_held_until_it_is_detached():
    manager = popart.DeviceManager()
    with manager.acquireAvailableDevice(2) as first, manager.acquireAvailableDevice(2) as second:
        assert not set(first.driverIds) & set(second.driverIds)
        assert manager.tryAcquireDeviceById(first.driverIds[0]) is None
        waiting = manager.acquireDeviceById(first.id, connectionType=popart.DeviceConnectionType.OnDemand)
        assert not waiting.attach()
        with refused("Failed to acquire device"):
            manager.acquireAvailableDevice(256)
    with waiting:
        assert waiting.attach()


def test_device_requests_check_their_argument_types():
    manager = popart.DeviceManager()
    with pytest.raises(TypeError, match="connectionType"):
        manager.acquireAvailableDevice(1, connectionType="OnDemand")
    with pytest.raises(TypeError, match="pattern"):
        manager.enumerateDevices(2)


def test_supported_operations_come_from_the_operator_table():
    supported = {(op.domain, op.type, op.version) for op in popart.getSupportedOperations(False)}
    assert {("ai.onnx", "Softmax", 1), ("ai.onnx", "Softmax", 11), ("ai.graphcore", "Nll", 1)} <= supported
    unsupported = {op.type for op in popart.getUnsupportedOperations(10)}
    assert "StringNormalizer" in unsupported
    assert "Conv" not in unsupported
