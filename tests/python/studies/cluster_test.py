"""Real processes, all on loopback."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import distributed
import pytest

import tilestep

STUDY = """
model = "layer.onnx"
run = { tiles = 16, batches = 4, inner_batches = 2, dim.rows = 512 }
[axes]
strategy = ["just-in-time", "overlap-inner-loop", "overlap-loops"]
io_tiles = [0, 1, 2, 4]
"tile.memory_bytes" = [4_400, 638_976]
clock_hz = [1e9, 2e9]
"""

# It has no guard for __main__, which a sweep must not need. Point 2 kills its worker, and point 4 waits to be let go.
SCRIPT = """
import os, pathlib, time
import tilestep

def square(x):
    with open("calls", "a") as calls:
        print(x, file=calls)
    if x == 2:
        os._exit(1)
    while x == 4 and not pathlib.Path("go").exists():
        time.sleep(0.05)
    return x * x

print([row["result"] for row in tilestep.sweep(square, {"x": range(6)}, out="out", workers=1)])
"""


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@contextlib.contextmanager
def started(*arguments, **more):
    with subprocess.Popen([sys.executable, *map(str, arguments)], start_new_session=True, **more) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture
def cluster(tmp_path):
    """The address of a `dask scheduler`, its process, and those of two `dask worker`s."""
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    file = tmp_path / "scheduler.json"
    local += ["--scheduler-file", file]
    worker = ["-m", "dask", "worker", *local, "--nthreads", 1, "--no-nanny", "--local-directory", tmp_path]
    with (
        started("-m", "dask", "scheduler", *local, "--port", 0) as scheduler,
        started(*worker) as first,
        started(*worker) as second,
    ):
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        address = json.loads(file.read_text())["address"]
        with distributed.Client(address) as client:
            client.wait_for_workers(2, timeout=300)
        yield address, scheduler, (first, second)


def test_a_cluster_gives_the_local_rows_and_survives_a_worker_but_not_its_scheduler(layer, command, cluster):
    address, scheduler, workers = cluster
    Path("study.toml").write_text(STUDY)
    assert "48 points: 20 ran" in command("sweep study.toml --out local --workers 2").out
    assert command("sweep study.toml --out remote --scheduler", address).status == 0
    expected = Path("local/results.csv").read_text()
    assert Path("remote/results.csv").read_text() == expected

    def killing(process):
        return lambda share: share >= 0.25 and process.kill()

    tilestep.sweep("study.toml", out="wounded", scheduler=address, progress=killing(workers[0]))
    assert workers[0].wait() == -signal.SIGKILL
    assert Path("wounded/results.csv").read_text() == expected

    with pytest.raises(tilestep.Error, match="lost the Dask scheduler"):
        tilestep.sweep("study.toml", out="orphaned", scheduler=address, progress=killing(scheduler))
    kept = Path("orphaned/results.csv").read_text().splitlines()
    assert len(kept) > 12
    assert kept == expected.splitlines()[: len(kept)]


def test_a_fatal_point_kills_two_workers_whatever_the_scheduler_allows():
    def point(x):
        with open(calls, "a") as file:
            print(x, file=file)
        return x or os._exit(1)

    calls = Path("calls").absolute()
    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster:
        assert cluster.scheduler.allowed_failures == 3
        rows = tilestep.sweep(point, {"x": [0, 1, 2]}, scheduler=cluster.scheduler_address)
    assert [row["result"] for row in rows] == [None, 1, 2]
    assert sorted(calls.read_text().split()) == ["0", "0", "1", "2"]


def test_killing_the_sweep_loses_no_finished_point_and_a_crash_costs_only_its_own():
    Path("script.py").write_text(SCRIPT)
    calls = Path("calls")
    calls.touch()
    with started("script.py"):
        wait_until(lambda: "4" in calls.read_text())
    assert calls.read_text().split() == ["0", "1", "2", "3", "4"]

    calls.write_text("")
    Path("go").touch()
    with started("script.py", stdout=subprocess.PIPE, text=True) as script:
        assert script.communicate(timeout=300)[0] == "[0, 1, None, 9, 16, 25]\n"
    assert calls.read_text().split() == ["2", "4", "5", "2"]
    assert "2,failed: its worker died" in Path("out/results.csv").read_text()


def test_ctrl_c_is_quiet_and_leaves_a_report_of_the_finished_points():
    script = SCRIPT.replace("range(6)", "[3, 4]")
    Path("script.py").write_text(
        f"import signal, sys\nsignal.signal(signal.SIGINT, lambda *_: sys.exit(130))\n{script}"
    )
    Path("calls").touch()
    with started("script.py", stderr=subprocess.PIPE, text=True) as process:
        wait_until(lambda: "4" in Path("calls").read_text())
        os.killpg(process.pid, signal.SIGINT)
        assert (process.communicate(timeout=300)[1], process.returncode) == ("", 130)
    assert Path("out/results.csv").read_text().splitlines() == ["x,status,result", "3,ok,9"]
    assert "1 of 2" in Path("out/report.html").read_text("utf-8")


def test_a_worker_is_deaf_to_ctrl_c_from_its_start():
    def blocked(signal_number):
        return signal_number in signal.pthread_sigmask(signal.SIG_BLOCK, [])

    assert tilestep.sweep(blocked, {"signal_number": [int(signal.SIGINT)]})[0]["result"] is True
    assert not blocked(signal.SIGINT)


@pytest.mark.parametrize("address", ["tcp://127.0.0.1:port", "127.0.0.1", "tpc://127.0.0.1:0"])
def test_a_malformed_address_is_refused(address):
    with pytest.raises(tilestep.Error, match="expected tcp://HOST:PORT"):
        tilestep.sweep(lambda x: x, {"x": [1]}, scheduler=address)


def test_a_server_that_is_no_scheduler_is_given_up(monkeypatch):
    monkeypatch.setattr("tilestep.studies._cluster._CONNECT_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(tilestep.Error, match="is this its port"):
        tilestep.sweep(lambda x: x, {"x": [1]}, scheduler=f"tcp://127.0.0.1:{silent.getsockname()[1]}")
