"""Measures a command in a process of its own."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from .places import BUILD, ROOT

_THREAD_VARIABLES = ("TILESTEP_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS")
# Linux counts a parent's peak memory towards its child's, so a small process starts the command and reports on it.
_LAUNCHER = """
import os, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(f"\\n{time.perf_counter() - started} {usage.ru_utime + usage.ru_stime} {usage.ru_maxrss / 1024}")
sys.exit(status != 0)
"""


class Finished(NamedTuple):
    output: str
    seconds: float
    cpu_seconds: float
    peak_mib: float


def measure(command: Sequence[object], threads: int = 1) -> Finished:
    """The command's first word is a path."""
    words = [str(word) for word in command]
    environment = os.environ | dict.fromkeys(_THREAD_VARIABLES, str(threads))
    launch = [sys.executable, "-S", "-c", _LAUNCHER, *words]
    done = subprocess.run(launch, env=environment, cwd=ROOT, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{' '.join(words)} failed:\n{done.stderr}")
    output, _, figures = done.stdout.rstrip().rpartition("\n")
    return Finished(output, *map(float, figures.split()))


def median_run(command: Sequence[object], repeats: int = 3) -> Finished:
    return sorted((measure(command) for _ in range(repeats)), key=lambda run: run.seconds)[repeats // 2]


def call(module: str, function: str, *, threads: int = 1, **arguments: object) -> tuple[Any, Finished]:
    """Calls a function of this package. Its arguments and its result pass as JSON, and paths as strings."""
    script = f"import json, sys, {module} as m; print(json.dumps(m.{function}(**json.loads(sys.argv[1]))))"
    done = measure([sys.executable, "-c", script, json.dumps(arguments, default=str)], threads)
    return json.loads(done.output), done


def python_with(name: str, packages: Sequence[str]) -> Path:
    """The interpreter of an environment under the build folder, which is made at its first use."""
    folder = BUILD / name
    python, installed = folder / "bin/python", folder / "installed"
    if not installed.exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run(
            [python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", *packages], check=True
        )
        installed.touch()
    return python
