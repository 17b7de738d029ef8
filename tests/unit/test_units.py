"""Runs each C unit test of this folder, under ASan and UBSan and with assertions on."""
import pytest

from support import BUILD, ROOT, run

# The ring's test needs ThreadSanitizer; capture/test_stacks.py runs it.
SOURCES = sorted({path.stem for path in (ROOT / "tests/unit").glob("*_test.c")} - {"ring_test", "order_test"})


@pytest.mark.parametrize("name", SOURCES)
def test_unit(name):
    output = run(BUILD / "unit" / name, env={"G_SLICE": "always-malloc"}).stdout
    assert "\nok 1 " in output and "not ok" not in output
