"""These tests change their whole machine, so they run only under `scripts/test --guest NAME`, which sets GUEST."""
import os

import pytest

GUEST = os.environ.get("GUEST")


def pytest_collection_modifyitems(config, items):
    """Leaves out those that are marked for other guests."""
    others = [item for item in items if (mark := item.get_closest_marker("only_in")) and GUEST not in mark.args]
    config.hook.pytest_deselected(items=others)
    items[:] = [item for item in items if item not in others]


@pytest.fixture(scope="session", autouse=True)
def is_in_a_guest():
    if not os.path.exists("/run-tests"):
        pytest.exit("the tests in tests/guest need a guest; run scripts/test --guest systemd", returncode=2)
