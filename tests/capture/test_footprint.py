"""The libraries and system calls that tracing adds to a program."""
import shutil

import pytest

from support import record, run


@pytest.mark.parametrize("flags", [(), ("-m32",)], ids="".join)
def test_the_shim_is_the_only_library_that_is_added(program, flags, tmp_path):
    def libraries(output):
        return {line.rpartition("/")[2] for line in output.stdout.splitlines() if ".so" in line}

    command = program("capture/own_map.c", *flags)
    added = libraries(record(tmp_path / "run.frag", command)) - libraries(run(command))
    assert added == {"libfragtrace32.so" if flags else "libfragtrace.so"}


@pytest.mark.parametrize("name", ["liblzma.so.5", "libgcc_s.so.1"])
def test_a_plugin_gets_the_library_that_it_brings(program, name, tmp_path):
    source, shared = "faults/bundled_lzma.c", ("-shared", "-fPIC")
    library = shutil.copy(program(source, *shared, "-DLIBRARY", f"-Wl,-soname,{name}"), tmp_path / name)
    shutil.copy(program(source, *shared, "-DPLUGIN", str(library), "-Wl,-rpath,$ORIGIN"), tmp_path / "plugin1.so")
    assert record(tmp_path / "run.frag", program(source), cwd=tmp_path).stdout == "ok\n"
