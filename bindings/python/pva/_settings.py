"""What a program's engine options ask of its profile."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass

from tilestep import _core
from tilestep._names import check_name

_VARIABLE = "POPLAR_ENGINE_OPTIONS"
_DEFAULT_RUNS = 2

_ALL = "autoReport.all"
_FOLDER = "autoReport.directory"
_RUN_COUNT = "autoReport.executionProfileProgramRunCount"
_GRAPH = "autoReport.outputGraphProfile"
_EXECUTION = "autoReport.outputExecutionProfile"
# A profile always holds the debug data and the memory map, and there is no Poplar graph or archive to write.
_WITHOUT_EFFECT = [
    "autoReport.outputArchive",
    "autoReport.outputDebugInfo",
    "autoReport.outputLoweredVars",
    "autoReport.outputSerializedGraph",
    "autoReport.streamAtEachRun",
]
_KEYS = [_ALL, _FOLDER, _RUN_COUNT, _GRAPH, _EXECUTION, *_WITHOUT_EFFECT]


@dataclass(frozen=True)
class ProfileSettings:
    folder: str  # Empty if no file was asked for; the session then keeps a nameless one.
    max_runs: int


def profile_settings(engine_options: Mapping[str, str], engine_name: str) -> ProfileSettings:
    options = with_environment(engine_options)
    for key in options:
        if key.startswith("autoReport."):
            check_name("engine option", key, _KEYS)

    everything = _flag(options, _ALL, default=False)
    graph, execution = _flag(options, _GRAPH, everything), _flag(options, _EXECUTION, everything)
    runs = str(options.get(_RUN_COUNT, _DEFAULT_RUNS))
    if not runs.isdecimal() or int(runs) >= 2**63:
        raise _core.Error(f"the engine option {_RUN_COUNT} is '{runs}'; expected a number of runs")
    if not (graph or execution):
        return ProfileSettings("", int(runs))
    folder = os.path.abspath(os.path.join(options.get(_FOLDER, ""), engine_name))
    return ProfileSettings(folder, int(runs) if execution else 0)


def with_environment(engine_options: Mapping[str, str]) -> dict[str, str]:
    """POPLAR_ENGINE_OPTIONS wins over `engine_options`, so that a program can be profiled without an edit."""
    text = os.environ.get(_VARIABLE, "").strip() or "{}"
    try:
        options = json.loads(text)
    except json.JSONDecodeError as error:
        raise _core.Error(f"{_VARIABLE} is not valid JSON: {error}") from None
    if not isinstance(options, dict):
        raise _core.Error(f'{_VARIABLE} is {text}; expected a JSON object such as {{"{_ALL}": "true"}}')
    return {**engine_options, **{key: str(value) for key, value in options.items()}}


def profiling_environment(folder: os.PathLike[str]) -> dict[str, str]:
    """The variable that makes every session write its profile in `folder`."""
    return {_VARIABLE: json.dumps(with_environment({}) | {_ALL: "true", _FOLDER: os.path.abspath(folder)})}


def _flag(options: Mapping[str, str], key: str, default: bool) -> bool:
    value = str(options.get(key, default)).lower()
    if value not in ("true", "false"):
        raise _core.Error(f"the engine option {key} is '{options[key]}'; expected 'true' or 'false'")
    return value == "true"
