"""The programs in tests/programs/cases, each modelled on a way in which tracers break programs."""
import functools
import runpy
import shutil

import pytest

from capture import MODES, launcher, leaks
from support import ALLOCATORS, BUILD, PROGRAMS, run, under

RUNNER = runpy.run_path(str(PROGRAMS / "cases/run"))
CASES = sorted((PROGRAMS / "cases").glob("*.c*"))


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    @functools.cache
    def build(source):
        folder = tmp_path_factory.mktemp(source.stem)
        RUNNER["build"](source, folder)
        return folder
    return build


@pytest.mark.parametrize("source", CASES, ids=lambda source: source.stem)
def test_case_passes_in_both_modes(source, built, tmp_path):
    for mode in MODES:
        assert RUNNER["faults"](source, shutil.copytree(built(source), tmp_path / mode), mode, BUILD) == []


@pytest.mark.long
@pytest.mark.parametrize("allocator", [name for name in ALLOCATORS if name != "glibc"])
def test_leaks_are_exact_for_every_case_that_passes_untraced(allocator, built, tmp_path):
    checked = 0
    for source in CASES:
        folder, trace = built(source), tmp_path / f"{source.stem}.frag"
        status = int(RUNNER["fields"](source, "expect-exit")[0])
        plain = run(folder / "case", folder, env=under(allocator), status=None).returncode
        if status != (128 - plain if plain < 0 else plain):
            continue
        run(*launcher("record", trace), folder / "case", folder, env=under(allocator), status=plain)
        wanted = map(str.split, RUNNER["fields"](source, "expect-leak"))
        assert leaks(trace) == {name: (int(size), int(count)) for name, size, count in wanted}, source.name
        checked += 1
    assert checked >= 15
