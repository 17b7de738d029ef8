"""The page keeps the reader's place, and its searches, panels and buttons agree with one another."""
import pytest

from browser import Keys, choose_site, snapshot_of
from support import PROGRAMS, PYTHON, fragtrace, record, value, wait_until

pytestmark = pytest.mark.long
CALLERS = "page/callers.c"
WITH_SCENARIOS = (f"-I{PROGRAMS}/scenarios",)


def scrolled(page):
    return page.script("return scrollY")


def test_show_on_the_map_lights_a_caller_and_back_returns(traced, opened):
    page = opened(traced("diagnoses/moving_leak.c", flags=WITH_SCENARIOS).trace)
    page.find("#findings button.site").click()
    page.settle()
    assert " holds " in page.text("#map-light") and scrolled(page) > 500
    assert page.script("return document.activeElement.id") == "map"
    page.driver.back()
    page.settle()
    assert scrolled(page) == 0


def test_what_is_not_on_the_map_is_not_offered(traced, opened):
    page = opened(traced("diagnoses/memfd_leak.c", flags=WITH_SCENARIOS).trace)
    assert "memfd" in page.text("#findings") and "`" not in page.text("#verdict")
    for number in range(len(page.all("#findings button.site, #map-sites button"))):
        page.script("arguments[0].click()", page.all("#findings button.site, #map-sites button")[number])
        assert "nothing in memory" not in page.text("#map-light")


def test_a_reload_keeps_the_order_the_block_the_theme_and_the_place(traced, opened):
    def shown():
        return page.table("#site-table"), page.text("#map-details"), page.find("html").get_attribute("data-theme")

    page = opened(traced(CALLERS).trace, "--at", "after")
    page.choose("#theme", "dark")
    page.click("#zoom-blocks")
    page.script("document.getElementById('map-view').focus()")
    page.press(Keys.ARROW_DOWN, Keys.ARROW_RIGHT)
    for _ in range(2):
        page.click("#site-table th:nth-child(7) button")
    page.script("document.getElementById('flame').scrollIntoView(); scrollBy(0, -100)")
    wait_until(lambda: "section=sites" in page.driver.current_url, "the address")
    page.settle()
    before, place, address = shown(), scrolled(page), page.driver.current_url
    page.driver.get("about:blank")
    page.driver.get(address)
    page.settle()
    assert shown() == before and scrolled(page) == pytest.approx(place, abs=4)


def test_back_undoes_a_whole_search(traced, opened):
    page = opened(traced(CALLERS).trace, "--at", "after")
    page.type("#site-search", "keep_1")
    page.driver.back()
    page.settle()
    assert page.find("#site-search").get_attribute("value") == ""


def test_the_stack_panel_follows_the_search_and_the_order(traced, opened):
    def callers():
        return [*{each.text: 1 for each in page.all("#site-details code") if each.text.startswith("for_")}]

    page = opened(traced(CALLERS).trace, "--at", "before")
    choose_site(page, "#site-table", "load_table")
    assert callers() == ["for_users", "for_groups"]
    page.click("#site-table th:nth-child(3) button")
    assert callers() == ["for_groups", "for_users"]
    page.type("#site-search", "for_users")
    assert callers() == ["for_users"]


def test_a_large_fall_leads_the_comparison(traced, opened):
    trace = traced(CALLERS).trace
    page = opened(trace, "--at", "after")
    page.choose("#compare-from", snapshot_of(trace, "before"))
    assert page.table("#compare-sites")[0]["live"] == -40 << 20


def test_the_flame_graphs_search_finds_wrappers_and_owns_up_to_what_it_cannot_draw(traced, opened):
    trace = traced(CALLERS).trace
    page = opened(trace, "--at", "before")
    page.type("#flame-search", "xmalloc")
    assert page.figure("#flame-found") == value(trace, "SELECT live_bytes FROM snapshots WHERE label = 'before'")
    assert page.all("#flame-graph .found")
    page.click("#flame-reset")
    page.type("#flame-search", "for_groups")
    assert page.figure("#flame-found") == 1000 and "Too narrow" in page.text("#flame-unlit")


def test_in_a_small_window_a_line_and_a_stack_stay_in_sight(opened, tmp_path):
    name = "keep_" + "very_" * 20 + "much"
    (tmp_path / "app.py").write_text(
        f"import os\ndef {name}():\n    return b'x' * (50 << 20)\nkept = {name}()\nos._exit(0)")
    record(tmp_path / "run.frag", PYTHON, tmp_path / "app.py")
    page = opened(tmp_path / "run.frag")
    with page.window(700, 500):
        place, cell = page.box("#site-table .place"), page.box("#site-table td.name")
        assert page.text("#site-table .place").strip() == "(app.py:3)" and place["right"] <= cell["right"]
        page.click("#site-table button.site")
        assert 0 <= page.box("#site-details h3")["top"] < page.script("return innerHeight")


def test_a_file_that_was_cut_off_says_so(traced, driver, tmp_path):
    whole = fragtrace("html", traced(CALLERS).trace, "-o", "-").stdout
    for length in whole.index('id="part-') + 100, len(whole) - 1000:
        (tmp_path / "cut.html").write_text(whole[:length])
        driver.get((tmp_path / "cut.html").as_uri())
        text = driver.find_element("css selector", "body").text
        assert "cut off" in text and "Timeline" not in text
