"""Writes the tables of docs/operators.md. Run this file after adding an operator."""

from pathlib import Path

from onnx import defs

from tilestep import _core

PAGE = Path(__file__).parents[3] / "docs/operators.md"
MARK = "<!-- What follows is written by tests/python/onnx_import/operators_page.py. -->\n"


def generated():
    supported = _core.supported_operators()
    own = {name: versions for name, versions in supported.items() if "::" not in name}
    missing = sorted({schema.name for schema in defs.get_all_schemas() if not schema.domain} - set(own))
    others = [
        f"\n## {domain}\n\n{', '.join(name.partition('::')[2] for name in supported if name.startswith(domain))}.\n"
        for domain in ("ai.graphcore", "com.microsoft")
    ]
    rows = [
        f"| {name} | {versions[0]} to {_core.newest_opset} | {', '.join(map(str, versions[1:]))} |".replace(
            "|  |", "| |"
        )
        for name, versions in own.items()
    ]
    table = "\n".join(["| Operator | Opsets | Defined anew in |", "|---|---|---|", *rows])
    return f"\n## ai.onnx\n\n{table}\n\nNot supported: {', '.join(missing)}.\n{''.join(others)}"


def current_page():
    return PAGE.read_text().partition(MARK)[0] + MARK + generated()


if __name__ == "__main__":
    PAGE.write_text(current_page())
