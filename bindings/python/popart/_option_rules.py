"""The refusals and warnings that follow from the table of options."""

import dataclasses
import difflib
import enum
import fnmatch
from collections.abc import Iterable, Iterator

from pva._settings import with_environment
from tilestep._core import Treatment

from ._errors import popart_exception, unsupported
from ._logging import getLogger
from ._option_table import DEVICE_OPTIONS, PATTERNS, SESSION_OPTIONS, Row, Rule
from ._options import SessionOptions

_MISSPELLING = 0.8  # The least similarity, by difflib's measure, of a key to the one that it was meant to be.


class Api(enum.Enum):
    POPART = enum.auto()
    POPXL = enum.auto()


def _rules(api: Api) -> dict[str, Rule]:
    rows: list[Row] = [row for rows in (*SESSION_OPTIONS.values(), PATTERNS, DEVICE_OPTIONS) for row in rows]
    return {name: (api is Api.POPXL and row.popxl) or row.popart for row in rows for name in row.names.split()}


_RULES = {api: _rules(api) for api in Api}


def row_name(option: str) -> str:
    """The name under which the table has a field, such as "a.b.c", or a key, such as "a[b]"."""
    names = _RULES[Api.POPART]
    if option in names:
        return option
    owner, bracket, key = option.partition("[")
    if not bracket:
        return row_name(option[: option.rindex(".")])
    return next(f"{owner}[{each}]" for each in keys_of(owner) if fnmatch.fnmatchcase(key[:-1], each))


def rule_of(option: str, api: Api) -> Rule:
    return _RULES[api][row_name(option)]


def keys_of(owner: str) -> list[str]:
    """Those that the table lists for a dictionary or a kind of device."""
    return [name[len(owner) + 1 : -1] for name in _RULES[Api.POPART] if name.startswith(f"{owner}[")]


def _changed(record: object, default: object, path: str = "") -> Iterator[str]:
    """The fields that are not at their defaults, and the keys of Poplar's dictionaries."""
    for name, value in vars(record).items():
        if dataclasses.is_dataclass(value):
            yield from _changed(value, getattr(default, name), f"{path}{name}.")
        elif isinstance(value, dict) and keys_of(name):
            yield from (f"{name}[{key}]" for key in value)
        elif value != getattr(default, name):
            yield path + name


def _treated(treatment: Treatment, asked: Iterable[str], options: SessionOptions, api: Api) -> dict[str, Rule]:
    """Of the options that share a row, only the first."""
    first: dict[str, str] = {}
    for option in asked:
        first.setdefault(option if "[" in option else row_name(option), option)
    rules = {option: rule_of(option, api) for option in first.values()}
    return {
        option: rule
        for option, rule in rules.items()
        if rule.treatment is treatment and (rule.when is None or rule.when(options))
    }


def _check_spelling(option: str, api: Api) -> None:
    """Poplar's keys are too many to know, but one that is nearly an obeyed one is a slip."""
    owner, _, key = option.removesuffix("]").partition("[")
    obeyed = {
        each.lower(): each for each in keys_of(owner) if rule_of(f"{owner}[{each}]", api).treatment is Treatment.Obeyed
    }
    if meant := difflib.get_close_matches(key.lower(), obeyed, cutoff=_MISSPELLING):
        raise popart_exception(f"Unrecognised option '{key}' in {owner}; did you mean '{obeyed[meant[0]]}'?")


def refuse_unsupported(options: SessionOptions, api: Api, patterns: Iterable[str] = ()) -> None:
    asked = list(_changed(options, SessionOptions()))
    for option in asked:
        if row_name(option).endswith("[*]"):
            _check_spelling(option, api)
    asked += (f"Patterns[{name}]" for name in sorted(patterns))
    for option, rule in _treated(Treatment.Refused, asked, options, api).items():
        name = row_name(option).rpartition(".")[2]
        what = f"The session option {name} in a PopXL program" if api is Api.POPXL else rule.subject or name
        raise unsupported(what, rule.note)


def warn_of_unmodelled(options: SessionOptions, api: Api, patterns: Iterable[str] = ()) -> None:
    """For a session on the emulator. The interpreter has no memory or cycles to get wrong."""
    options = dataclasses.replace(options, engineOptions=with_environment(options.engineOptions))
    asked = [*_changed(options, SessionOptions()), *(f"Patterns[{name}]" for name in sorted(patterns))]
    for option, rule in _treated(Treatment.NotModelled, asked, options, api).items():
        getLogger().warn(f"{option} is not modelled, so memory and cycles leave it out. {rule.note}")
