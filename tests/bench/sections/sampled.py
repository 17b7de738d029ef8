"""What a sampled recording costs."""
import csv
import itertools
import json
import statistics
import subprocess
import time
from pathlib import Path

from measure import HERE, compile_c, in_turn, measure, report, sampled, spawn, spread, traced, value

# Outside the tracer, which would otherwise have an exec to follow.
ENV = ["env", "PYTHONMALLOC=malloc"]
JEMALLOC = [*ENV, "LD_PRELOAD=libjemalloc.so.2"]
FIXED_LAYOUT = ["setarch", "-R", *ENV]


def ratios(runs, command, baseline, figures=("wall",)):
    """Pair by pair: these differences are smaller than the machine's changes of speed. `command` runs last."""
    rounds = in_turn(runs, baseline, command)
    return [[getattr(ours, figure) / getattr(base, figure) for base, ours in rounds] for figure in figures]


def median_ratio(runs, command, baseline):
    return statistics.median(*ratios(runs, command, baseline))


def workloads():
    churn = compile_c(HERE / "workloads/churn.c")
    return {
        "churn-1": [churn, "1", "5000000"],
        "churn-2": [churn, "2", "2500000"],
        "python": ["/usr/bin/python3", HERE / "workloads/objects.py"],
        "sqlite": ["sqlite3", ":memory:", f".read '{HERE / 'workloads/orders.sql'}'"],
        "clang": ["clang++", "-O1", "-c", HERE / "workloads/templates.cpp", "-o", "/dev/null"],
    }


def sampling():
    """One page in 64, beside jemalloc's profiler"""
    costs = []
    for name, command in workloads().items():
        wall, cpu = ratios(7, [*ENV, *sampled(*command)], [*ENV, *command], ("wall", "cpu"))
        costs.append(statistics.median(wall))
        profiled = median_ratio(3, [*JEMALLOC, "MALLOC_CONF=prof:true", *command], [*JEMALLOC, *command])
        report(f"{name}, sampled", costs[-1],
               detail=f"{spread(wall)}; CPU {statistics.median(cpu):.2f}x; prof:true is {profiled:.2f}x jemalloc")
    report("sampled, mean over untraced", statistics.mean(costs), at_most=1.05)
    report("sampled, worst", max(costs), at_most=1.1)


def hottest_page(command):
    """Its number, and its share of the allocations."""
    measure(*FIXED_LAYOUT, *traced(*command))
    found = value("run.frag", """SELECT json_array(address / 4096, 1.0 * count(*) / sum(count(*)) OVER ())
        FROM allocations WHERE block_id % 61 = 0 GROUP BY address / 4096 ORDER BY count(*) DESC LIMIT 1""")
    return json.loads(found)


def worst_salt():
    """A sample that has the hottest page, against a full trace"""
    for name, command in workloads().items():
        page, share = hottest_page(command)
        salt = next(salt for salt in itertools.count(1) if (page + salt) * 0x9e3779b97f4a7c15 % 2**64 < 2**64 // 64)
        ratio = median_ratio(5, [*FIXED_LAYOUT, f"FRAGTRACE_SALT={salt}", *sampled(*command)],
                             [*FIXED_LAYOUT, *traced(*command)])
        seen = value("run.frag", f"SELECT count(*) FROM allocations WHERE address / 4096 = {page}")
        report(f"{name}, worst salt over full", ratio, at_most=1,
               detail=f"the page had {share:.1%} of allocations, and {seen:,} when sampled")


def throughput(wrap):
    """Requests a second, with enough of them in flight to keep the server busy."""
    socket = Path("redis.socket")
    with spawn(*wrap("redis-server", "--port", "0", "--save", "", "--unixsocket", socket)) as server:
        while not socket.exists():
            time.sleep(0.01)
        table = subprocess.check_output(["redis-benchmark", "-s", socket, "-t", "set,get", "-n", "1000000", "-P", "16",
                                         "-r", "100000", "-d", "100", "--csv"], text=True)
        server.terminate()
    return statistics.harmonic_mean(float(row["rps"]) for row in csv.DictReader(table.splitlines()))


def redis():
    """Redis at full load, sampled"""
    rounds = [(throughput(lambda *command: command), throughput(sampled)) for _ in range(15)]
    lost = [100 * (1 - ours / native) for native, ours in rounds]
    report("percent of throughput lost", statistics.median(lost), at_most=3,
           detail=f"{spread(lost)}, of {statistics.median(native for native, _ in rounds):,.0f} a second")


SECTIONS = [sampling, worst_salt, redis]
