"""The lead over heaptrack in a guest, where only pytest runs. The emulator is slow, so there is one round.

scripts/test --guest aarch64 tests/bench/emulated.py -s
"""
import statistics

from measure import HERE, compile_c, lead, medians, missed, report, traced


def test_lead(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONMALLOC", "malloc")
    churn = compile_c(HERE / "workloads/churn.c")
    workloads = {"churn-1": [churn, 1, 1000000], "churn-2": [churn, 2, 500000],
                 "python": ["/usr/bin/python3", HERE / "workloads/objects.py"],
                 "sqlite": ["sqlite3", ":memory:", f".read '{HERE / 'workloads/orders.sql'}'"]}
    leads = []
    for name, command in workloads.items():
        native, peer, ours = medians(1, command, ["heaptrack", "-o", "peer", *command], traced(*command))
        leads.append(lead(native, peer, ours))
        report(f"lead on {name}", leads[-1],
               detail=f"untraced {native:.1f} s, heaptrack {peer / native:.2f}x, fragtrace {ours / native:.2f}x")
    report("mean lead under emulation", statistics.geometric_mean(leads), at_least=5)
    assert not missed
