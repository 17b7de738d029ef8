"""The guests' lists of tests go stale when a test is renamed, and that should show without booting one."""
from support import PYTHON, ROOT, run


def test_every_listed_test_exists():
    names = [line for line in (ROOT / "tests/guest/lists.txt").read_text().splitlines() if "::" in line]
    found = run(PYTHON, "-m", "pytest", "--collect-only", "-q", *names, cwd=ROOT).stdout
    assert len(names) > 50 and [name for name in names if name not in found] == []
