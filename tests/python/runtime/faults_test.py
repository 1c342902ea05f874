"""Ctrl-C, kills, full disks and threads. What might hang or die does so in a child process."""

import multiprocessing
import os
import queue
import resource
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import popart
import tilestep
from popart_support import ipu_model, linear_model, randn, ready, run

ENDLESS = {"tiles": 4, "batches": 2**30, "no_host_io": True, "dim": {"rows": 2}}
PATIENCE_SECONDS = 60


def exit_code_of(work):
    """Of a child that does `work`; None if it hangs."""
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join(PATIENCE_SECONDS)
    code = child.exitcode
    child.kill()
    return code


def layer_session(layer, **options):
    return tilestep.Session(layer, tiles=2, dim={"rows": 64}, **options)


def recorded(layer):
    session = layer_session(layer, profile="source")
    session.run()
    return session.profile()


def training():
    builder, loss = linear_model(randn(256))
    return ready(builder, [loss], loss=loss)


WRITERS = {
    "profile.pop": lambda layer, path: lambda: layer_session(layer, profile=path.parent).run(),
    "outputs.npz": lambda layer, path: layer_session(layer, outputs=path).run,
    "waves.vcd": lambda layer, path: layer_session(layer, clocked=True, vcd=path).run,
    "checkpoint.onnx": lambda _, path: lambda session=training(): session.modelToHost(path),  # noqa: B008
    "report.html": lambda layer, path: lambda profile=recorded(layer): profile.write_html(path),  # noqa: B008
    "trace.pftrace": lambda layer, path: lambda profile=recorded(layer): profile.write_perfetto(path),  # noqa: B008
}


@pytest.mark.parametrize("is_killed", [False, True], ids=["full_disk", "kill"])
@pytest.mark.parametrize("name", WRITERS)
def test_a_write_that_is_cut_short_leaves_the_older_file(layer, name, is_killed):
    path = Path("results", name)
    path.parent.mkdir()
    write = WRITERS[name](layer, path)
    write()
    older = path.read_bytes()

    def write_half():
        # Past this limit a write fails, or else the system kills the process on the spot.
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL if is_killed else signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(older) // 2,) * 2)
        with pytest.raises((OSError, tilestep.Error, popart.popart_exception), match=name):
            write()

    assert exit_code_of(write_half) == (-signal.SIGXFSZ if is_killed else 0)
    assert path.read_bytes() == older
    assert is_killed or os.listdir(path.parent) == [name]


def negation():
    """A session on the emulator that maps "x" to -x, three times a run."""
    builder = popart.Builder()
    y = builder.aiOnnx.neg([builder.addInputTensor("FLOAT", [1], "x")])
    return ready(builder, [y], batches=3, device=ipu_model()), y


def stream(session, take, give):
    result = np.zeros(1, np.float32)
    session.run(
        popart.PyStepIOCallback(
            lambda name, prefetch: np.float32([take()]),
            lambda name: None,
            lambda name: result,
            lambda name: give(float(result[0])),
        )
    )


def test_a_callback_may_wait_for_a_session_in_another_thread():
    def chain():
        (first, _), (second, _) = negation(), negation()
        between, is_waiting, results = queue.Queue(), threading.Event(), []
        with ThreadPoolExecutor(1) as pool:
            consumer = pool.submit(stream, second, lambda: is_waiting.set() or between.get(), results.append)
            is_waiting.wait()
            stream(first, iter([1, 2, 3]).__next__, between.put)
            consumer.result()
        assert results == [1, 2, 3]

    assert exit_code_of(chain) == 0


def test_callbacks_may_run_a_session_that_other_threads_run_too():
    def nest():
        shared, y = negation()

        def negate(value):
            return run(shared, {"x": np.full((3, 1), value, np.float32)})[y].item(0)

        def twice_negated(value):
            results = []
            stream(negation()[0], lambda: negate(value), results.append)
            return results

        with ThreadPoolExecutor(4) as pool:
            both = [(pool.submit(twice_negated, value), pool.submit(negate, value)) for value in range(20)]
        assert [(a.result(), b.result()) for a, b in both] == [([value] * 3, -value) for value in range(20)]

    assert exit_code_of(nest) == 0


@pytest.mark.parametrize("is_shared", [False, True], ids=["own_session", "shared_session"])
def test_ctrl_c_stops_a_run_while_another_thread_runs(layer, is_shared):
    def interrupt():
        busy, has_begun = tilestep.Session(layer, **ENDLESS), threading.Event()
        threading.Thread(target=lambda: busy.run(progress=lambda done: done and has_begun.set()), daemon=True).start()
        has_begun.wait()
        threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            (busy if is_shared else tilestep.Session(layer, **ENDLESS)).run()

    assert exit_code_of(interrupt) == 0


def test_ctrl_c_stops_the_lowering_and_leaves_the_session_usable(model):
    ops = " ".join(f"v{i + 1} = MatMul(v{i}, w)" for i in range(1000))
    session = tilestep.Session(model(f"g (float[n,8] v0, float[8,8] w) => (float[n,8] v1000) {{ {ops} }}"), tiles=64)
    inputs = {"v0": np.ones((64, 8), np.float32), "w": np.eye(8, dtype=np.float32)}
    shares = []
    with pytest.raises(KeyboardInterrupt):
        session.run(inputs, progress=lambda done: shares.append(done) or signal.raise_signal(signal.SIGINT))
    assert shares == [0]
    np.testing.assert_array_equal(session.run(inputs)["v1000"], inputs["v0"])


@pytest.mark.parametrize("library", ["typer", "numpy", "tilestep._core", "rich.table"])
def test_ctrl_c_during_an_import_ends_the_command_quietly(layer, library):
    script = f"""
import signal, sys
sys.addaudithook(lambda event, arguments: event == "import" and arguments[0] == {library!r} and signal.raise_signal(2))
from tilestep.cli import main
main()
"""
    arguments = ["run", layer, "--tiles", "2", "--dim", "rows=2"]
    ended = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (130, "")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_stopped_command_leaves_no_file_behind(layer, stop):
    arguments = f"run layer.onnx --tiles 4 --dim rows=2 --no-host-io --batches {2**30} --profile out --vcd out/w.vcd"
    Path("out").mkdir()
    with subprocess.Popen(
        [sys.executable, "-m", "tilestep", *arguments.split()],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(stop, signal.SIG_DFL),
    ) as process:
        try:
            while len(os.listdir("out")) < 2 and process.poll() is None:
                time.sleep(0.01)
            process.send_signal(stop)
            assert (process.communicate(timeout=PATIENCE_SECONDS)[1], process.returncode) == (b"", 128 + stop)
        finally:
            process.kill()
    assert os.listdir("out") == []


@pytest.mark.parametrize("backend", ["emu", "interp"])
def test_a_program_may_end_while_a_daemon_thread_runs(layer, backend):
    script = f"""
import threading, time, tilestep
class SlowToGo:
    def __del__(self, sleep=time.sleep):
        sleep(0.3)
session, has_begun = tilestep.Session({str(layer)!r}, backend={backend!r}, **{ENDLESS}), threading.Event()
threading.Thread(target=session.run, kwargs=dict(progress=lambda done: done and has_begun.set()), daemon=True).start()
has_begun.wait()
time.last = SlowToGo()
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    assert (ended.returncode, ended.stderr) == (0, "")
