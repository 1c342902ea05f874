"""Sessions: their devices, options, streams and variables."""

import numpy as np
import pytest

import popart
import popxl
import tilestep
from popxl import ops
from popxl_support import assert_matches, floats, run, store


def echo(ir, trips):
    """Adds a loop that stores twice what it loads."""
    with ir.main_graph:
        streams = popxl.h2d_stream((2,), popxl.float32), popxl.d2h_stream((2,), popxl.float32)
        ops.repeat(ir.create_graph(lambda: ops.host_store(streams[1], ops.host_load(streams[0]) * 2)), trips)
    return streams


def counter(data=0):
    ir = popxl.Ir()
    with ir.main_graph:
        count = popxl.variable(data)
        count += 1
    return ir, count


@pytest.mark.usefixtures("backend")
class TestRunning:
    @pytest.mark.parametrize(
        ("transfers", "replicas", "shape"), [(1, 1, ()), (3, 1, (3,)), (1, 2, (2,)), (3, 2, (3, 2))]
    )
    def test_host_arrays_have_axes_for_transfers_and_replicas(self, transfers, replicas, shape):
        ir = popxl.Ir(replicas)
        ir.num_host_transfers = transfers
        source, sink = echo(ir, transfers)
        with popxl.Session(ir, "ipu_model") as session:
            assert_matches(session.run({source: floats(*shape, 2).astype(np.float64)})[sink], 2 * floats(*shape, 2))

    def test_cursors_wrap_and_start_again_with_each_run(self):
        ir = popxl.Ir()
        ir.num_host_transfers = 2
        source, sink = echo(ir, 4)
        data, outputs = floats(3, 2), {sink: np.zeros((4, 2), np.float32)}
        with popxl.Session(ir) as session:
            for _ in range(2):
                session.run_with_outputs({source: data}, outputs)
        assert_matches(outputs[sink], 2 * data[[0, 1, 2, 0]])

    def test_variables_follow_attachment(self):
        ir, count = counter()
        session = popxl.Session(ir)
        with session:
            session.run()
            assert not count.in_sync_with_ipu
            first = session.get_tensor_data(count)
            assert count.in_sync_with_ipu
            with session:
                session.run()
            assert session.is_attached
        assert (session.is_attached, first, session.get_tensor_data(count)) == (False, 1, 2)

        session.write_variable_data(count, 10)
        with pytest.raises(ZeroDivisionError), session:  # noqa: PT012
            session.run()
            raise ZeroDivisionError
        with session:
            session.run()
        session.weights_to_host_on_exit = False
        with session:
            session.run()
        assert session.get_tensor_data(count) == 11

    def test_a_memory_map_is_the_hosts_copy(self, tmp_path):
        np.int32([1, 2]).tofile(path := tmp_path / "weights")
        mapped = np.memmap(path, np.int32, "r+")
        ir, count = counter(mapped)
        with popxl.Session(ir) as session:
            session.run()
        assert session.get_tensor_data(count) is mapped
        assert np.fromfile(path, np.int32).tolist() == [2, 3]

        with popxl.Session(counter(np.memmap(path, np.int32, "r"))[0]) as session:
            session.run()
            with pytest.raises(popart.popart_exception, match="read-only"):
                session.weights_to_host()
        assert np.fromfile(path, np.int32).tolist() == [2, 3]
        with pytest.raises(ValueError, match="64-bit"):
            counter(np.memmap(path, np.int64, "r"))

    def test_the_classic_api_runs_an_ir(self):
        ir = popxl.Ir()
        source, sink = echo(ir, 3)
        ir._pb_ir.setDataFlow(popart.DataFlow(3, {sink.tensor_id: popart.AnchorReturnType("All")}))
        session = popart.InferenceSession.fromIr(ir._pb_ir, popart.DeviceManager().createIpuModelDevice({}))
        session.prepareDevice()
        anchors = session.initAnchorArrays()
        session.run(popart.PyStepIO({source.tensor_id: floats(3, 2)}, anchors))
        assert_matches(anchors[sink.tensor_id], 2 * floats(3, 2))


def test_a_session_freezes_the_ir_and_drops_what_is_never_called(ir):
    source, sink = echo(ir, 1)
    unused = popxl.h2d_stream((), popxl.bool)
    ir.create_graph(lambda: store(ops.host_load(unused)) and None)
    constant = popxl.constant([1, 2])
    session = popxl.Session(ir)
    assert session.expected_inputs() == ir.get_all_h2d_streams() == {source}
    assert set(session.create_host_outputs()) == ir.get_all_d2h_streams() == {sink}
    assert session.get_tensor_data(constant).tolist() == [1, 2]
    with pytest.raises(popart.popart_exception, match=r"^The Ir cannot be changed"):
        ops.negate(constant)


def test_devices(monkeypatch):
    ir = popxl.Ir(3)
    echo(ir, 1)
    model = popxl.Session(ir, "ipu_model")._device
    assert (model.numIpus, model.tilesPerIPU) == (4, 4)
    with pytest.raises(ValueError, match=r"^For a cpu device, multiple devices"):
        popxl.Session(ir, "cpu")
    with pytest.raises(ValueError, match=r"^Incorrect device type provided.*did you mean 'ipu_model'"):
        popxl.Session(ir, "ipumodel")
    with pytest.raises(RuntimeError, match=r"^The Ir .* has no graphs"):
        popxl.Session(popxl.Ir())

    first, second = (popxl.Session(counter()[0], "ipu_hw") for _ in range(2))
    with first, second:
        assert (first._device.tilesPerIPU, first._device.id != second._device.id) == (1472, True)
    monkeypatch.setenv("POPXL_OFFLINE_DEVICE", "ipu2")
    with pytest.raises(popart.popart_exception, match="offline"), popxl.Session(counter()[0], "ipu_hw"):
        pass


def test_the_model_runs_a_program_that_is_too_large_and_says_so(caplog):
    ir, count = counter(np.arange(2**20, dtype=np.int32))
    with popxl.Session(ir, "ipu_model") as session:
        session.run()
    assert (session.get_tensor_data(count) == np.arange(2**20) + 1).all()
    assert caplog.messages[0].startswith("The IPU model runs this program, but the program does not fit: tile 0")
    with tilestep.configure(set={"tile.count": 4}), pytest.raises(popart.OutOfMemoryException):
        popxl.Session(counter(np.zeros(2**20, np.int32))[0], "ipu_hw")


@pytest.mark.parametrize(
    "options",
    [
        {"enablePipelining": True},
        {"groupNormStridedChannelGrouping": True},
        {"syntheticDataMode": popart.SyntheticDataMode.Zeros},
        {"enableGradientAccumulation": True, "accumulationFactor": 2},
        {"enableDistributedReplicatedGraphs": True, "globalReplicationFactor": 2},
    ],
    ids=lambda options: next(iter(options)),
)
def test_options_that_would_change_the_results_are_refused(options):
    ir, _ = counter()
    for name, value in options.items():
        setattr(ir._pb_ir.getSessionOptions(), name, value)
    with pytest.raises(popart.popart_exception, match=f"^The session option {next(iter(options))} .* not supported"):
        popxl.Session(ir)


@pytest.mark.parametrize(
    ("options", "own", "are_half"),
    [
        ({"partialsTypeMatMuls": "half"}, None, False),
        ({"convolutionOptions": {"partialsType": "half"}}, None, True),
        ({"convolutionOptions": {"partialsType": "half"}}, ["float"], False),
    ],
)
def test_convolutions_have_their_own_partials(options, own, are_half):
    """A sum that is 0 in the end, but that overflows float16 on the way; once forwards, and once backwards."""

    def build(x, weight):
        graph = x.ir.create_graph(lambda t, w: ops.conv(t, w, partials_types=own), x[:, :1], weight.reshape((64, 1, 1)))
        backward = popxl.transforms.autodiff(graph, grads_required=graph.inputs[:1])
        for name, value in options.items():
            setattr(x.ir._pb_ir.getSessionOptions(), name, value)
        return ops.conv(x, weight, partials_types=own), *ops.call(backward.graph, x, weight.reshape((64, 1, 1)))

    x = np.repeat(np.float16([300, -300]), 32).reshape(1, 64, 1)
    assert [np.isfinite(y).all() for y in run(build, x, np.abs(x))] == [not are_half] * 2


@pytest.mark.parametrize(
    ("data", "kind", "message"),
    [
        (None, ValueError, "Unexpected/Missing"),
        (floats(2, 2, 2), ValueError, "Dimension 0"),
        (floats(3, 1, 2), ValueError, "Dimension 1"),
        (floats(3, 2, 1, 2), ValueError, "Shape mismatch for"),
        (np.ones((3, 2, 2), np.float16), popart.popart_exception, "Type discrepancy"),
    ],
)
def test_bad_inputs(data, kind, message):
    ir = popxl.Ir(2)
    ir.num_host_transfers = 3
    source, _ = echo(ir, 3)
    with popxl.Session(ir, "ipu_model") as session, pytest.raises(kind, match=f"^{message}"):
        session.run({} if data is None else {source: data})


@pytest.mark.parametrize("data", [[1.5, 2], [2**31, 0]])
def test_python_numbers_must_fit_an_integer_stream(ir, data):
    source = popxl.h2d_stream((2,), popxl.int32)
    sink = store(ops.host_load(source))
    with popxl.Session(ir) as session:
        assert session.run({source: [1.0, 2]})[sink].tolist() == [1, 2]
        with pytest.raises(ValueError, match="numbers that its dtype cannot hold"):
            session.run({source: data})


def test_bad_uses_of_variables():
    ir, count = counter([0, 0])
    session = popxl.Session(ir)
    with pytest.raises(ValueError, match=r"^Must be attached to device"):
        session.run()
    with pytest.raises(TypeError, match="dtype"):
        session.write_variable_data(count, np.int64([1, 2]))
    with pytest.raises(ValueError, match="shape"):
        session.write_variable_data(count, 1)
    with pytest.raises(ValueError, match="another Ir"):
        session.get_tensor_data(counter()[1])
    with pytest.raises(TypeError, match="is not a Variable or a Constant"):
        session.get_tensor_data(ir.main_graph.tensors[-1])


def test_a_timing_only_session_says_so_once_and_never_writes_a_memory_map(tmp_path, caplog):
    np.float32([1, 2]).tofile(tmp_path / "w")
    ir = popxl.Ir()
    with ir.main_graph:
        w = popxl.variable(np.memmap(tmp_path / "w", np.float32, "r+"))
        popxl.ops.add_(w, popxl.constant(1.0))
    with tilestep.configure(timing_only=True), popxl.Session(ir, "ipu_model") as session:
        session.run()
        session.write_variable_data(w, np.float32([0, 0]))
        session.run()
    assert np.fromfile(tmp_path / "w", np.float32).tolist() == [1, 2]
    assert ["not results" in message for message in caplog.messages] == [True]
