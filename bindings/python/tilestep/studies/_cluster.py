"""Measures points on Dask workers."""

# mypy: disable-error-code="no-untyped-call"

from __future__ import annotations

import asyncio
import collections
import concurrent.futures
import contextlib
import dataclasses
import functools
import itertools
import logging
import multiprocessing.resource_tracker
import os
import pickle
import queue
import signal
import sys
import threading
import types
import uuid
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
import dask.config
import dask.system
import distributed
from distributed.comm.addressing import get_address_host_port
from distributed.comm.core import connect

from tilestep import _settings
from tilestep._core import Error
from tilestep._operators import Registrations
from tilestep.studies._study import FAILED, Outcome, Point, Study

_CONNECT_SECONDS = 10
_POLL_SECONDS = 1

_WORKER_DIED = Outcome(f"{FAILED}: its worker died; it may have run out of memory", is_final=False)


def measure_all(
    study: Study,
    numbers: Sequence[int],
    finished: Callable[[int, Outcome], None],
    scheduler: str | None,
    workers: int | None,
) -> None:
    """Calls `finished` with each point's number and outcome as soon as it is known."""
    packed = _pack(study)
    count = min(workers or dask.system.CPU_COUNT, len(numbers))
    with _local_client(count) if scheduler is None else _remote_client(scheduler) as client:
        # Dask cannot tell which of a dead worker's points killed it, so each gets another try alone.
        suspects = []
        for number, outcome in _outcomes(client, packed, numbers):
            if outcome is _WORKER_DIED:
                suspects.append(number)
            else:
                finished(number, outcome)
        for number in suspects:
            finished(*next(_outcomes(client, packed, [number])))


def _outcomes(client: Any, packed: _Packed, numbers: Sequence[int]) -> Iterator[tuple[int, Outcome]]:
    """Only as many points are out as there are threads, so no result waits on a worker that might die.

    Each is tied to one worker. Otherwise a scheduler passes a fatal point on, as often as its own settings say.
    """
    waiting = collections.deque(numbers)
    running: dict[Any, tuple[int, str]] = {}
    news, threads = threading.Event(), None
    while waiting or running:
        with _needing_scheduler():
            had_workers, threads = threads != {}, client.nthreads()
            if had_workers and not threads and client.cluster is None:
                logging.getLogger("tilestep").warning("waiting for a worker to join %s", client.scheduler.address)
            idle = collections.Counter(threads) - collections.Counter(worker for _, worker in running.values())
            for worker in itertools.islice(idle.elements(), len(waiting)):
                number = waiting.popleft()
                task = functools.partial(packed.measure, number)
                future = client.submit(task, key=f"tilestep-{uuid.uuid4().hex}", workers=[worker])
                future.add_done_callback(lambda _: news.set())
                running[future] = number, worker
            news.wait(_POLL_SECONDS)
            news.clear()
            done = {}
            for future, (number, worker) in list(running.items()):
                if outcome := _result(future) if worker in threads else _WORKER_DIED:
                    done[number] = outcome
                    del running[future]
                    future.release()
        yield from done.items()


def _result(future: Any) -> Outcome | None:
    """None if it is still to come, or if its worker died before handing it over."""
    try:
        outcome: Outcome | None = future.result(timeout=_CONNECT_SECONDS) if future.done() else None
    except distributed.KilledWorker:
        return _WORKER_DIED
    except TimeoutError:
        return None
    return outcome


@contextlib.contextmanager
def _needing_scheduler() -> Iterator[None]:
    try:
        yield
    except (OSError, concurrent.futures.CancelledError) as error:
        raise Error("lost the Dask scheduler; the finished points are saved, and a rerun resumes") from error


@dataclasses.dataclass(frozen=True)
class _Packed:
    """A study as workers get it, with the operators, machine and mode of the process where the sweep began."""

    study: bytes
    settings: _settings.Settings

    def measure(self, number: int) -> Outcome:
        try:
            study, points = _unpacked(self.study)
            with _settings.configure(**dataclasses.asdict(self.settings)):
                if _settings.ambient() != self.settings:
                    raise Error("the worker has TILESTEP_* variables of its own; start it without them")
                return study.measure(points[number])
        except (Exception, SystemExit) as error:
            return Outcome.of_error(error)


@functools.lru_cache(maxsize=1)
def _unpacked(pickled: bytes) -> tuple[Study, list[Point]]:
    study, operators = pickle.loads(pickled)
    operators.repeat()
    return study, study.points()


def _pack(study: Study) -> _Packed:
    """The user's own modules travel by value if they can, since workers may be unable to import them."""
    operators = Registrations()
    functions = [getattr(study, "function", None), *operators.functions()]
    names = {getattr(getattr(function, "func", function), "__module__", "") for function in functions}
    with contextlib.ExitStack() as stack, contextlib.suppress(TypeError, pickle.PicklingError):
        for module in filter(None, map(sys.modules.get, names - cloudpickle.list_registry_pickle_by_value())):
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        return _Packed(cloudpickle.dumps((study, operators)), _settings.ambient())
    try:
        return _Packed(cloudpickle.dumps((study, operators)), _settings.ambient())
    except (TypeError, pickle.PicklingError) as error:
        what = f"{study.name} and the registered operators" if operators.sources else study.name
        raise Error(f"cannot send {what} to the workers ({error}); make such objects inside it") from None


@contextlib.contextmanager
def _remote_client(address: str) -> Iterator[Any]:
    try:
        get_address_host_port(address)
    except ValueError:
        raise Error(f"'{address}' is not the address of a Dask scheduler; expected tcp://HOST:PORT") from None
    if fault := _fault_in_reaching(address):
        raise Error(f"cannot reach a Dask scheduler at '{address}': {fault}")
    with distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False) as client:
        yield client


def _fault_in_reaching(address: str) -> str | None:
    """A client would wait for ever on a server that is no scheduler, and hang when dropped after other faults."""
    faults: queue.SimpleQueue[str | None] = queue.SimpleQueue()

    async def greet() -> None:
        try:
            security = distributed.Security().get_connection_args("client")
            comm = await asyncio.wait_for(connect(address, **security), _CONNECT_SECONDS)
            comm.abort()
            faults.put(None)
        except TimeoutError:
            faults.put(f"none answered in {_CONNECT_SECONDS} s; is it running, and is this its port?")
        except Exception as error:  # Each transport has errors of its own.
            faults.put(str(error) or type(error).__name__)

    threading.Thread(target=asyncio.run, args=[greet()], daemon=True).start()  # A notebook's thread has a loop already.
    return faults.get()


@contextlib.contextmanager
def _local_client(workers: int) -> Iterator[Any]:
    """One process for each worker, since SystemC runs one simulation at a time. All listen on loopback only."""
    settings: dict[str, object] = {
        "distributed.scheduler.allowed-failures": 0,
        "distributed.scheduler.worker-ttl": None,
        "distributed.nanny.pre-spawn-environ": {},  # Dask would leave OMP_NUM_THREADS=1 set in this process.
    }
    threads = os.environ.get("TILESTEP_THREADS") or str(max(1, dask.system.CPU_COUNT // workers))
    with dask.config.set(settings), _main_module_hidden(), contextlib.ExitStack() as stack:
        with _ctrl_c_blocked():
            cluster = distributed.LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
                memory_limit=0,
                silence_logs=logging.CRITICAL + 1,
                env={"TILESTEP_THREADS": threads},
            )
            stack.enter_context(cluster)
        yield stack.enter_context(distributed.Client(cluster, set_as_default=False))


@contextlib.contextmanager
def _ctrl_c_blocked() -> Iterator[None]:
    """Ctrl-C reaches every process of a terminal, but the sweep stops its workers itself. They inherit this block."""
    multiprocessing.resource_tracker.ensure_running()  # Starting it later would lift the block.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextlib.contextmanager
def _main_module_hidden() -> Iterator[None]:
    """Otherwise each new process runs the user's script again, and so starts a sweep of its own."""
    main = sys.modules["__main__"]
    sys.modules["__main__"] = types.ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main
