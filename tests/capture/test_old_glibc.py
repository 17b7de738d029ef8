"""The shim in programs that run on glibc 2.28, which has no _dl_find_object and a separate libpthread."""
import runpy

import pytest

from capture import is_whole, leaks, notes
from conda import old_glibc_flags
from support import BUILD, PROGRAMS, SHIM, record, run, value

# glibc's checking allocator became a library in 2.34, and the sanitizer's is built for this system.
CASES = [source for source in sorted((PROGRAMS / "cases").glob("*.c*"))
         if source.stem not in ("debug_malloc", "sanitized_throw")]


@pytest.fixture(scope="module")
def old_flags():
    return old_glibc_flags()


def test_the_shim_imports_nothing_newer():
    words = run("objdump", "-p", SHIM).stdout.split()
    assert max(tuple(map(int, word[6:].split("."))) for word in words if word.startswith("GLIBC_")) <= (2, 28)


@pytest.mark.long
@pytest.mark.parametrize("source", CASES, ids=lambda source: source.stem)
def test_case(source, old_flags, tmp_path):
    runner = runpy.run_path(str(PROGRAMS / "cases/run"))
    runner["FLAGS"].extend(old_flags)
    runner["build"](source, tmp_path)
    assert runner["faults"](source, tmp_path, "record", BUILD) == []
    assert value(tmp_path / "case.frag", "SELECT allocator_path FROM processes LIMIT 1").endswith("lib64/libc.so.6")
    assert "its own code" not in notes(tmp_path / "case.frag")


@pytest.mark.long
def test_stacks_are_found_while_other_threads_unload_modules(old_flags, program, tmp_path):
    plugin = program("capture/unloading.c", *old_flags, "-shared", "-fPIC")
    copies = [tmp_path / f"{number}.so" for number in range(3)]
    for copy in copies:
        copy.write_bytes(plugin.read_bytes())
    for _ in range(6):  # in some runs, the plugins land in the gap between the loader's segments
        record(tmp_path / "run.frag", program("capture/unloading.c", *old_flags), *copies)
        assert leaks(tmp_path / "run.frag") == {"leak_through_plugin": (3 * 200 * 10, 3 * 200)}
    assert is_whole(tmp_path / "run.frag") and notes(tmp_path / "run.frag") == ""
