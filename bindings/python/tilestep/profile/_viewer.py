"""Puts the viewer's files and a report's data into one page."""

import base64
import gzip
import html
import json
import re
from collections.abc import Sequence
from pathlib import Path
from string import Template

_FOLDER = Path(__file__).parent / "viewer"
_IMPORT = re.compile(r'(?<= from ")\./([\w.]+)')


def read(name: str) -> str:
    return (_FOLDER / name).read_text(encoding="utf-8")


def page(title: str, entry: str, data: object, *, body: str = "", more_styles: Sequence[str] = ()) -> str:
    """`entry` is the module that draws `data`."""
    # As base64, nothing that a user named can be taken for markup.
    packed = gzip.compress(json.dumps(data, separators=(",", ":")).encode(), compresslevel=5, mtime=0)
    return Template(read("page.html")).substitute(
        title=html.escape(title),
        style="".join(map(read, ["style.css", *more_styles])),
        modules=json.dumps({"imports": _module_urls(entry)}),
        body=body,
        data=base64.b64encode(packed).decode(),
        entry=entry,
    )


def _module_urls(entry: str) -> dict[str, str]:
    """A data URL has no folder, so its imports become bare names, which the page's import map resolves."""
    urls: dict[str, str] = {}
    pending = [entry]
    while pending:
        if (name := pending.pop()) not in urls:
            source = read(name)
            pending += _IMPORT.findall(source)
            urls[name] = "data:text/javascript;base64," + base64.b64encode(_IMPORT.sub(r"\1", source).encode()).decode()
    return urls
