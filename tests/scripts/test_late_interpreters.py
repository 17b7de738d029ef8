"""Interpreters that are loaded after the program has started."""
import ctypes.util

import pytest

from attaching import attached, running
from capture import notes
from support import PYTHON, need, record, run, sql, under

KEEP = {"python": "def NAME(): return bytearray(10**6), [str(n) for n in range(9999)]\nkept = NAME()",
        "ruby": "def NAME = 'x' * 10**6; $kept = NAME",
        "perl": "sub NAME { $kept = 'x' x $_[0] } NAME(10**6)"}


def library_of(language):
    if language == "python":
        return run(PYTHON, "-c", "import sysconfig; print(sysconfig.get_config_var('INSTSONAME'))").stdout.strip()
    if language == "ruby":
        return run(need("ruby"), "-e", "print RbConfig::CONFIG['LIBRUBY_SONAME']").stdout
    return ctypes.util.find_library("perl")


def keepers(trace, sizes="size_bytes / 1000 = 1000"):
    return {row["script_function"] for row in sql(
        trace, f"SELECT DISTINCT script_function FROM allocations JOIN stacks USING (stack_id) WHERE {sizes}")}


@pytest.mark.parametrize("language", KEEP)
def test_frames_are_read_until_the_library_is_unloaded(language, program, tmp_path):
    trace = tmp_path / "run.frag"
    record(trace, program("scripts/embedding.c"), "local", library_of(language), KEEP[language].replace("NAME", "keep"))
    assert keepers(trace) == {"main::keep" if language == "perl" else "keep"}
    assert keepers(trace, "size_bytes = 54321") == {None} and notes(trace) == ""


def test_a_library_that_is_loaded_again_with_an_allocator_of_its_own(program, tmp_path):
    trace, names = tmp_path / "run.frag", ["first", "second", "third"]
    record(trace, program("scripts/embedding.c"), "deep", library_of("python"),
           *[KEEP["python"].replace("NAME", name) for name in names], env=under("jemalloc"))
    assert keepers(trace) == set(names)


def test_attach_finds_a_library_that_was_loaded_before(program, tmp_path):
    trace = tmp_path / "run.frag"
    script = KEEP["python"].replace("NAME", "keep") + (
        "\nimport sys\nprint('ready', flush=True)\nfor line in sys.stdin: kept = keep(); print(flush=True)")
    with running(program("scripts/embedding.c"), "local", library_of("python"), script) as service:
        for _ in range(2):
            with attached(service.pid, trace):
                service.ask("once to be found")
                service.ask("and once to be read")
            assert "keep" in keepers(trace)
