"""Getting about a profile's page, and that its views agree with each other and with the terminal."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

import tilestep
from deployment.random_model import RandomModel
from tilestep import Profile, Session
from tilestep.profile import _page
from traces import handmade
from traces.conftest import perceptron
from traces.pages import load, painted, region, rows, visit_every_view

# Names whatever reaches beyond the page or its card, or lies over its neighbour.
MISPLACED = """() => {
  const box = (element) => element.getBoundingClientRect();
  const faults = document.documentElement.scrollWidth > innerWidth ? ["the page"] : [];
  const cards = [...document.querySelectorAll(".card")];
  for (const card of cards) {
    const outer = box(card), name = card.innerText.slice(0, 30);
    if ([...card.querySelectorAll("table, canvas, select, button")].some((part) => box(part).right > outer.right + 1))
      faults.push(`${name} spills`);
    for (const other of cards.filter((other) => !other.contains(card) && !card.contains(other)).map(box)) {
      const across = Math.min(outer.right, other.right) - Math.max(outer.left, other.left);
      if (across > 1 && Math.min(outer.bottom, other.bottom) - Math.max(outer.top, other.top) > 1)
        faults.push(`${name} overlaps`);
    }
  }
  for (const text of document.querySelectorAll(".badge + span"))
    if (box(text).width < 200) faults.push("a narrow finding");
  return faults;
}"""


def tab(page, name):
    return page.get_by_role("tab", name=name)


def number(text):
    return int(text.replace(",", ""))


@pytest.mark.parametrize("width", [360, 960, 1280])
@pytest.mark.parametrize("other", ["overlapped", "too_large"])
def test_nothing_spills_or_overlaps(page, emulated, width, other):
    page.set_viewport_size({"width": width, "height": 800})
    load(page, emulated("pipelined"), other=emulated(other))
    assert page.locator(".badge + span").count() > 0
    for profile in range(2):
        page.get_by_label("Profile", exact=True).select_option(index=profile)
        for each in page.get_by_role("tab").all():
            each.click()
            painted(page)
            assert page.evaluate(MISPLACED) == [], each.inner_text()


def test_a_notebook_shows_the_ops_cycles(page, toy):
    page.set_viewport_size({"width": 700, "height": 800})
    page.set_content(Profile(toy)._repr_html_())
    frame = page.frame_locator("iframe")
    frame.get_by_role("tab", name="Operations").click()
    expect(frame.get_by_role("cell", name="335")).to_be_in_viewport(ratio=1)


@pytest.mark.parametrize("sample", sorted(Path(__file__).parent.glob("samples/*.pop")), ids=lambda path: path.name)
def test_the_sample_of_every_released_format_opens_in_every_view(page, tmp_path, sample):
    (path := tmp_path / sample.name).write_bytes(sample.read_bytes())
    load(page, path)
    expected = ["405", "Cycles 0 to 405", "Tile 0 has the most", "900 bytes are live", "encoder/dense"]
    for text, words in zip(visit_every_view(page), expected, strict=True):
        assert words in text


def test_keys_work_before_anything_is_clicked(page, toy):
    load(page, toy)
    page.keyboard.press("2")
    painted(page)
    page.keyboard.press("w")
    expect(page.get_by_label("Range in view")).not_to_have_text("Cycles 0 to 405")


def test_back_returns_to_the_view_as_it_was_left(page, toy):
    load(page, toy, "operations")
    page.get_by_label("Group by").select_option("Type")
    region(page, "Ops").get_by_role("button", name="MatMul").click()
    expect(region(page, "Selection")).to_contain_text("encoder/dense")
    page.go_back()
    expect(tab(page, "Operations")).to_have_attribute("aria-selected", "true")
    assert rows(region(page, "Ops"))[0].startswith("HostLoad 335")
    page.go_forward()
    expect(region(page, "Selection")).to_contain_text("encoder/dense")


def test_a_link_forgets_the_zoom(page, emulated):
    def follow():
        tab(page, "Summary").click()
        region(page, "Each IPU").get_by_role("button", name="IPU 1").click()
        expect(region(page, "Selection")).to_contain_text("of IPU 1")
        return page.get_by_label("Range in view").inner_text()

    load(page, emulated("pipelined"))
    fresh = follow()
    page.get_by_role("button", name="Zoom in").click()
    assert follow() == fresh


def test_search_finds_a_name_as_it_is_shown(page, toy):
    load(page, toy, "timeline")
    page.get_by_role("searchbox").fill("encoder/dense (MatMul)")
    expect(page.get_by_label("Matches")).to_contain_text("2 found")


def test_a_transfer_says_how_much_of_it_was_hidden(page, toy):
    load(page, toy)
    page.get_by_role("listitem").filter(has_text="The last results leave").get_by_role("button").click()
    # The last copy runs from cycle 310, and the last compute set until 330.
    expect(region(page, "Selection")).to_contain_text(re.compile(r"Hidden\s*20 cycles"))
    expect(region(page, "Selection")).to_contain_text("After the last compute")


def test_a_steps_tiles_are_shown_without_its_neighbours(page, toy):
    load(page, toy, "timeline")
    page.get_by_role("searchbox").fill("model.py:12")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Show its tiles").click()
    expect(page.locator("main")).to_contain_text("Only encoder/dense is shown")
    expect(page.get_by_role("status").last).to_contain_text(re.compile(r"Tile \d has the most, 100"))


def test_a_comparison_says_when_a_timeline_is_cut(page, toy, tmp_path, monkeypatch):
    for name, limit in {"MAX_EVENTS": 7, "MIN_EVENTS_PER_RUN": 1}.items():
        monkeypatch.setattr(_page, name, limit)
    load(page, toy, "compare", handmade.write(tmp_path / "short", handmade.toy_program(), handmade.ONE_COPY))
    expect(page.get_by_label("Range in view")).to_have_text("Cycles 0 to 405")
    expect(page.get_by_role("note")).to_contain_text("Only the start is drawn")


def test_the_system_view_has_each_links_bytes(page, tmp_path):
    Session(perceptron(), ipus=2, cuts=[1], tiles=16, timing_only=True, profile=tmp_path).run()
    load(page, tmp_path / "profile.pop", "system")
    [link] = rows(region(page, "Busiest links"))
    assert link.startswith("IPU 0 to IPU 1 16 KiB")  # 32 by 128 floats


@pytest.mark.parametrize("seed", range(6))
def test_every_grouping_adds_up_to_the_same_total(page, tmp_path, seed):
    generated = RandomModel(seed)
    proto = generated.proto()
    for index, node in enumerate(proto.graph.node):
        node.name = f"{'outer/inner/'[: 6 * (index % 3)]}op{index}"
    train = generated.result if seed % 2 else None
    Session(proto, tiles=16, ipus=1 + seed % 3, replicas=2, train=train, timing_only=True, profile=tmp_path).run()
    total = sum(row["cycles"] for row in Profile(tmp_path).figures()["operation_types"])
    load(page, tmp_path / "profile.pop", "operations")
    choice = page.get_by_label("Group by")
    for grouping in choice.locator("option").all_inner_texts():
        choice.select_option(grouping)
        outermost = region(page, "Ops").locator("tbody tr", has=page.locator('[style="padding-left: 0px"]'))
        assert sum(number(text or "0") for text in outermost.locator("td:nth-child(2)").all_inner_texts()) == total


@pytest.mark.parametrize("seed", range(8))
def test_the_error_and_the_memory_view_name_the_same_step_and_tensors(page, tmp_path, seed):
    generated = RandomModel(seed)
    options = {"tiles": 4, "ipus": 1 + seed % 2, "batches": 2, "train": generated.result if seed % 3 else None}
    with pytest.raises(tilestep.OutOfMemory) as refusal:
        Session(generated.proto(), set={"tile.memory_bytes": 7_000}, profile=tmp_path, **options).run()
    tile, step = re.search(r"tile (\d+) of .* at the step '(.*)'", str(refusal.value)).groups()
    largest = re.findall(r"^ +(\d+) bytes  (.*)", str(refusal.value), re.MULTILINE)
    load(page, tmp_path / "profile.pop", "memory")
    tensors = region(page, "Largest live tensors")
    expect(tensors).to_contain_text(re.compile(rf"on tile {tile} at step [\d,]+, {re.escape(step)}\."))
    assert largest
    for row, (size, name) in zip(rows(tensors), largest, strict=False):
        assert row.startswith(name)
        assert number(row.split()[-1]) == int(size)
