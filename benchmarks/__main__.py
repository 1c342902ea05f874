"""Runs benchmarks, and prints their tables as Markdown."""

import argparse
import importlib
from pathlib import Path

from tilestep._files import replacing

from .places import DOCS
from .tables import replace_table

# Each is a module whose `tables()` gives tables by name, and the page that shows those.
PAGES = {
    "calibration": "calibration.md",
    "memory": "calibration.md",
    "overlap": "calibration.md",
    "training": "calibration.md",
    "fitting": "fitting.md",
    "collectives": "traffic.md",
    "operators": "operator-costs.md",
    "suite": "speed.md",
    "interfaces": "speed.md",
    "speed": "speed.md",
    "gemm": "speed.md",
    "scale": "speed.md",
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(PAGES)}; all by default")
    parser.add_argument("--docs", action="store_true", help="also write the tables and the plot into docs/")
    arguments = parser.parse_args()
    for name in set(arguments.names) - set(PAGES):
        parser.error(f"there is no benchmark '{name}'; choose from {', '.join(PAGES)}")

    for name in arguments.names or PAGES:
        for title, text in importlib.import_module(f".{name}", __package__).tables():
            is_plot = title.endswith(".svg")
            if not is_plot:
                print(f"## {title}\n\n{text}\n", flush=True)
            if arguments.docs and is_plot:
                write(DOCS / title, text)
            elif arguments.docs:
                page = DOCS / PAGES[name]
                write(page, replace_table(page.read_text(), title, text))


def write(path: Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text)


if __name__ == "__main__":
    main()
