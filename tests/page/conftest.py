import pytest

from browser import Page, start_chromium
from support import MIB, fragtrace


@pytest.fixture(scope="module")
def driver():
    with start_chromium() as chromium:
        yield chromium


@pytest.fixture
def opened(driver, tmp_path):
    """opened(trace) writes a page and shows it. The console and requests are checked when the test ends."""
    pages = []

    def open_page(trace, *flags):
        if pages:
            pages.pop().assert_quiet()
        fragtrace("html", trace, "-o", tmp_path / "run.html", *flags)
        assert (tmp_path / "run.html").stat().st_size < 10 * MIB
        pages.append(Page(driver, tmp_path / "run.html"))
        return pages[-1]
    yield open_page
    for page in pages:
        page.assert_quiet()
