"""The examples in the README and the manual run as they are written."""

import json
import re
import subprocess
import sys
import webbrowser
from pathlib import Path

import onnx
import onnxruntime
import pytest

import tilestep
from manual import ROOT, blocks, run_python, text_of

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture(autouse=True)
def examples_at_hand(tmp_path, model, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    square = "square (float[64,64] x) => (float[64,64] y) { y = MatMul(x, x) }"
    onnx.save(model(square), tmp_path / "model.onnx")
    monkeypatch.setattr(webbrowser, "open", lambda _address: True)


@pytest.fixture
def run_commands(command):
    def run(page):
        lines = re.findall(r"^tilestep (.*?) *(?:#.*)?$", "".join(blocks(page, "sh")), re.M)
        assert lines
        for line in lines:
            arguments, _, file = line.partition(" > ")
            outcome = command(arguments.replace("'", ""))
            assert outcome.status == 0, f"{line}: {outcome.err}"
            if file:
                Path(file).write_text(outcome.out)

    return run


@pytest.mark.parametrize("page", ["README.md", "docs/command-line.md", "docs/checking.md", "docs/traffic.md"])
def test_commands_succeed(run_commands, page):
    run_commands(page)


@pytest.mark.parametrize("page", ["docs/python.md", "docs/checking.md", "docs/traffic.md"])
def test_python_prints_what_the_page_shows(capsys, page):
    run_python(page)
    printed = capsys.readouterr().out
    assert printed
    assert all(shown in printed for shown in blocks(page, "text"))


def test_the_profile_that_the_commands_write_opens_in_python(run_commands):
    run_commands("docs/profiles.md")
    assert run_python("docs/profiles.md", tilestep=tilestep)["profile"].overlap > 0


def test_the_language_model_decodes_what_onnx_runtime_does(run_commands):
    subprocess.run([sys.executable, "examples/language_model.py", "small.onnx"], check=True)
    run_commands("docs/language-models.md")
    names = run_python("docs/language-models.md")
    runtime, tokens = onnxruntime.InferenceSession("small.onnx"), names["tokens"]
    empty = {name: array[:, :, :0] for name, array in names["cache"].items()}
    for length in range(1, len(tokens)):
        prompt = {"input_ids": [tokens[:length]], "position_ids": [list(range(length))]}
        assert runtime.run(["logits"], prompt | empty)[0].argmax() == tokens[length]


def test_the_backend_example_shares_evenly():
    assert (run_python("docs/operators.md")["y"] == 0.25).all()


def test_the_popxl_example_counts_up():
    names = run_python("docs/popxl.md")
    assert names["session"].get_tensor_data(names["total"]).tolist() == [3, 3]


def test_the_popart_example_trains_and_pva_reads_its_profile(capsys, monkeypatch):
    monkeypatch.setenv("POPLAR_ENGINE_OPTIONS", json.dumps({"autoReport.all": "true", "autoReport.directory": "out"}))
    names = run_python("docs/popart.md")
    assert names["anchors"][names["loss"]] == pytest.approx([0.8, 0.796, 0.792])
    capsys.readouterr()
    run_python("docs/pva.md")
    assert "MatMul" in capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", text_of(page))
    assert [target for target in targets if not (page.parent / target).exists()] == []
