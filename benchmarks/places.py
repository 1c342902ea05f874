"""Folders of the checkout."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
DOCS = ROOT / "docs"
BUILD = Path(os.environ.get("TILESTEP_BUILD", ROOT / "build"))  # ctest names its own
PROGRAMS = BUILD / "benchmarks"
