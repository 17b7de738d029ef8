"""Names, lines and inlined frames, and where the files that give them are found."""
import http.server
import json
import re
import shutil
import socket
import threading
from types import SimpleNamespace

import pytest

from support import PROGRAMS, fragtrace, need, record, row, run, sql
from trace_writer import FRAME, HEAP, MALLOC, MODULE, STACK, SYMBOL, Trace

REGISTRY = "scenarios/registry.c"
LAYERS = "symbols/layers.cpp"
REGISTERED = """SELECT function, file, line FROM frames WHERE role != 'libc' AND function != '_start'
                AND stack_id = (SELECT stack_id FROM leaks WHERE bytes = 80000) ORDER BY depth"""


def line_of(source, text):
    lines = (PROGRAMS / source).read_text().splitlines()
    (number,) = [number for number, line in enumerate(lines, 1) if text in line]
    return number


def expected_frames():
    places = [("xmalloc", "= malloc(size)"), ("register_properties", "xmalloc(100)"),
              ("main", "register_properties(argc")]
    return [{"function": function, "file": str(PROGRAMS / REGISTRY), "line": line_of(REGISTRY, text)}
            for function, text in places]


def query(trace, text, *flags, env=None):
    """Rows as lists of text."""
    output = fragtrace("sql", "--csv", *flags, trace, text, env=env).stdout
    return [line.split(",") for line in output.splitlines()[1:]]


def is_resolved(trace, *flags, env=None):
    wanted = [[str(value) for value in frame.values()] for frame in expected_frames()]
    return query(trace, REGISTERED, *flags, env=env) == wanted


def build_id(file):
    return re.search(r"Build ID: (\w+)", run("readelf", "-n", file).stdout)[1]


def place(file, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    return shutil.copy(file, target)


@pytest.fixture
def stripped(program, tmp_path):
    """A trace of a stripped program, with its debug file and another build's put out of reach."""
    executable = place(program(REGISTRY), tmp_path / "opt/bin/server")
    debug, wrong = tmp_path / "store/right/server.debug", tmp_path / "store/wrong/server.debug"
    for source, target in (executable, debug), (program(REGISTRY, "-DMOVED"), wrong):
        run("objcopy", "--only-keep-debug", "--compress-debug-sections", source, place(source, target))
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", executable)
    record(tmp_path / "run.frag", executable)
    identity = build_id(executable)
    return SimpleNamespace(trace=tmp_path / "run.frag", executable=executable, debug=debug, wrong=wrong,
                           id=identity, by_id=f".build-id/{identity[:2]}/{identity[2:]}.debug")


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", "-O0"), ("gcc", "-O2"), ("gcc", "-flto"), ("gcc", "-gdwarf-4"), ("gcc", "-gsplit-dwarf"), ("gcc", "-gz"),
    ("gcc", "-no-pie"), ("gcc", "-m32"), ("clang", "-fno-unroll-loops")])
def test_frames_have_lines_and_inlined_calls(program, tmp_path, compiler, flags):
    record(tmp_path / "run.frag", program(REGISTRY, flags, compiler=compiler))
    assert sql(tmp_path / "run.frag", REGISTERED) == expected_frames()


@pytest.mark.parametrize("compiler, flags", [("g++", "-O2"), ("g++", "-O0"), ("clang++", "-O2")])
def test_sites_skip_libraries_and_wrappers(program, tmp_path, compiler, flags):
    trace = tmp_path / "run.frag"
    record(trace, program(LAYERS, flags, compiler=compiler))
    sites = {leak["bytes"]: leak for leak in sql(trace, "SELECT * FROM leaks JOIN stacks USING (stack_id)")}
    assert sites[1001]["function"] == "core::Index::reserve_rows"
    assert sites[1001]["line"] == line_of(LAYERS, "line: reserve_rows")
    assert sites[2008]["function"].startswith("core::(anonymous namespace)::make_array<long")
    assert re.fullmatch(r"core::\(anonymous namespace\)::from_lambda.*::operator\(\)", sites[3003]["function"])
    assert sites[4004]["function"] == "pool_take"
    assert sites[5005]["function"] == "copy_title"

    through_pool = "SELECT function FROM leaks WHERE bytes = 4004"
    assert query(trace, through_pool, "--wrapper", "pool_*") == [["open_session"]]
    assert query(trace, through_pool, env={"FRAGTRACE_WRAPPERS": "other, pool_take"}) == [["open_session"]]
    assert query(trace, through_pool) == [["pool_take"]]


@pytest.mark.long
@pytest.mark.parametrize("flags", [["-g", "-O"], ["-Csymbol-mangling-version=v0"]])
def test_rust_names(tmp_path, flags):
    run(need("rustc"), *flags, PROGRAMS / "symbols/ledger.rs", "-o", tmp_path / "ledger")
    record(tmp_path / "run.frag", tmp_path / "ledger")
    leak = row(tmp_path / "run.frag", "SELECT function FROM leaks WHERE bytes = 7007")
    assert re.fullmatch("<?ledger::books::Ledger>?::open", leak["function"])
    leak = row(tmp_path / "run.frag", "SELECT function FROM leaks WHERE bytes = 7009")
    assert leak["function"] == "<ledger::books::Ledger as core::clone::Clone>::clone"


def test_clone_suffixes_are_dropped(program, tmp_path):
    executable = program("gate/optimised.c", "-O3", "-g0")
    assert re.search(r" cloned\.(constprop|isra)", run("nm", executable).stdout)
    record(tmp_path / "run.frag", executable)
    assert row(tmp_path / "run.frag", "SELECT function FROM leaks WHERE bytes = 8400") == {"function": "cloned"}


def test_an_address_in_no_symbol_is_not_given_the_nearest_name(stripped):
    frames = sql(stripped.trace, "SELECT function, module_offset FROM frames WHERE module = 'server'")
    assert frames and all(frame["function"] == f"server+{frame['module_offset']:#x}" for frame in frames)
    assert row(stripped.trace, "SELECT symbols FROM modules WHERE name = 'server'") == {"symbols": "exported"}


def test_recorded_names_outlive_the_program(program, tmp_path):
    executable = place(program(REGISTRY, "-O0"), tmp_path / "server")
    record(tmp_path / "run.frag", executable)
    executable.unlink()
    assert sql(tmp_path / "run.frag", REGISTERED) == [
        {**frame, "file": None, "line": None} for frame in expected_frames()]


@pytest.mark.parametrize("where", ["server.debug", ".debug/server.debug"])
def test_debug_link(stripped, where):
    assert not is_resolved(stripped.trace)
    place(stripped.debug, stripped.executable.parent / where)
    assert is_resolved(stripped.trace)


@pytest.mark.parametrize("where", ["{by_id}", "server.debug", "any/depth/any-name"])
def test_a_trace_copied_elsewhere_is_named_from_a_debug_dir(stripped, tmp_path, where):
    trace = place(stripped.trace, tmp_path / "elsewhere/copy.frag")
    stripped.executable.unlink()
    place(stripped.debug, tmp_path / "symbols" / where.format(by_id=stripped.by_id))
    assert not is_resolved(trace)
    assert is_resolved(trace, "--debug-dir", stripped.wrong.parent, "--debug-dir", tmp_path / "symbols")


@pytest.mark.parametrize("by_id", [True, False])
def test_sysroot(stripped, tmp_path, by_id):
    root = tmp_path / "root"
    moved = place(stripped.executable, root / stripped.executable.relative_to("/"))
    stripped.executable.unlink()
    place(stripped.debug, root / "usr/lib/debug" / stripped.by_id if by_id else moved.with_suffix(".debug"))
    assert is_resolved(stripped.trace, "--sysroot", root)


def test_a_file_with_another_build_id_is_never_used(stripped, program, tmp_path):
    for where in stripped.by_id, "server.debug":
        place(stripped.wrong, tmp_path / "symbols" / where)
    place(stripped.wrong, stripped.executable.with_suffix(".debug"))
    place(program(REGISTRY, "-DMOVED"), stripped.executable)
    flags = "--debug-dir", tmp_path / "symbols"
    assert query(stripped.trace, "SELECT DISTINCT named, line FROM frames WHERE module = 'server'", *flags) == [
        ["0", ""]]
    assert query(stripped.trace, "SELECT symbols, rejected_file FROM modules WHERE name = 'server'", *flags) == [
        ["no_file", str(stripped.executable)]]


def test_a_module_without_a_build_id_keeps_recorded_names_only(program, tmp_path):
    record(tmp_path / "run.frag", program(REGISTRY, "-O0", "-Wl,--build-id=none"))
    frames = sql(tmp_path / "run.frag", REGISTERED)
    assert [(frame["function"], frame["line"]) for frame in frames] == [
        ("xmalloc", None), ("register_properties", None), ("main", None)]


def test_damaged_debug_files_do_no_harm(stripped, program, tmp_path):
    whole = program(REGISTRY).read_bytes()
    start = int(re.search(r"\.debug_info +\w+ +\w+ (\w+)", run("readelf", "-SW", program(REGISTRY)).stdout)[1], 16)
    for index, offset in enumerate(range(start, len(whole), (len(whole) - start) // 12)):
        file = place(stripped.debug, tmp_path / f"damaged{index}/server.debug")
        file.write_bytes(whole[:offset] + b"\xff" * 40 + whole[offset + 40:] if index % 4 else whole[:offset])
        assert query(stripped.trace, REGISTERED, "--debug-dir", file.parent)


@pytest.mark.parametrize("right", [True, False])
def test_debuginfod_is_asked_only_when_set_and_is_not_trusted(stripped, tmp_path, right):
    if "libdebuginfod.so.1" not in run("/sbin/ldconfig", "-p").stdout:
        pytest.skip("libdebuginfod1 is not installed; run scripts/deps test")
    place(stripped.debug if right else stripped.wrong, tmp_path / f"served/buildid/{stripped.id}/debuginfo")
    requests = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=tmp_path / "served")

        def log_message(self, *_):
            requests.append(self.path)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        env = {"DEBUGINFOD_CACHE_PATH": str(tmp_path / "downloads"), "no_proxy": "*"}
        assert not is_resolved(stripped.trace, env=env) and not requests
        env["DEBUGINFOD_URLS"] = f"http://127.0.0.1:{server.server_port}"
        assert is_resolved(stripped.trace, env=env) == right
        server.shutdown()
    assert f"/buildid/{stripped.id}/debuginfo" in requests


def test_a_silent_debuginfod_server_is_asked_once(stripped, tmp_path):
    if "libdebuginfod.so.1" not in run("/sbin/ldconfig", "-p").stdout:
        pytest.skip("libdebuginfod1 is not installed; run scripts/deps test")
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}"
        env = {"DEBUGINFOD_CACHE_PATH": str(tmp_path / "downloads"), "no_proxy": "*", "DEBUGINFOD_URLS": url,
               "DEBUGINFOD_TIMEOUT": "1"}
        warnings = fragtrace("report", stripped.trace, env=env).stderr
        assert warnings.count(url) == 1 and "does not answer" in warnings
        server.setblocking(False)
        server.accept()[0].close()
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_site_in_the_jvm_is_named_after_the_programs_method(tmp_path):
    names = ["long jdk.internal.misc.Unsafe.allocateMemory0(long)", "void jdk.jfr.Buffer.grow(int)", "Interpreter",
             "vtable stub", "void shop.Cart.add(int)", "void shop.Main.serve()"]
    trace = Trace()
    trace.sized(MODULE, "/jdk/lib/libjvm.so", "")
    for number, name in enumerate(["Unsafe_AllocateMemory0", *names], 1):
        trace.sized(SYMBOL, name)
        trace.sized(FRAME, int(number == 1), 0x1000 * number, number)
    stack = trace.sized(STACK, 0, 7, *range(7, 0, -1))
    trace.process()
    trace.heap(MALLOC, HEAP, stack, 5000, 0)
    trace.end_process()
    made, baseline = trace.save(tmp_path / "made.frag"), tmp_path / "baseline.json"
    assert row(made, f"SELECT function, caller FROM stacks WHERE stack_id = {stack}") == {
        "function": "shop.Cart.add", "caller": "shop.Main.serve"}
    released = ["Unsafe_AllocateMemory0", "jdk.jfr.Buffer.grow", "vtable stub", "shop.Cart.add", "shop.Main.serve"]
    fragtrace("check", made, "--baseline", baseline, "--update")
    assert json.loads(baseline.read_text())["leaks"][0]["stack"] == released


def test_a_generated_method_has_one_name_in_every_tier(tmp_path):
    methods = {
        ("Shop.Cart::Add", "program"): [
            f"instance uint8[] [App] Shop.Cart::Add(class [System.Runtime]System.String)[{tier}]"
            for tier in ("QuickJitted", "OptimizedTier1", "OptimizedTier1OSR")],
        ("System.List`1[System.__Canon]::Grow", "standard_library"): [
            "instance void [System.Private.CoreLib] System.List`1[System.__Canon]::Grow(int32)[PreJIT]"],
        ("render", "program"): [f"{tier}render /srv/my page.js:12:3" for tier in ("JS:~", "JS:^", "LazyCompile:*")],
        ("(anonymous)", "standard_library"): ["JS:* node:internal/timers:40:9"],
        ("shop.Cart.add", "program"): ["void shop.Cart.add(int, java.lang.String)"],
        ("shop.Cart$$Lambda$1.run", "program"): ["void shop.Cart$$Lambda$1/0x00007f0c5c000a08.run()"],
    }
    trace = Trace()
    expected = {trace.site(name): method for method, names in methods.items() for name in names}
    frames = sql(trace.save(tmp_path / "made.frag"), "SELECT * FROM frames")
    assert {frame["stack_id"]: (frame["function"], frame["role"]) for frame in frames} == expected
    assert {(frame["file"], frame["line"]) for frame in frames if frame["function"] == "render"} == {
        ("/srv/my page.js", 12)}
