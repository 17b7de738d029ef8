"""Fixtures that build each test program, and record each shared trace, once."""
import functools
import os
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from support import BUILD, CFLAGS, PROGRAMS, ROOT, printed, record, run, under


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))
    os.environ.pop("DEBUGINFOD_URLS", None)


@pytest.fixture(scope="session")
def program(tmp_path_factory):
    """program("scenarios/survivors.c", "-O0") compiles a file of tests/programs and gives the executable."""
    @functools.cache
    def build(name, *flags, compiler=None):
        if "-m32" in flags and not (BUILD / "lib/fragtrace/libfragtrace32.so").exists():
            pytest.skip("the 32-bit shim is not built; run scripts/deps")
        source = PROGRAMS / name
        output = tmp_path_factory.mktemp("program") / source.stem
        run(compiler or ("g++" if source.suffix == ".cpp" else "gcc"), *CFLAGS, f"-I{PROGRAMS}",
            f"-I{ROOT / 'preload/include'}", source, "-o", output, *flags)
        return output
    return build


@pytest.fixture(scope="session")
def traced(program, tmp_path_factory):
    """traced("scenarios/survivors.c", "64") records a run and gives .trace (read only), .output and .printed."""
    @functools.cache
    def trace(name, *arguments, allocator="glibc", flags=()):
        path = tmp_path_factory.mktemp("trace") / "run.frag"
        output = record(path, program(name, *flags), *arguments, env=under(allocator)).stdout
        return SimpleNamespace(trace=path, output=output, printed=printed(output))
    return trace


@pytest.fixture
def open_folder():
    """Like tmp_path, but other users can reach it."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        yield Path(folder)
