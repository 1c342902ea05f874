"""The emulator against the interpreter, as `tilestep check` compares them."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from tilestep import _core
from tilestep._arguments import check_type
from tilestep._arrays import Arrays, inputs_in_files, load_arrays, plain_arrays, save_arrays
from tilestep._files import FilePath, check_destinations, replacing
from tilestep._models import ModelSource, load_model
from tilestep._options import RunOptions, files_of, files_read, files_written, native_options, options_of
from tilestep._session import Progress

ArraySource = Mapping[str, ArrayLike] | FilePath | None

_REPRODUCER_FILES = ("model.onnx", "inputs.npz", "results.npz")


def check(
    model: ModelSource,
    inputs: ArraySource = None,
    options: RunOptions | None = None,
    *,
    against: ArraySource = None,
    float64: bool = False,
    rtol: float | None = None,
    atol: float | None = None,
    reproducer: FilePath | None = None,
    progress: Progress | None = None,
    **changes: Any,
) -> _core.CheckResult:
    """Compares the emulator with the interpreter, value by value. The result is true if they agree, and prints well.

    Args:
        model: A path, serialised bytes or an `onnx.ModelProto`.
        inputs: Arrays by name, or an .npz file. Those that neither this nor `against` has are seeded random.
        options: The options of `tilestep run`. Further keywords change them.
        against: Values from another runtime or from hardware, to check in place of the emulator's.
        float64: Also measure the outputs, and the precision and range that each op loses, against float64.
        rtol: With `atol`, replaces each element's own bound by `atol + rtol * abs(expected)`.
        reproducer: A folder in which to write the faulty op, if there is one, as a small model with its inputs.
        progress: Called a few times a second with the share of the work that is done.
    """
    tolerance = tolerance_of(rtol, atol)
    prepared = Check(model, options_of(options, changes), inputs, against, reproducer)
    return prepared.run(bool(float64), tolerance, progress)


class Check:
    """What a check compares, read from its files."""

    def __init__(
        self,
        model: ModelSource,
        options: RunOptions,
        inputs: ArraySource,
        against: ArraySource,
        reproducer: FilePath | None,
    ) -> None:
        check_type("reproducer", reproducer, "FilePath | None")
        if options.outputs:
            raise _core.Error("a check writes no outputs; give that option to a Session")
        self._options = native_options(options)
        if options.backend is None:  # What an unedited program should run on says nothing about what to check.
            self._options.backend, self._options.timing_only = "emu", bool(options.timing_only)
        self._model = load_model(model)
        self._reproducer = [] if reproducer is None else [Path(reproducer, name) for name in _REPRODUCER_FILES]
        self.culprit: _core.Site | None = None
        """The value whose op was written as a reproducer."""
        read = [*files_of(self._model, inputs, against), *files_read(options)]
        check_destinations([*files_written(options), *self._reproducer], read)

        self._dump = None if against is None else self._read(against)
        names = [declaration.name for declaration in self._model.inputs]
        in_dump = {name: array for name, array in (self._dump or {}).items() if name in names}
        self._inputs = in_dump | inputs_in_files(options, self._model) | self._read(inputs)
        self.random_inputs = [name for name in names if name not in self._inputs]

    def run(self, float64: bool, tolerance: tuple[float, float] | None, progress: Progress | None) -> _core.CheckResult:
        result, culprit = _core.check(
            self._model, self._inputs, self._options, self._dump, float64, tolerance, bool(self._reproducer), progress
        )
        if culprit is not None:
            self._write(culprit)
            self.culprit = culprit.site
        return result

    def _write(self, culprit: _core.Culprit) -> None:
        model, inputs, results = self._reproducer
        with replacing(model) as temporary:
            temporary.write_bytes(culprit.model)
            save_arrays(inputs, culprit.inputs)
            save_arrays(results, culprit.results)

    def _read(self, source: ArraySource) -> Arrays:
        return plain_arrays(load_arrays(source) if isinstance(source, str | os.PathLike) else source, self._model)


def tolerance_of(rtol: float | None, atol: float | None) -> tuple[float, float] | None:
    for name, value in (("rtol", rtol), ("atol", atol)):
        check_type(name, value, "float | None")
        if value is not None and not value >= 0:
            raise _core.Error(f"{name} is {value}, but must be at least 0")
    return None if rtol is None and atol is None else (float(rtol or 0), float(atol or 0))
