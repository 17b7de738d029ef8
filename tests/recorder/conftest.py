"""With BUILD=build/sanitized, whatever the recorder's sanitizers find fails the test that was running."""
import pytest

from support import BUILD


@pytest.fixture(autouse=True)
def no_sanitizer_findings():
    before = set(BUILD.glob("findings/*"))
    yield
    reports = [path.read_text() for path in set(BUILD.glob("findings/*")) - before]
    assert not reports, "\n".join(reports)
