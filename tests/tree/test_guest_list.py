"""The guests' list of tests goes stale when a test is renamed, and that should show without booting one."""
from support import PYTHON, ROOT, run


def test_every_listed_test_exists():
    names = [word for word in (ROOT / "tests/guest/ordinary.txt").read_text().split() if "::" in word]
    found = run(PYTHON, "-m", "pytest", "--collect-only", "-q", *names, cwd=ROOT).stdout
    assert [name for name in names if name not in found] == []
