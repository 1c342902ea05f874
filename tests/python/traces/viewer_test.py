import random
import shutil
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect

from browser_support import MARKUP
from tilestep import _core
from tilestep.profile import Profile, _page
from traces import handmade
from traces.pages import load, painted, region, rows, visit_every_view

TYPESCRIPT = "typescript@5.9.3"
GUTTER = 132  # Pixels of labels to the left of a timeline.


def x_of(canvas, cycle, cycles=405):
    return GUTTER + (canvas.bounding_box()["width"] - GUTTER) * cycle / cycles


def test_the_viewer_passes_the_type_checker():
    npx = shutil.which("npx") or pytest.skip("Node is not installed")
    viewer = Path(_page.__file__).with_name("viewer")
    command = [npx, "--yes", "--prefer-offline", "--package", TYPESCRIPT, "tsc", "--project", viewer]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_summary_shows_the_chosen_runs_figures(page, toy):
    load(page, toy)
    expect(page.get_by_role("group", name="Overlap")).to_contain_text("0.550")
    expect(page.get_by_role("group", name="Fullest tile")).to_contain_text("900 B")
    assert rows(region(page, "Cycles by kind")) == ["Compute 120 29.6%", "Exchange 20 4.9%", "Wait 265 65.4%"]
    page.get_by_label("Run", exact=True).select_option("Run 0")
    expect(page.get_by_role("group", name="Cycles")).to_contain_text("175")


def test_a_finding_leads_to_its_place_in_the_timeline(page, toy):
    load(page, toy)
    page.get_by_role("listitem").filter(has_text="The last results leave").get_by_role("button").click()
    expect(region(page, "Selection")).to_contain_text("x/mid")
    expect(region(page, "Selection")).to_contain_text("cycle 310")


def test_timeline_selects_zooms_and_pans(page, toy):
    load(page, toy, "timeline")
    canvas, selection, shown = (
        page.get_by_label("Timeline"),
        region(page, "Selection"),
        page.get_by_label("Range in view"),
    )
    canvas.click(position={"x": x_of(canvas, 120), "y": 70})
    for fact in ("src/model.py:12", "cycle 75", "100 cycles", "3, busy for a mean of 80 cycles"):
        expect(selection).to_contain_text(fact)
    canvas.press("ArrowRight")
    expect(selection).to_contain_text("cycle 210")
    canvas.press("f")
    expect(shown).to_have_text("Cycles 200 to 240")
    canvas.press("d")
    expect(shown).to_have_text("Cycles 206 to 246")
    canvas.press("0")
    page.keyboard.down("Shift")
    canvas.drag_to(
        canvas, source_position={"x": x_of(canvas, 100), "y": 70}, target_position={"x": x_of(canvas, 300), "y": 70}
    )
    expect(shown).to_have_text("Cycles 100 to 300")


def test_timeline_searches_by_source_line(page, toy):
    load(page, toy, "timeline")
    page.keyboard.press("/")
    page.keyboard.type("model.py:12")
    expect(page.get_by_label("Matches")).to_contain_text("2 found")
    for start in (75, 230, 75):
        page.keyboard.press("Enter")
        expect(region(page, "Selection")).to_contain_text(f"cycle {start}")


def test_critical_path_runs_through_the_copies(page, toy):
    load(page, toy, "timeline")
    page.get_by_role("checkbox", name="Critical path").check()
    painted(page)
    expected = ["Host transfer 250 61.7%", "Host sync 45 11.1%", "Exchange 40 9.9%", "Between steps 70 17.3%"]
    assert rows(region(page, "Critical path")) == expected


def test_tiles_show_each_tiles_own_work(page, toy):
    load(page, toy, "tiles")
    raster, tooltip = page.get_by_label("Tiles over time"), page.get_by_role("tooltip")
    for cycle, words, colour in (
        (100, "Tile 2: Compute", [0, 0x72, 0xB2]),
        (130, "Tile 2: waiting", [0xEE, 0xF0, 0xF3]),
    ):
        point = {"x": x_of(raster, cycle), "y": 180}
        raster.hover(position=point)
        expect(tooltip).to_contain_text(words)
        assert (
            raster.evaluate("(c, p) => [...c.getContext('2d').getImageData(p.x, p.y, 1, 1).data]", point)[:3] == colour
        )
    chip, third_tile = page.get_by_label("Chip map"), {"x": 122, "y": 10}
    chip.hover(position=third_tile)
    expect(tooltip).to_contain_text(f"{80 / 405:.1%}")
    page.get_by_label("Shade by").select_option("Memory")
    painted(page)
    chip.hover(position=third_tile | {"y": 11})
    expect(tooltip).to_contain_text("800 B")


def test_memory_of_a_program_that_does_not_fit(page, misfit):
    load(page, misfit)
    assert "The program has not run" in list(visit_every_view(page))[1]
    page.keyboard.press("1")
    page.get_by_role("listitem").filter(has_text="2 of its 6 tiles").get_by_role("button").click()
    tensors = region(page, "Largest live tensors")
    expect(tensors).to_contain_text("900 bytes are live on tile 1 at step 3, x/fetch")
    assert rows(tensors) == ["dense.weight Variable model.py:12 500", "x Activation 400"]
    page.get_by_label("Liveness").press("ArrowLeft")
    expect(tensors).to_contain_text("500 bytes are live on tile 1 at step 2")
    page.get_by_label("Memory by tile").press("ArrowRight")
    expect(tensors).to_contain_text("300 bytes are live on tile 2")
    page.get_by_label("Show", exact=True).select_option("The whole IPU")
    expect(tensors).to_contain_text("1,500 bytes are live on IPU 0")


def test_operations_sort_group_and_filter(page, toy):
    load(page, toy, "operations")
    ops, dense = region(page, "Ops"), "200 37.4% 200 1.28 k 800 B model.py:12"
    assert rows(ops) == ["x (HostLoad) 335 62.6% 320 B 700 B", f"encoder/dense (MatMul) {dense}"]
    page.get_by_role("button", name="FLOPs").click()
    page.get_by_label("Group by").select_option("Scope")
    assert rows(ops)[0] == f"encoder {dense}"
    page.get_by_role("button", name="encoder").click()
    assert rows(ops)[1] == f"dense (MatMul) {dense}"
    page.get_by_role("searchbox").fill("hostload")
    assert [row.partition(" 335")[0] for row in rows(ops)] == ["(no scope)", "x (HostLoad)"]


def test_two_profiles_side_by_side(page, toy, tmp_path):
    load(page, toy, "", handmade.write(tmp_path / "short", handmade.toy_program(), handmade.ONE_COPY))
    signless = [row.replace("\N{MINUS SIGN}", "-") for row in rows(region(page, "Cycles by op"))]
    assert signless == ["x (HostLoad) 335 75 -260 -77.6%", "encoder/dense (MatMul) 200 100 -100 -50.0%"]
    page.get_by_label("Profile", exact=True).select_option("B: short")
    page.get_by_role("tab", name="Summary").click()
    expect(page.get_by_role("group", name="Cycles")).to_contain_text("175")


def test_theme_follows_the_system_and_the_button(page, toy):
    page.emulate_media(color_scheme="dark")
    load(page, toy, "timeline")
    expect(page.locator("body")).to_have_css("background-color", "rgb(16, 19, 25)")
    page.get_by_role("button", name="Light theme").click()
    expect(page.locator("body")).to_have_css("background-color", "rgb(244, 245, 247)")


def test_markup_in_a_name_stays_text(page, tmp_path):
    report = load(page, handmade.write(tmp_path, handmade.toy_program(name=MARKUP), handmade.ONE_COPY))
    assert MARKUP not in report.read_text()
    shows_name = [MARKUP in text and page.locator("img").count() == 0 for text in visit_every_view(page)]
    assert shows_name == [True, False, False, True, True]


def test_displays_in_a_notebook(page, toy):
    page.set_content(Profile(toy)._repr_html_())
    frame = page.frame_locator("iframe")
    frame.get_by_role("tab", name="Memory").click()
    expect(frame.locator("main")).to_contain_text("900 bytes are live")


def test_says_what_it_left_out_and_keeps_totals_exact(page, tmp_path, monkeypatch):
    for name, limit in {"MAX_RUNS": 1, "MAX_EVENTS": 7, "MIN_EVENTS_PER_RUN": 1, "MAX_TABLE_SPANS": 2}.items():
        monkeypatch.setattr(_page, name, limit)
    load(page, handmade.write(tmp_path, handmade.toy_program(), handmade.ONE_COPY, handmade.THREE_COPIES))
    for words in ("last 1 of 2 runs", "first 7 of 15 events, up to cycle 175", "each 6 neighbouring tiles"):
        expect(page.get_by_role("note")).to_contain_text(words)
    expect(page.get_by_role("group", name="Cycles")).to_contain_text("405")
    assert all("Totals are exact" in text for text in visit_every_view(page))


@pytest.mark.parametrize("case", ["overlapped", "pipelined", "too_large"])
def test_every_view_of_an_emulated_program(page, emulated, case):
    path = emulated(case)
    figures = Profile(path).figures()
    load(page, path)
    summary, timeline, _, memory, operations = visit_every_view(page)
    assert "layer1/matmul" in operations
    assert f"live on tile {figures['memory']['fullest_tile']} at" in memory
    if case == "too_large":
        assert "does not fit" in summary
    else:
        busiest = figures["ipus"][figures["work_by_ipu"].index(max(figures["work_by_ipu"]))]
        assert all(f"{cycles:,}" in summary for cycles in busiest["breakdown"].values())
        assert f"Cycles 0 to {figures['cycles']:,}" in timeline


def large_profile(folder, steps=100_000, tiles=1472, tables=500):
    """Every step is a different one, and no two neighbouring tiles have the same figure."""
    chance, make, program = random.Random(0), handmade.make, handmade.toy_program()
    program.machine.tiles_per_ipu, program.machine.io_tiles = tiles, 0
    program.memory = [make(_core.IpuMemory, including_gaps=[900] * tiles, excluding_gaps=[900] * tiles)]
    busy = [chance.choices(range(1, 5000), k=tiles) for _ in range(tables)]
    program.tables = [make(_core.TileTable, values=values) for values in busy]
    kinds = [_core.StepKind.COMPUTE, _core.StepKind.EXCHANGE]
    parts = [[make(_core.StepPart, cycles_by_tile=table)] for table in range(tables)]
    program.steps = [
        make(
            _core.ProfiledStep, kind=kinds[step % 2], name=f"layer{step}/dense", operation=0, parts=parts[step % tables]
        )
        for step in range(steps)
    ]
    return handmade.write(folder, program, [(step, 0, False, 5000 * step, 5000 * step + 5000) for step in range(steps)])


def test_a_hundred_thousand_steps_on_a_full_chip_can_be_mailed(page, tmp_path):
    report = load(page, large_profile(tmp_path))
    assert report.stat().st_size < 25e6
    expect(page.get_by_role("group", name="Cycles")).to_contain_text("500,000,000")
    assert "chain of 100,000 steps" in list(visit_every_view(page))[1]
