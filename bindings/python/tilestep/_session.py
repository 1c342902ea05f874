"""ONNX models, as `tilestep run` and `tilestep check` run them."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from tilestep import _core
from tilestep._arrays import Arrays, inputs_in_files, load_arrays, plain_arrays, save_arrays
from tilestep._files import FilePath, check_destinations
from tilestep._models import ModelSource, load_model
from tilestep._options import RunOptions, files_read, files_written, native_options, options_of
from tilestep._watching import note_run

if TYPE_CHECKING:
    from tilestep.profile import Profile

Progress = Callable[[float], object]


class Session:
    """An ONNX model on the emulator or the interpreter. Threads may share one.

    Args:
        model: A path, serialised bytes or an `onnx.ModelProto`.
        options: The options of `tilestep run`. Keywords change them, as in `Session(path, tiles=64, batches=8)`.
    """

    def __init__(self, model: ModelSource, options: RunOptions | None = None, /, **changes: Any) -> None:
        self.options = options_of(options, changes)
        self._resolved = native_options(self.options)
        self._model = load_model(model)
        _check_destinations(self.options, model)
        self._native = _core.Session(self._model, self._resolved)
        self._in_files = inputs_in_files(self.options, self._model)
        #: The inputs that must be given, and the outputs, in the model's order.
        self.input_names = [declaration.name for declaration in self._model.inputs]
        self.output_names = [declaration.name for declaration in self._model.outputs]

    def run(self, inputs: Mapping[str, ArrayLike] | None = None, *, progress: Progress | None = None) -> Arrays:
        """Returns the outputs by name; a timing-only run has none.

        The model is compiled for its first inputs, and again when their shapes change.

        Args:
            inputs: Arrays by name, beside those in the options' files. Without them, the rest are seeded random.
            progress: Called a few times a second with the share of the run that is done.
        """
        given = self._with_files(inputs)
        if inputs is None and not self._resolved.timing_only:
            given = self._native.with_random_inputs(given)
        by_name = self._native.run(given, progress)
        note_run(self._native.summary)
        outputs = {name: by_name[name] for name in self.output_names if name in by_name}
        if self.options.outputs:
            save_arrays(self.options.outputs, outputs)
        return outputs

    def with_random_inputs(self, inputs: Mapping[str, ArrayLike] | None = None) -> Arrays:
        """`inputs` and those in the options' files, with a seeded random array for every other input."""
        return self._native.with_random_inputs(self._with_files(inputs))

    @property
    def cycles(self) -> int:
        """The length of the last run."""
        return self._summary().cycles

    def figures(self) -> dict[str, Any]:
        """The last run's cycles, overlap, memory and more, as `tilestep run --json` prints them."""
        from tilestep.profile._figures import figures

        return figures(self._summary())

    def profile(self) -> Profile:
        """The runs since the model was last compiled. It needs the option `profile`."""
        from tilestep.profile import Profile

        if self.options.profile is None:
            raise _core.Error("this session keeps no profile; give it the option profile=FOLDER")
        return Profile(self.options.profile)

    def _with_files(self, inputs: Mapping[str, ArrayLike] | None) -> Arrays:
        return {**self._in_files, **plain_arrays(inputs, self._model)}

    def _summary(self) -> _core.Summary:
        summary = self._native.summary()
        if summary is None:
            interprets = self._resolved.backend == "interp"
            raise _core.Error("the interpreter counts no cycles" if interprets else "the session has not run yet")
        return summary


def _check_destinations(options: RunOptions, *sources: object) -> None:
    """`sources` are the model and the arrays of a call, which may be files or not."""
    files = [source for source in sources if isinstance(source, str | os.PathLike)]
    check_destinations(files_written(options), read=[*files, *files_read(options)])


def check(
    model: ModelSource,
    inputs: Mapping[str, ArrayLike] | FilePath | None = None,
    options: RunOptions | None = None,
    *,
    against: Mapping[str, ArrayLike] | FilePath | None = None,
    float64: bool = False,
    rtol: float | None = None,
    atol: float | None = None,
    progress: Progress | None = None,
    **changes: Any,
) -> _core.CheckResult:
    """Compares the emulator with the interpreter, value by value. The result is true if they agree, and prints well.

    Args:
        model: A path, serialised bytes or an `onnx.ModelProto`.
        inputs: Arrays by name, or an .npz file. Those that are not given are seeded random.
        options: The options of `tilestep run`. Further keywords change them.
        against: Values from another runtime or from hardware, to check in place of the emulator's.
        float64: Also rank the ops by the precision that they lose.
        rtol: With `atol`, replaces the default tolerances by `atol + rtol * abs(expected)`.
        progress: Called a few times a second with the share of the work that is done.
    """
    options = options_of(options, changes)
    if options.outputs:
        raise _core.Error("a check writes no outputs; give that option to a Session")
    native = native_options(options)
    if options.backend is None:  # What an unedited program should run on says nothing about what to check.
        native.backend, native.timing_only = "emu", bool(options.timing_only)
    tolerance = None if rtol is None and atol is None else (rtol or 0.0, atol or 0.0)
    if tolerance and not all(part >= 0 for part in tolerance):
        raise _core.Error(f"rtol and atol are {tolerance[0]} and {tolerance[1]}, but must be at least 0")
    loaded = load_model(model)
    _check_destinations(options, model, inputs, against)

    def read(arrays: Mapping[str, ArrayLike] | FilePath | None) -> Arrays:
        return plain_arrays(load_arrays(arrays) if isinstance(arrays, str | os.PathLike) else arrays, loaded)

    given = {**inputs_in_files(options, loaded), **read(inputs)}
    return _core.check(loaded, given, native, None if against is None else read(against), float64, tolerance, progress)
