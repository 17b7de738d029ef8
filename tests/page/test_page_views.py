"""Getting about the page: its address, search, zoom and comparison, and small windows."""
from urllib.parse import quote

import pytest

from browser import Keys, choose_site, snapshot_of
from support import sql, value

pytestmark = pytest.mark.long
SURVIVORS = "scenarios/survivors.c"


def view(page):
    return [page.text(part) for part in ("#findings h2", "#map h2", "#chosen-site", "#map-range", "#flame-details")]


def test_the_address_holds_the_view_and_back_steps_through_it(traced, opened):
    trace = traced(SURVIVORS).trace
    page = opened(trace)
    steps = [view(page)]
    for act in (lambda: page.choose("#snapshot", snapshot_of(trace, "idle")),
                lambda: choose_site(page, "#site-table", "login_token"), lambda: page.click("#zoom-in"),
                lambda: page.click("#flame-graph button[title^=serve]")):
        act()
        assert view(page) != steps[-1]
        steps.append(view(page))

    page.driver.refresh()
    page.settle()
    assert view(page) == steps.pop()
    while steps:
        page.driver.back()
        page.settle()
        assert view(page) == steps.pop()


def test_an_address_from_anyone_does_no_harm(traced, opened):
    page = opened(traced(SURVIVORS).trace)
    verdict = page.text("#findings h2")
    page.script("location.hash = arguments[0]", f"snapshot=99&site={quote('<img src=x>')}&stack=x&map=9-1,a,5-1e400"
                "&time=7&flame-weight=no&compare-from=-1&section=bar")
    page.settle()
    assert page.text("#findings h2") == verdict and "<img src=x>" in page.text("#chosen-site")
    assert page.all("img") == []


def test_the_flame_graph_is_searched_and_keeps_its_zoom(traced, opened):
    trace = traced(SURVIVORS).trace
    page = opened(trace, "--at", "busy")
    page.choose("#flame-weight", "live_bytes")
    page.type("#flame-search", "SERV")
    assert page.figure("#flame-found") == value(
        trace, f"SELECT sum(live_bytes) FROM site_usage WHERE snapshot_id = {snapshot_of(trace, 'busy')}"
               " AND stack_id IN (SELECT stack_id FROM frames WHERE function = 'serve')")
    assert [box.text.split()[0] for box in page.all("#flame-graph .found")] == ["serve"]

    page.click("#flame-graph .found")
    choose_site(page, "#site-table", "login_token")
    page.choose("#snapshot", snapshot_of(trace, "idle"))
    assert page.text("#flame-details").endswith("in serve")
    page.click("#flame-reset")
    assert page.text("#flame-details").endswith("in all") and page.all("#flame-graph .found") == []


def test_comparing_sets_both_ends_and_puts_the_largest_changes_first(traced, opened):
    trace = traced(SURVIVORS).trace
    busy, idle = snapshot_of(trace, "busy"), snapshot_of(trace, "idle")
    page = opened(trace)
    page.choose("#compare-from", busy)
    page.choose("#compare-to", idle)
    assert page.text("#compare-order") == ""
    changes = [each["live"] for each in page.table("#compare-sites")]
    assert changes == sorted(changes, key=abs, reverse=True)
    page.choose("#compare-from", idle)
    page.choose("#compare-to", busy)
    assert "backwards" in page.text("#compare-order")
    assert page.table("#compare-sites")[0]["live"] == 200000 * 1000


def test_a_double_click_on_the_timeline_only_zooms_out(traced, opened):
    page = opened(traced(SURVIVORS).trace)
    shown = page.text("#map h2")
    chart = page.centre("#timeline .u-over")
    page.actions().move_to_element_with_offset(chart, -300, 20).click_and_hold().perform()
    page.actions().move_by_offset(200, 0).release().perform()
    page.settle()
    assert "time=" in page.driver.current_url
    page.actions().double_click().perform()
    page.settle()
    assert "time=" not in page.driver.current_url and page.text("#map h2") == shown


def test_workers_are_told_apart_and_the_mark_is_kept(traced, opened):
    trace = traced("page/alike.cpp").trace
    first, second = sql(trace, "SELECT process_id, pid FROM processes WHERE forked")
    page = opened(trace, "--process", first["process_id"], "--at", "ready")
    assert f"pid {second['pid']}, forked from" in page.text(f"#process [value='{second['process_id']}']")
    page.choose("#process", second["process_id"])
    assert page.text("#map .moment").startswith("at ready") and f"pid {second['pid']} " in page.text("#about")


def test_the_bar_links_to_every_section_and_covers_no_heading(traced, opened):
    for trace, section in [(traced("scenarios/no_room.c").trace, "failures"),
                           (traced("pools/segments.c", "fork").trace, "pools")]:
        page = opened(trace)
        assert {link.get_attribute("hash") for link in page.all("#bar a") if link.is_displayed()} >= {
            "#" + each.get_attribute("id") for each in page.all("main > section") if each.is_displayed()} - {"#top"}
        with page.window(700, 900):
            page.click(f"#bar a[href='#{section}']")
            assert page.box("#bar")["bottom"] <= page.box(f"#{section} h2")["top"]


def test_choosing_in_the_bar_does_not_scroll(traced, opened):
    page = opened(traced(SURVIVORS).trace)
    page.centre("#flame")
    before = page.script("return scrollY")
    page.script("document.getElementById('snapshot').focus()")
    assert page.script("return scrollY") == before


@pytest.mark.parametrize("size", [(420, 900), (700, 500)], ids=["phone", "zoomed"])
def test_a_small_window_shows_the_readout_and_whole_failures(traced, opened, size):
    page = opened(traced("scenarios/no_room.c").trace)
    with page.window(*size):
        assert page.script("return [...document.querySelectorAll('#failure-table td')].every("
                           "(cell) => cell.getBoundingClientRect().right <= innerWidth)")
        page.script("document.getElementById('map-view').focus()")
        for _ in range(12):
            page.press(Keys.DOWN)
            cursor, readout = page.box("#map-marks .cursor"), page.box("#map aside")
            assert 0 <= cursor["top"] and cursor["bottom"] <= readout["top"] + 1
            assert readout["top"] < page.script("return innerHeight") - 50


def test_arrows_stop_at_every_block(traced, opened):
    trace = traced("page/plenty.c", "blocks", "20000").trace
    page = opened(trace)
    choose_site(page, "#site-table", "large_record")
    page.click("#zoom-blocks")
    page.script("document.getElementById('map-view').focus()")
    seen = []
    for _ in range(20):
        page.press(Keys.LEFT)
        seen += [int(code.text, 16) for code in page.all("#map-details .block + p code")[:1]]
    between = sql(trace, f"SELECT address FROM blocks WHERE snapshot_id = {snapshot_of(trace, 'end')}"
                         f" AND address BETWEEN {min(seen)} AND {max(seen)} ORDER BY 1")
    assert len(between) > 2 and sorted(set(seen)) == [block["address"] for block in between]
