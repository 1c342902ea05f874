"""Forks, and a computer that runs out of memory. Each runs in a process of its own."""

import subprocess
import sys

import onnx
import pytest

import tilestep

FORKING = """
import os, signal, threading
import numpy as np
import tilestep

x = {"x": np.ones((2000, 1, 2), np.float32)}
busy = tilestep.Session("layer.onnx", tiles=64, batches=2000)
started, forked = threading.Event(), threading.Event()

def keep_running():
    def progress(done):
        if done:
            started.set()
        if forked.is_set():
            raise SystemExit
    while True:
        busy.run(x, progress=progress)

thread = threading.Thread(target=keep_running)
thread.start()
started.wait()
for _ in range(5):
    if os.fork() == 0:
        signal.alarm(120)
        y = tilestep.Session("layer.onnx", tiles=4).run({"x": np.float32([[1, 2]])})["y"]
        try:
            busy._native.summary()
        except tilestep.Error as error:
            assert "forked" in str(error)
        os._exit(0 if y.tolist() == [[5, 0]] else 1)
    print(os.wait()[1], flush=True)
forked.set()
thread.join()
"""

LIMITED = """
import resource, sys
import psutil
import tilestep
from tilestep.cli._application import execute

tilestep.Session("big.onnx", tiles=4, backend="interp", dim={"n": 1}).run()
room = psutil.Process().memory_info().vms + 2**27
resource.setrlimit(resource.RLIMIT_AS, (room, room))
execute(sys.argv[1:])
"""


def python(script, *arguments):
    return subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, timeout=600)


def test_a_child_forked_while_another_thread_emulates_can_emulate(layer):
    done = python(FORKING)
    assert done.stdout.split() == ["0"] * 5, done.stderr


@pytest.mark.parametrize("backend", ["interp", "emu"])
def test_a_lack_of_host_memory_is_called_that(model, backend):
    onnx.save(model("g (float[n] x) => (float[n] y) { y = Neg(x) }"), "big.onnx")
    done = python(LIMITED, "run", "big.onnx", "--dim", "n=50000000", "--backend", backend)
    assert done.returncode == 2
    assert done.stderr.startswith("tilestep: this computer ran out of memory for the ")


def test_a_point_that_lacks_host_memory_has_failed_and_may_yet_fit():
    (row,) = tilestep.sweep(lambda size: len(bytearray(size)), {"size": [2**60]})
    assert row["status"] == "failed: this computer ran out of memory"
