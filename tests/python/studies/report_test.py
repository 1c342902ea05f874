import pytest
from playwright.sync_api import expect

import tilestep
from browser_support import MARKUP

pytestmark = pytest.mark.usefixtures("measured")


def plotted(page, chart, coordinate):
    script = f"chart => chart.data.map(trace => trace.{coordinate}.filter(value => value !== null))"
    return page.locator(".chart").nth(chart).evaluate(script)


def test_the_charts_show_the_rows_and_users_text_stays_text(page, tmp_path):
    def cost(name, size, spare):
        if size == 3:
            raise ValueError(MARKUP)
        return {"cycles": 6000 // size + len(name), "max_tile_bytes": 1024 * size, MARKUP: size}

    tilestep.sweep(cost, {"name": ["ab", MARKUP], "size": [1, 2, 3], "spare": [0, 1]}, out="out")
    assert MARKUP not in (tmp_path / "out/report.html").read_text("utf-8")
    page.goto((tmp_path / "out/report.html").as_uri())

    expect(page.locator("#charts h2")).to_have_text(["name", "size", "spare", "Cycles against memory"])
    expect(page.locator(".headline strong")).to_have_text(["12", "3,002", "2.01\N{MULTIPLICATION SIGN}", "1.0 KiB"])
    expect(page.locator("#findings")).to_contain_text("The axis spare changed nothing")
    expect(page.locator("#findings")).to_contain_text(f"4 points failed: ValueError: {MARKUP}")
    expect(page.locator("tbody tr")).to_have_count(12)
    expect(page.locator(".legendtext").nth(1)).to_contain_text(MARKUP[:10])
    assert plotted(page, 1, "y") == [[6002, 3002] * 2, [6037, 3037] * 2]
    assert (plotted(page, 3, "x")[-1], plotted(page, 3, "y")[-1]) == ([1, 2], [6002, 3002])

    page.get_by_label("Plot").select_option(MARKUP)
    page.get_by_label("Colour by").select_option("nothing")
    page.get_by_role("button", name="Dark theme").click()
    assert plotted(page, 1, "y") == [[1, 2] * 4]
    expect(page.locator(".ytitle").first).to_have_text(MARKUP)
    expect(page.locator("img")).to_have_count(0)


def test_a_sweep_in_which_nothing_ran_has_its_reasons_and_no_chart(page, tmp_path):
    tilestep.sweep(lambda x: x / 0, {"x": [1, 2]}, out="out")
    page.goto((tmp_path / "out/report.html").as_uri())
    expect(page.locator("#findings")).to_contain_text("2 points failed: ZeroDivisionError")
    expect(page.get_by_role("button", name="Dark theme")).to_be_visible()
    expect(page.locator(".chart")).to_have_count(0)


def test_points_are_ranked_by_time_when_their_clocks_differ(page, tmp_path):
    def run(clock):  # Waiting for the host takes more cycles of a faster clock.
        cycles = 1000 + 100 * clock
        return {"cycles": cycles, "seconds": cycles / clock / 1e9, "max_tile_bytes": 1}

    results = tilestep.sweep(run, {"clock": [1, 2, 4]}, out="out")
    assert results.best["clock"] == 4
    assert [row["clock"] for row in results.pareto_front] == [4]
    page.goto((tmp_path / "out/report.html").as_uri())
    expect(page.locator("#findings")).to_contain_text("0.35 us, with clock = 4")


def test_a_line_breaks_at_a_point_that_failed_and_a_long_table_keeps_it(page, tmp_path, monkeypatch):
    monkeypatch.setattr("tilestep.studies._report._MOST_TABLE_ROWS", 2)
    tilestep.sweep(lambda x: {"cycles": 12 // abs(x - 2)}, {"x": [0, 1, 2, 5]}, out="out")
    page.goto((tmp_path / "out/report.html").as_uri())
    expect(page.locator("tbody tr")).to_contain_text(["4", "failed"])
    assert page.locator(".chart").first.evaluate("chart => chart.data[0].y.slice(0, 4)") == [6, 12, None, 4]
