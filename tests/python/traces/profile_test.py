from pathlib import Path

import pytest
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent

from tilestep import Error
from tilestep.profile import Profile
from traces import handmade


@pytest.mark.parametrize("sample", sorted(Path(__file__).parent.glob("samples/*.pop")), ids=lambda path: path.name)
def test_opens_the_sample_of_every_released_format(sample):
    profile = Profile(sample)
    assert (profile.run_count, profile.cycles, profile.overlap, profile.max_tile_bytes) == (2, 405, 0.55, 900)
    assert profile.figures()["top_operations"][1]["source"] == "src/model.py:12"


def test_figures_are_of_the_last_run_unless_one_is_chosen(toy):
    profile = Profile(toy.parent)
    assert profile.breakdown == {"compute": 120, "exchange": 20, "ipu_link": 0, "host_io": 0, "wait": 265}
    assert profile.seconds == pytest.approx(405e-9)
    assert profile.figures()["lower_bounds"] == {"compute": 50, "exchange": 0, "ipu_link": 0, "host_link": 96}
    assert profile.figures(0)["cycles"] == 175
    with pytest.raises(Error, match="runs 0 to 1, not run 2"):
        profile.figures(2)


def test_a_program_that_does_not_fit_has_memory_but_no_cycles(command, misfit):
    profile = Profile(misfit)
    assert profile.figures()["memory"]["tiles_over_capacity"] == 2
    assert "2 of its 6 tiles would need more than 700" in command("report", misfit).out
    with pytest.raises(Error, match="holds no run"):
        _ = profile.cycles


@pytest.mark.parametrize("content", [None, b"", b"\x0a\xff\xff", b"TILESTEP\x02\x08\x01"])
def test_refuses_a_bad_file_by_name(tmp_path, content):
    path = tmp_path / "ré sumé.pop"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(Error, match="ré sumé"):
        Profile(path)


def test_points_into_the_folder_that_auto_report_made(toy):
    with pytest.raises(Error, match=r"did you mean '.*toy'"):
        Profile(toy.parent.parent)


def test_a_cut_file_keeps_its_whole_runs(command, toy):
    toy.write_bytes(toy.read_bytes()[:-5])
    with pytest.warns(UserWarning, match="cut short in run 1"):
        assert Profile(toy).cycles == 175
    result = command("report", toy, "--json")
    assert result.json()["cycles"] == 175
    assert "cut short" in result.err


def test_summary_says_what_kept_host_time_from_hiding(command, toy):
    lines = [" ".join(line.split()) for line in command("report", toy).out.splitlines()]
    assert "Overlap 0.550, with 44% of host time hidden" in lines
    assert any(line.startswith("After the last compute 75 25.4%") for line in lines)


def test_names_stay_text_in_the_terminal(command, tmp_path):
    path = handmade.write(tmp_path, handmade.toy_program(name="[/red]\x1b[2J"), handmade.ONE_COPY)
    assert "encoder/[/red]?[2J" in command("report", path).out


def test_ranks_the_differences_between_two_profiles(command, toy, tmp_path):
    other = handmade.write(tmp_path / "other", handmade.toy_program(), handmade.ONE_COPY)
    differences = command("report", toy, other, "--json").json()["differences"]
    changes = [(op["name"], op["before"], op["after"]) for op in differences["operations"]]
    assert changes == [("x (HostLoad)", 335, 75), ("encoder/dense (MatMul)", 200, 100)]
    assert "-230 (-56.8%)" in command("report", toy, other).out


def test_a_report_never_replaces_its_profile(command, toy):
    assert "is being read" in command("report", toy.parent, "--html", toy).err
    for write in (Profile(toy.parent).write_html, Profile(toy).write_perfetto):
        with pytest.raises(Error, match="is being read"):
            write(toy)
    assert Profile(toy).cycles == 405


def test_view_opens_the_page_in_a_browser(command, toy, tmp_path, monkeypatch):
    opened = []
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr("webbrowser.open", opened.append)
    command("view", toy)
    [page] = tmp_path.glob("*.html")
    assert opened == [page.as_uri()]
    assert page.read_text().startswith("<!doctype html>")


def test_perfettos_own_schema_reads_the_export(command, toy, tmp_path):
    command("report", toy, "--perfetto", tmp_path / "trace")
    trace = Trace.FromString((tmp_path / "trace").read_bytes())
    size = trace.ByteSize()
    trace.DiscardUnknownFields()
    assert trace.ByteSize() == size

    tracks = {packet.track_descriptor.name: packet.track_descriptor for packet in trace.packet}
    assert tracks["IO tiles"].parent_uuid == tracks["IPU 0"].uuid
    edges = [packet for packet in trace.packet if packet.track_event.track_uuid == tracks["Compute tiles"].uuid]
    assert [edge.track_event.type for edge in edges] == [TrackEvent.TYPE_SLICE_BEGIN, TrackEvent.TYPE_SLICE_END] * 6
    assert [edge.timestamp for edge in edges[-2:]] == [175 + 230, 175 + 330]
    last = edges[-2].track_event
    assert (last.name, list(last.categories)) == ("encoder/dense", ["compute"])
    assert {note.name: note.string_value for note in last.debug_annotations}["source"] == "src/model.py:12"
