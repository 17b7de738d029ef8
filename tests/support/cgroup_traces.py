"""Writes samples of a cgroup's ledger into a trace of trace_writer.py."""
from support import MIB

CGROUP_SAMPLE, CGROUP_HOLDER, OOM_KILL = 160, 161, 162
CATEGORIES = ["traced", "untraced", "tracer", "tmpfs", "page_cache", "kernel"]
SIGNAL = 1


def add_sample(trace, limit=500, own=True, processes=1, kills=0, dentries=0, neighbours=0, holders=(), **parts):
    """Sizes are in MiB. A holder is its category, name, count and size."""
    trace.wait(100_000)
    charge, cache = sum(parts.values()), parts.get("page_cache", 0)
    limits = [limit, charge + neighbours, limit - (charge - cache) - neighbours] if limit else [None] * 3
    sizes = [*(parts.get(name, 0) for name in CATEGORIES), charge, charge - cache, 0, *limits]
    figures = [*(size and size * MIB for size in sizes), kills, cache * MIB, 0, 0, 0, dentries * MIB,
               processes, 1, 2, own]
    trace.sized(CGROUP_SAMPLE, "/a.slice/web.service", "/a.slice" if neighbours else "/a.slice/web.service",
                *(0 if figure is None else figure + 1 for figure in figures))
    for category, name, count, size in [("traced", "made", processes, parts.get("traced", 0)), *holders]:
        trace.sized(CGROUP_HOLDER, CATEGORIES.index(category), count, size * MIB, size * MIB // count, 77, name)
