"""The options of a run, which the command line, `Session` and study files share."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from tilestep import _core, _settings
from tilestep._arguments import check_type, plain
from tilestep._files import PROFILE_NAME, FilePath, check_destinations
from tilestep._names import check_name

TABLE = {option.name: option for option in _core.option_table()}
CHOICES = {name: tuple(option.choices) for name, option in TABLE.items() if option.choices}

_Class = TypeVar("_Class", bound=type)


def _with_fields_of_table(options: _Class) -> _Class:
    """Gives a dataclass a field for each of the library's options that it does not declare in a way of its own."""
    for name, option in TABLE.items():
        if name not in options.__annotations__:
            options.__annotations__[name] = option.type
            default = tuple(option.default) if isinstance(option.default, list) else option.default
            setattr(options, name, dataclasses.field(default_factory=dict) if isinstance(default, dict) else default)
    return options


@dataclasses.dataclass(frozen=True, kw_only=True)
@_with_fields_of_table
class RunOptions:
    """The options of `tilestep run`, with underscores for hyphens. docs/command-line.md explains each.

    `backend`, `timing_only` and `target`, when None, come from `tilestep.configure` or the TILESTEP_* variables.
    """

    inputs: FilePath | None = None
    input: Mapping[str, FilePath] = dataclasses.field(default_factory=dict)
    outputs: FilePath | None = None
    tiles: int | None = None

    backend: str | None = None
    timing_only: bool | None = None
    target: FilePath | None = None
    set: Mapping[str, object] = dataclasses.field(default_factory=dict)

    if TYPE_CHECKING:  # The table's fields.

        def __init__(self, **options: Any) -> None: ...
        def __getattr__(self, name: str) -> Any: ...

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            check_type(field.name, getattr(self, field.name), str(field.type))
        for name, choices in CHOICES.items():
            if getattr(self, name) is not None:
                check_name(name, getattr(self, name), choices)
        for name in ("vcd_tiles", "vcd_cycles"):
            if getattr(self, name) is not None and len(getattr(self, name)) != 2:
                raise _core.Error(f"{name} must be a range of two numbers, FIRST:END, not {getattr(self, name)}")
        if self.seed < 0:
            raise _core.Error(f"seed is {self.seed}, but cannot be negative")
        if self.tiles is not None and str(self.set.get("tile.count", self.tiles)) != str(self.tiles):
            raise _core.Error("tiles is short for the target key tile.count; give only one of them")
        if self.outputs and os.path.splitext(self.outputs)[1] in (".npy", ".pb"):
            raise _core.Error(f"{self.outputs} cannot hold outputs by name; call it FILE.npz")
        if self.profile and os.path.basename(self.profile) == PROFILE_NAME:
            folder = os.path.dirname(self.profile) or "."
            raise _core.Error(f"profile is the folder in which to write {PROFILE_NAME}; give '{folder}'")

    def updated(self, changes: Mapping[str, Any]) -> RunOptions:
        """A copy with other values for some options, or for target keys such as "tile.count"."""
        names, keys = [field.name for field in dataclasses.fields(self)], _core.target_keys()
        for name in changes:
            check_name("option or target key", name, names + keys)
        changed = dataclasses.replace(self, **{name: changes[name] for name in changes if name in names})
        of_target = {key: changes[key] for key in changes if key not in names}
        return dataclasses.replace(changed, set={**changed.set, **of_target})


def options_of(options: RunOptions | None, changes: Mapping[str, Any]) -> RunOptions:
    """Those of a call that takes both a RunOptions and keywords."""
    if options is not None and not isinstance(options, RunOptions):
        raise _core.Error(f"options are keywords or a tilestep.RunOptions, not a {type(options).__name__}")
    return (options or RunOptions()).updated(changes)


def files_read(options: RunOptions) -> list[str]:
    target = settings_of(options).target
    files = (None if target in _core.preset_names() else target, options.inputs, *options.input.values())
    return [os.fspath(file) for file in files if file]


def files_written(options: RunOptions) -> list[str]:
    profile = options.profile and os.path.join(options.profile, PROFILE_NAME)
    return [os.fspath(file) for file in (options.outputs, options.vcd, profile) if file]


def files_of(*sources: object) -> list[FilePath]:
    """The files behind the model and the arrays of a call: a loaded model has its own and those of its weights."""
    models = (source for source in sources if isinstance(source, _core.OnnxModel))
    paths = (source for source in sources if isinstance(source, str | os.PathLike))
    return [*paths, *(file for model in models for file in model.files)]


def check_run_destinations(options: RunOptions, *sources: object) -> None:
    """Refuses those that cannot be used. `sources` are as for `files_of`."""
    check_destinations(files_written(options), read=[*files_of(*sources), *files_read(options)])


def settings_of(options: RunOptions) -> _settings.Settings:
    """The machine and the mode of `options`, with the ambient settings for what they leave open."""
    changes = {**options.set, **({} if options.tiles is None else {"tile.count": options.tiles})}
    asked = _settings.Settings(options.backend, os.fspath(options.target or ""), changes, options.timing_only)
    return asked.over(_settings.ambient())


def native_options(options: RunOptions) -> _core.SessionOptions:
    settings, native = settings_of(options), _core.SessionOptions()
    resolved = {
        "backend": settings.backend or "emu",
        "timing_only": bool(settings.timing_only),
        "target": settings.target or _settings.DEFAULT_TARGET,
        "set": settings.changes(),
    }
    for name in TABLE:
        setattr(native, name, plain(resolved.get(name, getattr(options, name))))
    if native.timing_only and options.outputs:
        raise _core.Error("a timing-only run computes no values, so it has none for --outputs")
    return native
