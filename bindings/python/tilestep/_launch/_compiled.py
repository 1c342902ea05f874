"""Graphcore's programs compile custom ops as they start: by `cppimport`'s import hook, or `examples_utils.load_lib`.

Those need Poplar's headers. Under `tilestep launch`, built-in equivalents take their place.
"""

import importlib
import importlib.abc
import importlib.util
import os
import re
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

import tilestep

_HOOK = "cppimport.import_hook"
_LOAD_LIB = "examples_utils.load_lib_utils.load_lib_utils"
# The ops and patterns of the PopART BERT's library, which are in ir/ops/graphcore and popart/_patterns.py.
_BERT_SOURCES = {
    "attention_mask.cpp",
    "disable_attn_dropout_bwd_pattern.cpp",
    "prevent_const_expr_folding_op.cpp",
    "tied_gather.cpp",
    "tied_gather_pattern.cpp",
    "utils.cpp",
}


def _equivalents(name: str) -> dict[str, dict[str, object]]:
    """The built-in modules, if `name` could be one of them or its package. PopXL is slow to import."""
    if not name.startswith(("popxl_addons.ops.", "modelling.")):
        return {}
    return dict(importlib.import_module("popxl._compiled_ops").MODULES)


def _unknown(source: Path, how: str) -> ImportError:
    return ImportError(
        f"{source} is a compiled custom op that Tilestep has no equivalent of, and Poplar's code cannot run here. "
        f"Write {source.with_suffix('.py').name} beside it, which defines the op with tilestep.operator{how}. "
        "See docs/applications.md."
    )


def _load_lib(filepath: str | os.PathLike[str], timeout: int = 0) -> None:
    source = Path(filepath)
    linked = set(re.findall(r"(\w+\.cpp)['\"]", source.read_text(errors="replace")))
    if source.with_suffix(".py").exists():
        tilestep.load_operators(source.with_suffix(".py"))
    elif not linked or not linked <= _BERT_SOURCES:
        raise _unknown(source, "")


def _needs_launch(what: object) -> ImportError:
    return ImportError(
        f"{what} compiles custom ops against Poplar, which is not here. Run the program with "
        "`tilestep launch PROGRAM.py`, or `tilestep launch -m MODULE`, which has equivalents of Graphcore's."
    )


def _refuse_to_build(filepath: str | os.PathLike[str], timeout: int = 0) -> None:
    raise _needs_launch(filepath)


class _Members(importlib.abc.Loader):
    """Makes a module that has these members, after what the loader of its file, if any, has put there."""

    def __init__(self, members: dict[str, object], of_file: importlib.abc.Loader | None = None) -> None:
        self._members, self._of_file = members, of_file

    def exec_module(self, module: ModuleType) -> None:
        if self._of_file:
            self._of_file.exec_module(module)
        vars(module).update(self._members)


def _with_members(name: str, path: Sequence[str] | None, **members: Callable[..., None]) -> ModuleSpec | None:
    spec = PathFinder.find_spec(name, path)
    if spec:
        spec.loader = _Members(dict(members), spec.loader)
    return spec


class _Server(importlib.abc.MetaPathFinder):
    """Comes before Python's own finders."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name == _LOAD_LIB:
            return _with_members(name, path, load_lib=_load_lib)
        if name == _HOOK:
            return importlib.util.spec_from_loader(name, _Members({}))
        members = _equivalents(name).get(name)
        return None if members is None else importlib.util.spec_from_loader(name, _Members(members))


class _LastResort(importlib.abc.MetaPathFinder):
    """Comes after them, for the modules that `cppimport` would have compiled, and for that package itself."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name == "cppimport":
            return importlib.util.spec_from_loader(name, _Members({}), is_package=True)
        for folder in (sys.path if path is None else path) if _HOOK in sys.modules else ():
            if (source := Path(folder, name.rpartition(".")[2] + ".cpp")).is_file():
                raise _unknown(source, f", and has the members that the program uses of the module '{name}'")
        return None


class _Signpost(importlib.abc.MetaPathFinder):
    """The hook of `cppimport` is asked before any other finder, so this stops at the package around the module."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name == _LOAD_LIB:
            return _with_members(name, path, _build=_refuse_to_build)
        for module in _equivalents(name):
            package, _, file = module.rpartition(".")
            folders = (Path(folder, name.rpartition(".")[2]) for folder in path or ())
            if package == name and any((folder / f"{file}.cpp").is_file() for folder in folders):
                raise _needs_launch(name)
        return None


def serve() -> None:
    sys.meta_path.insert(0, _Server())
    sys.meta_path.append(_LastResort())


def point_to_launch() -> None:
    sys.meta_path.insert(0, _Signpost())
    if _LOAD_LIB in sys.modules:
        vars(sys.modules[_LOAD_LIB])["_build"] = _refuse_to_build
