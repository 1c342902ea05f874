"""An ONNX model, as `tilestep run` runs it."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from tilestep import _core
from tilestep._arrays import Arrays, inputs_in_files, plain_arrays, save_arrays
from tilestep._models import ModelSource, load_model
from tilestep._options import RunOptions, check_run_destinations, native_options, options_of, settings_of
from tilestep._timing_only import TimingNotice
from tilestep._watching import note_run
from tilestep._what_would_help import Gain, gains

if TYPE_CHECKING:
    from tilestep.profile import Profile

Progress = Callable[[float], object]


class Session:
    """An ONNX model on the emulator or the interpreter. Threads may share one.

    Args:
        model: A path, serialised bytes or an `onnx.ModelProto`.
        options: The options of `tilestep run`. Keywords change them, as in `Session(path, tiles=64, batches=8)`.
    """

    def __init__(self, model: ModelSource, options: RunOptions | None = None, **changes: Any) -> None:
        self.options = options_of(options, changes)
        self._resolved = native_options(self.options)
        self._model = load_model(model)
        self._native = _core.Session(self._model, self._resolved)
        check_run_destinations(self.options, self._model)
        self._timing_notice = TimingNotice(self._resolved.timing_only)
        self._warnings = self._native.warnings()
        self._gains: list[Gain] = []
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
        self._give_warnings()
        outputs = self._run_quietly(inputs, progress)
        self._timing_notice.give()
        return outputs

    def _give_warnings(self) -> None:
        """Each only once."""
        while self._warnings:
            logging.getLogger("tilestep").warning(self._warnings.pop(0))

    def _run_quietly(self, inputs: Mapping[str, ArrayLike] | None = None, progress: Progress | None = None) -> Arrays:
        """For Tilestep's own studies, which want only the timing."""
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

    def weights(self) -> Arrays:
        """The weights of a session that trains, as they are now."""
        return self._native.weights()

    @property
    def cycles(self) -> int:
        """The length of the last run."""
        return self._summary().cycles

    def figures(self) -> dict[str, Any]:
        """The last run's cycles, overlap, memory and more, as `tilestep run --json` prints them."""
        from tilestep.profile._figures import figures

        return figures(self._summary())

    def what_would_help(self, inputs: Mapping[str, ArrayLike] | None = None) -> list[Gain]:
        """Times the model again with each of the machine's resources doubled, and ranks them by the time saved.

        `inputs` are needed only where they decide shapes. The report of `profile()` then shows the result.
        """
        given = self._with_files(inputs)
        timed = {"backend": "emu", "timing_only": True, "clocked": False, "input": {}}
        unset = dict.fromkeys(("inputs", "outputs", "profile", "vcd", "vcd_tiles", "vcd_cycles"))

        def seconds_with(changes: Mapping[str, object]) -> float:
            session = Session(self._model, self.options.updated({**timed, **unset, **machine, **changes}))
            session._native.run(given, None)
            return session._summary().seconds

        machine = {"target": self._resolved.target, "set": self._resolved.set, "tiles": None}
        self._gains = gains(settings_of(self.options.updated(machine)).load_target(), seconds_with)
        return self._gains

    def profile(self) -> Profile:
        """The runs since the model was last compiled. It needs the option `profile`."""
        from tilestep.profile import Profile

        if self.options.profile is None:
            raise _core.Error("this session keeps no profile; give it the option profile=FOLDER")
        profile = Profile(self.options.profile)
        profile._recording.gains = self._gains
        return profile

    def _with_files(self, inputs: Mapping[str, ArrayLike] | None) -> Arrays:
        return {**self._in_files, **plain_arrays(inputs, self._model)}

    def _summary(self) -> _core.Summary:
        summary = self._native.summary()
        if summary is None:
            interprets = self._resolved.backend == "interp"
            raise _core.Error("the interpreter counts no cycles" if interprets else "the session has not run yet")
        return summary
