"""The HTML report: the viewer's files and the profiles' data in one page."""

import base64
import gzip
import json
import re
from dataclasses import asdict
from pathlib import Path
from string import Template

from tilestep.profile import _figures, _page_data
from tilestep.profile._comparison import compare
from tilestep.profile._recording import Recording

VIEWER = Path(__file__).parent / "viewer"


def render(recordings: list[Recording]) -> str:
    """The page of one profile, or of two to compare."""
    summaries = [recording.summary() for recording in recordings]
    data = {
        "profiles": [_page_data.profile(recording, share=1 / len(recordings)) for recording in recordings],
        "comparison": asdict(compare(*summaries)) if len(summaries) == 2 else None,
        "words": {"kinds": _figures.KINDS, "bounds": _figures.BOUNDS, "exposures": _figures.EXPOSURES},
    }
    # As base64, nothing that a user named can be taken for markup.
    packed = gzip.compress(json.dumps(data, separators=(",", ":")).encode(), compresslevel=5, mtime=0)
    return Template(_read("page.html")).substitute(
        style=_read("style.css"),
        modules=json.dumps({"imports": {path.name: _module_url(path.name) for path in sorted(VIEWER.glob("*.js"))}}),
        data=base64.b64encode(packed).decode(),
    )


def _read(name: str) -> str:
    return (VIEWER / name).read_text(encoding="utf-8")


def _module_url(name: str) -> str:
    """A data URL has no folder, so its imports become bare names, which the page's import map resolves."""
    source = re.sub(r'(?<= from ")\./', "", _read(name))
    return "data:text/javascript;base64," + base64.b64encode(source.encode()).decode()
