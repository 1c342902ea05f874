"""Runs the Program of a PopART or PopXL session."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tilestep import _core, _settings
from tilestep._accounts import open_account
from tilestep._timing_only import TimingNotice
from tilestep._watching import note_run

if TYPE_CHECKING:
    from tilestep.profile import Profile

Source = NDArray[Any] | Callable[[int], NDArray[Any]]
Destination = NDArray[Any] | Callable[[int, NDArray[Any]], None]


class Executable:
    """A program with its state and its profile.

    `backend`, `target` and `tiles` are what the user's program asked for; `tilestep.configure` and the TILESTEP_*
    variables override them. A program that does not fit gets its profile, and raises OutOfMemory when it is used.
    `options` are other options of `tilestep run`, by name. `notes` are further settings for the profile to list.
    `reference` is what the backend "check" gives the interpreter, if not `program` itself.
    """

    def __init__(
        self,
        program: _core.Program,
        *,
        name: str = "",
        backend: str = "emu",
        target: str = _settings.DEFAULT_TARGET,
        tiles: int | None = None,
        options: Mapping[str, object] | None = None,
        profile_folder: str = "",
        profile_runs: int = 2**63 - 1,
        reference: _core.Program | None = None,
        notes: Mapping[str, str] | None = None,
    ) -> None:
        settings = _settings.for_device(backend, target, tiles)
        self.backend = settings.backend or backend
        self.timing_only = bool(settings.timing_only)
        self.timing_notice = TimingNotice(self.timing_only)
        self.target = settings.load_target()
        native = _core.SessionOptions()
        for key, value in {**(options or {}), "backend": self.backend, "timing_only": self.timing_only}.items():
            setattr(native, key, value)
        self._account = open_account(name, profile_folder)
        self._native = _core.Executable(
            program,
            native,
            target=self.target,
            profile_folder=self._account.profile_folder,
            profile_runs=profile_runs,
            reference=reference,
            notes=dict(notes or {}),
        )
        self._account.note(self._native.summary, is_run=False)

    def tolerate_overflow(self) -> None:
        self._native.tolerate_overflow()

    def check_fits(self) -> None:
        self._native.check_fits()

    def run(
        self,
        entry: str = "main",
        inputs: Mapping[int, Source] | None = None,
        outputs: Mapping[int, Destination] | None = None,
        name: str = "",
    ) -> None:
        """Runs an entry point; `name` labels the run in the profile. Outputs that are not listed are dropped.

        Streams are served by callbacks, which are told the replica, or by arrays. An array is read or filled in place
        as [transfers, replicas, item], from its start, wrapping at its end.
        """
        inputs, outputs = inputs or {}, outputs or {}
        sources = {s: self._bytes(s, np.ascontiguousarray(a)) for s, a in inputs.items() if not callable(a)}
        destinations = {s: self._bytes(s, a) for s, a in outputs.items() if not callable(a)}
        loads = {stream: load for stream, load in inputs.items() if callable(load)}
        stores = {stream: store for stream, store in outputs.items() if callable(store)}
        self._native.run(entry, name, sources, destinations, loads, stores)
        if entry == "main":
            self._account.note(self._native.summary, is_run=True)
            note_run(self._native.summary)

    def seed_rounding(self, seed: int) -> None:
        self._native.seed_rounding(seed)

    def holds(self, variable: int) -> bool:
        """False for those that a timing-only run has no use for."""
        return self._native.holds(variable)

    def read_variable(self, variable: int, replica: int = 0) -> NDArray[Any]:
        return self._native.read_variable(variable, replica)

    def write_variable(self, variable: int, value: NDArray[Any], replica: int | None = None) -> None:
        for each in self._replicas(replica):
            self._native.write_variable(variable, each, value)

    @property
    def cycles(self) -> int:
        """The length of the last run; 0 on the interpreter."""
        summary = self._native.summary()
        return 0 if summary is None else summary.cycles

    def profile(self) -> Profile:
        from tilestep.profile import Profile

        return Profile(self._native.profile())

    def _replicas(self, replica: int | None) -> range:
        return range(self._native.replicas) if replica is None else range(replica, replica + 1)

    def _bytes(self, stream: int, array: NDArray[Any]) -> NDArray[np.uint8]:
        name, dtype = self._native.describe_stream(stream)
        if array.dtype != dtype:
            raise _core.Error(f"the array for '{name}' holds {array.dtype}, but the stream carries {dtype}")
        if not array.flags.c_contiguous:
            raise _core.Error(f"the array for '{name}' is filled in place, so it must be C-contiguous")
        return array.reshape(-1).view(np.uint8)
