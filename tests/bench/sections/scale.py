"""How time and memory grow with the job."""
import os
import re
import statistics

from measure import (HERE, MIB, ROOT, TOOL, build_release, compile_c, load, measure, medians, record, report, uncached,
                     value)


def long_run(churn, events):
    recording = record(churn, 1, events // 2)
    loading = load()
    return {
        "recording time per event": recording.wall / events,
        "loading time per event": loading.wall / events,
        "shim's memory": value("run.db", "SELECT max(tracer_resident_bytes) FROM snapshots"),
        "recorder's memory": recording.peak,
        "analyzer's memory": loading.peak,
        "database": os.path.getsize("run.db"),
    }


def events():
    """100 million events against 10 million, with the same live set"""
    churn = compile_c(HERE / "workloads/churn.c")
    rounds = [(long_run(churn, 10**7), long_run(churn, 10**8)) for _ in range(3)]
    for name in rounds[0][0]:
        short, long = (statistics.median(pair[side][name] for pair in rounds) for side in (0, 1))
        detail = f"{short * 1e9:.0f} to {long * 1e9:.0f} ns" if "time" in name else \
            f"{short / MIB:.1f} to {long / MIB:.1f} MiB"
        report(name, long / short, at_most=1.2 if "time" in name else 1.5, detail=detail)


def blocks():
    """10 million live blocks"""
    hoard, count = compile_c(HERE / "hoard.c"), 10**7
    few, many = record(hoard, count // 10), record(hoard, count)
    report("recorder's memory, against 1 million", many.peak / few.peak, at_most=1.5,
           detail=f"{few.peak / MIB:.1f} to {many.peak / MIB:.1f} MiB")
    loading = load()
    report("analyzer's bytes for each", loading.peak / count, at_most=64, detail=f"loads in {loading.wall:.1f} s")

    end = value("run.db", "SELECT snapshot_id FROM snapshots WHERE kind = 'end'")
    queries = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/cookbook.md").read_text(), re.S)
    scan, answer, *recipes = medians(
        3, [TOOL, "sql", "run.db", f"SELECT sum(size_bytes) FROM blocks WHERE snapshot_id = {end}"],
        [TOOL, "report", "run.db"], *([TOOL, "sql", "run.db", "--", query] for query in queries))
    report("report, against one scan of blocks", answer / scan, at_most=1, detail=f"the scan takes {scan:.2f} s")
    report(f"slowest of {len(recipes)} cookbook queries", max(recipes) / scan, at_most=1)
    measure(TOOL, "html", "run.db", "-o", "run.html")
    report("page, MiB", os.path.getsize("run.html") / MIB, at_most=10)


def first_report():
    """The first report on 10 million live blocks, against version 0.2.0"""
    hoard, tools = compile_c(HERE / "hoard.c"), {"old.frag": build_release(), "new.frag": TOOL}
    for trace, tool in tools.items():
        measure(tool, "record", "-o", trace, "--", hoard, 10**7)
    old, new = medians(7, *(uncached(tool, "report", trace) for trace, tool in tools.items()))
    report("first report, against 0.2.0", new / old, at_most=0.5, detail=f"{new:.2f} against {old:.2f} s")


def commands():
    """Each command that reads a trace, at ten times the blocks and stacks"""
    for name, count in ("few.frag", 1), ("many.frag", 10):
        measure(TOOL, "record", "-o", name, "--", "/usr/bin/python3", HERE / "others/modules.py", 2000 * count)
    for words in (["report", "{}"], ["html", "{}"], ["sql", "{}", "SELECT count(*) FROM sites"], ["diff", "{}", "{}"],
                  ["export", "{}", "--format", "pprof", "-o", "run.pb.gz"], ["whatif", "{}"],
                  ["check", "{}", "--baseline", "{}.json", "--update"]):
        few, many = medians(3, *(uncached(TOOL, *(word.format(name) for word in words))
                                 for name in ("few.frag", "many.frag")))
        report(words[0], many / few, at_most=15, detail=f"{few:.2f} to {many:.2f} s")


def marks():
    """1,000 marks over a million blocks, against a tenth of both"""
    program = compile_c(ROOT / "tests/programs/store/marks.c")
    for name, scale in ("few.frag", 1), ("many.frag", 10):
        measure(TOOL, "record", "-o", name, "--", program, 100_000 * scale, 100 * scale, 1)
    few, many = medians(3, *([TOOL, "load", name, "-o", "run.db"] for name in ("few.frag", "many.frag")))
    report("loading time", many / few, at_most=15, detail=f"{few:.2f} to {many:.2f} s")


def stacks():
    """100,000 stacks that each leak, from a database"""
    record(compile_c(HERE / "paths.c"))
    load()
    measure(TOOL, "check", "run.db", "--baseline", "baseline.json", "--update")
    loading, page, gate = medians(3, [TOOL, "load", "run.frag", "-o", "run.db"], [TOOL, "html", "run.db"],
                                  [TOOL, "check", "run.db", "--baseline", "baseline.json"])
    report("html, against load", page / loading, at_most=5, detail=f"load takes {loading:.2f} s")
    report("check --baseline, against load", gate / loading, at_most=5)


SECTIONS = [events, blocks, first_report, commands, marks, stacks]
