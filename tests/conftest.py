"""Fixtures that build each test program, and record each shared trace, once."""
import functools
import os
import re
import signal
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from support import BUILD, CFLAGS, MIB, PROGRAMS, ROOT, TOOL, fragtrace, need, printed, record, run, under, wait_until


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))
    os.environ.pop("DEBUGINFOD_URLS", None)


@pytest.fixture(scope="session", autouse=True)
def default_signals():
    """`nohup` and a shell's `&` leave these ignored. Unlike that, a handler does not pass to the tests' programs."""
    for number in signal.SIGHUP, signal.SIGINT, signal.SIGQUIT:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.fixture
def trace(tmp_path):
    return tmp_path / "run.frag"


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


@pytest.fixture(scope="session")
def redis_run(tmp_path_factory):
    """Redis with 500,000 keys (mark "full"), then 80% fewer ("idle"). Gives .trace and its own .active_bytes."""
    folder = tmp_path_factory.mktemp("redis")
    trace, socket = folder / "run.frag", folder / "socket"

    def redis(*words, **options):
        return run(need("redis-cli"), "-s", socket, *words, **options).stdout

    def figure(name):
        return int(re.search(rf"^{name}:(\d+)", redis("info"), re.M)[1])

    with subprocess.Popen([TOOL, "record", "-o", trace, "--", need("redis-server"), "--port", "0", "--save", "",
                           "--unixsocket", socket], stdout=subprocess.DEVNULL, cwd=folder) as server:
        try:
            wait_until(lambda: "PONG" in redis("ping", status=None), "Redis to start")
            run("redis-benchmark", "-s", socket, "-n", "2000", "-t", "set,get,lpush", "-q")
            redis("--pipe", input="".join(f"SET key:{n} {'v' * 100}\r\n" for n in range(500000)))
            fragtrace("mark", figure("process_id"), "full")
            redis("--pipe", input="".join(f"DEL key:{n}\r\n" for n in range(500000) if n % 5))
            # Redis shrinks its table, and refreshes these figures, on a timer.
            wait_until(lambda: figure("allocator_allocated") < 25 * MIB, "Redis to settle")
            fragtrace("mark", figure("process_id"), "idle")
            active_bytes = figure("allocator_active")
            redis("shutdown", "nosave")
            assert server.wait(60) == 0
        finally:
            server.terminate()
    return SimpleNamespace(trace=trace, active_bytes=active_bytes)
