"""The lead over heaptrack in a guest, where only pytest runs. The emulator is slow, so there is one round.

scripts/test --guest aarch64 tests/bench/emulated.py -s
"""
import statistics

from measure import HERE, compile_c, lead, medians, missed, report, traced


def test_lead(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    churn = compile_c(HERE / "workloads/churn.c")
    orders = (HERE / "workloads/orders.sql").read_text().split("\n", 1)[1].replace("400000", "40000")
    # Debian's heaptrack crashes on some runs of Python there.
    workloads = {"churn-1": [churn, 1, 200000], "churn-2": [churn, 2, 100000],
                 "sqlite": ["sqlite3", ":memory:", orders]}
    leads = []
    for name, command in workloads.items():
        native, peer, ours = medians(1, command, ["heaptrack", "-o", "peer", *command], traced(*command))
        leads.append(lead(native, peer, ours))
        report(f"lead on {name}", leads[-1],
               detail=f"untraced {native:.1f} s, heaptrack {peer / native:.2f}x, fragtrace {ours / native:.2f}x")
    report("mean lead under emulation", statistics.geometric_mean(leads), at_least=5)
    assert not missed
