import os
import tempfile
import webbrowser
from pathlib import Path

from tilestep._stopping import undone_if_stopped
from tilestep.cli._profiles import OtherArgument, ProfileArgument, open_profile


def view(profile: ProfileArgument, other: OtherArgument = None) -> None:
    """Open a profile, or a comparison of two, in a browser."""
    first, second = open_profile(profile), open_profile(other) if other else None
    # The page outlives this process, since the browser reads it when it likes.
    descriptor, name = tempfile.mkstemp(prefix="tilestep-", suffix=".html")
    os.close(descriptor)
    page = Path(name)
    with undone_if_stopped(page.unlink):
        first.write_html(page, second)
    print(f"Opened {page}" if webbrowser.open(page.as_uri()) else f"No browser was found. Open {page}")
