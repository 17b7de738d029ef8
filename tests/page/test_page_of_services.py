"""The page in a real browser, for traces of other kinds than a full recording of one process."""
import pytest

from cgroup_traces import OOM_KILL, SIGNAL, add_sample
from support import MIB, fragtrace, record, sql, under
from trace_writer import LAST, PROCESS_END, Trace
from walking import idle

pytestmark = pytest.mark.long
SERVICE = "report/waiting_service.c"


def test_the_cgroups_ledger_and_kills(opened, tmp_path):
    trace = Trace()
    process = trace.process()
    trace.map_heap(4)
    for step in range(1, 11):
        add_sample(trace, traced=75, tmpfs=36 * step, page_cache=40, kernel=2 * step, tracer=3)
    trace.wait(50_000)
    trace.sized(OOM_KILL, process, 100, MIB, "<b>made")
    add_sample(trace, kills=1, tmpfs=360)
    trace.snapshot(LAST, [True] * 4)
    trace.sized(PROCESS_END, SIGNAL, 138, 1)
    page = opened(trace.save(tmp_path / "run.frag"))
    assert {each["category"]: each["bytes"] // MIB for each in page.table("#cgroup-charges")} == dict(
        traced=75, tmpfs=360, page_cache=40, kernel=20, tracer=3)
    assert "killed <b>made (pid 100)" in page.text("#cgroup-kills")
    assert len(page.all("#cgroup-chart .failure-mark")) == 1


def test_classes_of_a_walked_heap(opened, program, tmp_path):
    trace = tmp_path / "run.frag"
    with idle(program(SERVICE), "survivors", env=under("jemalloc")) as target:
        fragtrace("inspect", target.pid, "--heap", "-o", trace)
        target.finish()
    page = opened(trace)
    for table, view, order in ("#block-class-table", "block_classes", "bytes"), (
            "#size-class-table", "size_classes", "resident_bytes"):
        (largest,) = sql(trace, f"SELECT blocks, {order} FROM {view} ORDER BY {order} DESC LIMIT 1")
        assert largest["blocks"] == 800 and largest.items() <= page.table(table)[0].items()


def test_a_sample_says_what_it_cannot_show(opened, program, tmp_path):
    record(tmp_path / "run.frag", program(SERVICE), "survivors", flags=["--sample", "8"])
    page = opened(tmp_path / "run.frag")
    assert "a sample does not show" in page.text("#hole-charts [data-scope=heap]")
    assert "no room" not in page.text("#map") and "estimated" in page.text("#map-merged")
    assert "Live (estimated)" in page.text("#timeline")


def test_it_leads_on_to_the_moment_that_explains_the_run(opened, traced):
    page = opened(traced("scenarios/survivors.c").trace, "--at", "0ms")
    assert "Nothing wrong" not in page.text("#findings")
    page.click("#findings .other-moment button")
    assert page.all("#findings .finding.problem")
