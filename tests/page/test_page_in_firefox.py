"""The page's main tests once more, in Firefox."""
import pytest
import test_page_in_browser
import test_page_views

from browser import start_firefox

pytestmark = pytest.mark.long
test_survivors = test_page_in_browser.test_survivors
test_text = test_page_in_browser.test_users_text_stays_text
test_address = test_page_views.test_the_address_holds_the_view_and_back_steps_through_it
test_flames = test_page_views.test_the_flame_graph_is_searched_and_keeps_its_zoom
test_comparing = test_page_views.test_comparing_sets_both_ends_and_puts_the_largest_changes_first


@pytest.fixture(scope="module")
def driver():
    with start_firefox() as firefox:
        yield firefox
