"""The examples in the manual run as they are written."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text("utf-8"), re.M | re.S)


@pytest.fixture(autouse=True)
def examples_at_hand(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")


@pytest.mark.parametrize("page", ["command-line.md", "checking.md"])
def test_commands_succeed(command, page):
    lines = "".join(blocks(page, "sh")).splitlines()
    assert lines
    for line in lines:
        arguments, _, file = line.removeprefix("tilestep ").partition(" > ")
        outcome = command(arguments)
        assert outcome.status == 0, f"{line}: {outcome.err}"
        if file:
            Path(file).write_text(outcome.out)


@pytest.mark.parametrize("page", ["python.md", "checking.md"])
def test_python_prints_what_the_page_shows(capsys, page):
    for code in blocks(page, "python"):
        exec(code, {})
    printed = capsys.readouterr().out
    assert printed
    assert all(shown in printed for shown in blocks(page, "text"))
