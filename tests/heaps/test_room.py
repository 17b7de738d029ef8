"""How much memory `inspect --heap` takes, and what it does when there is too little."""
import resource

import pytest

from support import MIB, fragtrace, value
from walking import idle

MANY_SMALL = "faults/many_small.c", 3  # 92 MiB


@pytest.fixture(scope="module")
def target(program):
    with idle(program(MANY_SMALL[0]), MANY_SMALL[1]) as running:
        yield running
        running.finish()


def limited_to(size):
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_DATA, (size, size))}


def test_a_walk_takes_a_small_part_of_the_heap(target, trace):
    fragtrace("inspect", target.pid, "--heap", "-o", trace, **limited_to(64 * MIB))
    assert value(trace, "SELECT sum(blocks) FROM block_classes") >= 3_000_000


@pytest.mark.parametrize("size, words, need", [(12, (), "the walk needs"), (64, ("--holders",), "the scan needs 10"),
                                               (200, ("--holders",), "the scan needs 199")])
def test_it_refuses_what_does_not_fit(target, trace, size, words, need):
    """A scan's copy fits in 200 MiB, but not with its tables of so many blocks."""
    said = fragtrace("inspect", target.pid, "--heap", *words, "-o", trace, status=2, **limited_to(size * MIB)).stderr
    assert need in said and "raise the limit" in said and not trace.exists()
