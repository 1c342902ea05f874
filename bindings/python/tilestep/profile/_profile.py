from __future__ import annotations

import html
import os
import warnings
from functools import cached_property
from pathlib import Path
from typing import Any

from tilestep import _core
from tilestep._arguments import check_type
from tilestep._files import PROFILE_NAME, check_destinations, replacing
from tilestep.profile import _figures, _page
from tilestep.profile._recording import Recording


class Profile:
    """Where a program's cycles and bytes went. The timing properties describe its last run."""

    def __init__(self, source: str | os.PathLike[str] | _core.ProfileData) -> None:
        """Open a profile.pop, or the folder that holds one."""
        self._file: Path | None = None
        if isinstance(source, _core.ProfileData):
            self._recording = Recording(source, "")
        else:
            check_type("a profile", source, "FilePath")
            path = Path(source).absolute()
            if not (path / PROFILE_NAME).exists() and (inner := sorted(path.glob(f"*/{PROFILE_NAME}"))):
                raise _core.Error(f"{source} holds no {PROFILE_NAME}; did you mean '{inner[0].parent}'?")
            self._file = path / PROFILE_NAME if path.is_dir() else path
            name = os.path.basename(os.path.abspath(path.parent if path.name == PROFILE_NAME else path))
            self._recording = Recording(_core.ProfileData(source), name, self._file)
        if warning := self._recording.data.warning:
            warnings.warn(warning, stacklevel=2)

    @property
    def run_count(self) -> int:
        """The runs that were recorded. A program that does not fit has none."""
        return len(self._recording.runs)

    @property
    def cycles(self) -> int:
        return self._last_run.cycles

    @property
    def seconds(self) -> float:
        """On the emulated machine."""
        return self._last_run.seconds

    @property
    def overlap(self) -> float:
        """IPU 0's cycles in both a compute set and a host transfer, over the smaller of the two totals."""
        return self._last_run.ipus[0].overlap

    @property
    def breakdown(self) -> dict[str, int]:
        """The mean cycles of IPU 0's compute tiles by kind, which add up to `cycles`."""
        return _figures.breakdown(self._last_run.ipus[0])

    @property
    def max_tile_bytes(self) -> int:
        return self._recording.summary().memory.max_tile_bytes

    def figures(self, run: int | None = None) -> dict[str, Any]:
        """What `tilestep report --json` prints, for a run counted from 0 or else for the last."""
        check_type("run", run, "int | None")
        return _figures.figures(self._recording.summary(run))

    def write_html(self, path: str | os.PathLike[str], other: Profile | None = None) -> None:
        """Write the report as one page that works offline. With `other`, it compares the two."""
        if other is not None and not isinstance(other, Profile):
            raise _core.Error(f"other must be a tilestep.Profile, not {other!r}")
        profiles = [self] if other is None else [self, other]
        check_destinations([path], read=[profile._file for profile in profiles])
        page = _page.render([profile._recording for profile in profiles])
        with replacing(path) as temporary:
            temporary.write_text(page, encoding="utf-8")

    def write_perfetto(self, path: str | os.PathLike[str]) -> None:
        """Write every run as a trace that Perfetto opens."""
        check_destinations([path], read=[self._file])
        with replacing(path) as temporary:
            self._recording.data.write_perfetto(temporary)

    @cached_property
    def _last_run(self) -> _core.Summary:
        return self._recording.summary(-1)

    def __repr__(self) -> str:
        timing = f"{self.cycles:,} cycles" if self.run_count else "no run"
        return f"<Profile {self._recording.name!r}: {timing}, {self.max_tile_bytes:,} bytes on the fullest tile>"

    def _repr_html_(self) -> str:
        page = html.escape(_page.render([self._recording]))
        style = "width: 100%; height: 760px; border: 0"
        return f'<iframe title="Tilestep report" sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'
