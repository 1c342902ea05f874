"""Reads STUDY.toml."""

from __future__ import annotations

import dataclasses
import re
import tomllib
from pathlib import Path
from typing import Any

from tilestep._core import Error, target_keys
from tilestep._files import decoded
from tilestep._names import check_name
from tilestep._options import RunOptions
from tilestep.studies._model_study import ModelStudy
from tilestep.studies._study import Study
from tilestep.studies._traffic_study import TrafficStudy

FORMAT = 1
MOST_BYTES = 2**20
_SUBJECTS = {"model": ModelStudy, "traffic": TrafficStudy}


def read_study(path: Path) -> Study:
    try:
        document = _parse(path)
        version = document.get("format", FORMAT)
        if type(version) is not int or version != FORMAT:
            raise Error(f"its format is {version!r}, but this version of Tilestep reads format {FORMAT}")
        options = [field.name for field in dataclasses.fields(RunOptions)] + target_keys()
        for key in document:
            if key in options:
                raise Error(f"{key} belongs below [run], or below [axes] with a list of values")
            check_name("key", key, ("format", *_SUBJECTS, "run", "axes"))
        fixed, axes = (_flattened(_table(document, name)) for name in ("run", "axes"))
        for name in _SUBJECTS.keys() & fixed.keys():
            raise Error(f"{name} belongs at the top of the file, above [run]")
        fixed = {name: document[name] for name in _SUBJECTS if name in document} | fixed
        kinds = [kind for name, kind in _SUBJECTS.items() if name in fixed or name in axes]
        if not kinds:
            raise Error('it names no model; start the file with model = "PATH", or with traffic = "PATTERN"')
        if len(kinds) > 1:
            raise Error("it names both a model and traffic; a study has one or the other")
        folder = path.absolute().parent
        return kinds[0](folder.name if path.stem == "study" else path.stem, folder, fixed, axes)
    except Error as error:
        raise Error(f"{path}: {error}") from None
    except OSError as error:
        raise Error(f"cannot read {error.filename or path}: {error.strerror}") from None


def _parse(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        contents = file.read(MOST_BYTES + 1)
    if len(contents) > MOST_BYTES:
        raise Error(f"a study file is TOML of at most {MOST_BYTES // 2**20} MiB, and this is larger")
    try:
        text = decoded(contents)
        return tomllib.loads(text)
    except UnicodeDecodeError as error:
        line = contents.count(b"\n", 0, error.start) + 1
        raise Error(f"line {line} is not UTF-8 text; a study file is TOML, saved as UTF-8") from None
    except RecursionError:
        raise Error("its lists or tables are nested too deeply") from None
    except ValueError as error:
        raise Error(f"not valid TOML: {error}{_line_at_fault(text, str(error))}") from None


def _line_at_fault(text: str, message: str) -> str:
    """With escapes, which show up a curly quote or a no-break space."""
    place = re.search(r"\(at line (\d+)", message)
    line = text.split("\n")[int(place[1]) - 1].strip() if place else ""
    return line and f"\n  {line[:200].encode('ascii', 'backslashreplace').decode()}"


def _table(document: dict[str, Any], name: str) -> dict[str, Any]:
    table = document.get(name, {})
    if not isinstance(table, dict):
        raise Error(f"{name} must be a table: write [{name}], and its keys on the lines below")
    return table


def _flattened(table: dict[str, Any]) -> dict[str, Any]:
    """TOML reads tile.count without quotes as a table in a table. Here it is one key, as is set."tile.count"."""
    flat: dict[str, Any] = {}
    pending = list(table.items())[::-1]
    while pending:
        key, value = pending.pop()
        if isinstance(value, dict):
            pending += [(f"{key}.{inner}", item) for inner, item in value.items()][::-1]
        elif (key := key.removeprefix("set.")) in flat:
            raise Error(f"'{key}' is given twice")
        elif isinstance(value, list):
            flat[key] = [_flattened(item) if isinstance(item, dict) else item for item in value]
        else:
            flat[key] = value
    return flat
