"""Exports, read by the tools that they are for."""
import gzip
import re
import xml.etree.ElementTree as ElementTree
from pathlib import Path

import pytest

from support import TOOL, fragtrace, need, record, row, run, value

SURVIVORS = "scenarios/survivors.c"
FLAMEGRAPH = Path("/usr/share/perl5/Devel/NYTProf/flamegraph.pl")
AT_IDLE = "WHERE snapshot_id = (SELECT snapshot_id FROM snapshots WHERE label = 'idle')"
# weight: its pprof sample type, and its total at `idle`
WEIGHTS = {
    "live": ("inuse_space", f"SELECT live_bytes FROM snapshots {AT_IDLE}"),
    "live-blocks": ("inuse_objects", f"SELECT live_blocks FROM snapshots {AT_IDLE}"),
    "pinned": ("pinned_space", f"SELECT bytes FROM ledger {AT_IDLE} AND category = 'pinned'"),
    "mapped": ("mapped_space", f"SELECT virtual_bytes FROM snapshots {AT_IDLE}"),
    "allocated": ("alloc_space", "SELECT allocated_bytes FROM processes"),
    "allocations": ("alloc_objects", "SELECT allocations FROM processes"),
    "leaked": ("leaked_space", "SELECT sum(bytes) FROM leaks"),
    "leaked-blocks": ("leaked_objects", "SELECT sum(blocks) FROM leaks"),
}


@pytest.fixture
def odd_names(traced):
    return traced("page/odd_names.c", flags=("-g0",)).trace


@pytest.fixture(scope="module")
def sample(program, tmp_path_factory):
    trace = tmp_path_factory.mktemp("sample") / "run.frag"
    record(trace, program(SURVIVORS), flags=["--sample", "64"])
    return trace


def export(trace, format, *flags):
    return fragtrace("export", trace, "--format", format, *flags).stdout


def folded(trace, *flags):
    lines = [line.rsplit(" ", 1) for line in export(trace, "folded", *flags).splitlines()]
    assert len(dict(lines)) == len(lines)
    return {stack: int(weight) for stack, weight in lines}


def ending(stacks, suffix):
    return sum(weight for stack, weight in stacks.items() if stack.endswith(suffix))


def test_folded_weighs_live_bytes_at_the_end_by_default(traced):
    trace = traced(SURVIVORS).trace
    stacks = folded(trace)
    assert ending(stacks, ";serve;login_token") == 50000 * 32 and ending(stacks, ";main;cache_entry") == 8000 * 1000
    assert ending(stacks, "request_buffer") == 0
    assert ending(folded(trace, "--at", "busy"), ";serve;request_buffer") == 200000 * 1000


@pytest.mark.parametrize("weight", WEIGHTS)
def test_folded_totals(traced, weight):
    trace = traced(SURVIVORS).trace
    assert sum(folded(trace, "--at", "idle", "--weight", weight).values()) == value(trace, WEIGHTS[weight][1])


def test_stacks_end_at_the_call_site_unless_wrappers_are_kept(traced):
    trace = traced("scenarios/registry.c").trace
    size = value(trace, "SELECT sum(bytes) FROM leaks WHERE function = 'register_properties'")
    assert ending(folded(trace, "--weight", "leaked"), ";register_properties") == size > 0
    assert ending(folded(trace, "--weight", "leaked", "--keep-wrappers"), ";register_properties;xmalloc") == size


def test_every_format_tells_of_a_sample(traced, sample, tmp_path):
    for trace, rate in (sample, 64), (traced(SURVIVORS).trace, 1):
        said = "estimated from a sample of one page in"
        export(trace, "pprof", "-o", tmp_path / "run.pb.gz")
        assert (said.encode() in gzip.decompress((tmp_path / "run.pb.gz").read_bytes())) == (rate > 1)
        assert (said in fragtrace("export", trace, "--format", "folded").stderr) == (rate > 1)
        assert fragtrace("export", trace, "--format", "folded", "--weight", "mapped").stderr == ""
        metrics = dict(re.findall(r"^fragtrace_(\w+)\S* (\d+)$", export(trace, "openmetrics", "--at", "idle"), re.M))
        assert int(metrics["sample_rate"]) == rate and ("live_error_bytes" in metrics) == (rate > 1)


def test_names_cannot_break_a_folded_line(odd_names):
    stacks = folded(odd_names)
    assert ending(stacks, ";main;</script><img src=x>") == 3000 and ending(stacks, r";main;a,b {c} 7\xff") == 2000


@pytest.mark.parametrize("flags, complaint", [
    ((), "add --format"),
    (("--format", "svg"), "pprof"),
    (("--format", "folded", "--weight", "heavy"), "pinned"),
    (("--format", "openmetrics", "--weight", "pinned"), "leave out --weight"),
    (("--format", "folded", "--at", "nowhere"), "no mark 'nowhere'"),
])
def test_wrong_usage_leaves_the_output_alone(odd_names, tmp_path, flags, complaint):
    output = tmp_path / "out"
    output.write_text("kept")
    assert complaint in fragtrace("export", odd_names, "-o", output, *flags, status=2).stderr
    assert output.read_text() == "kept"


def test_a_binary_profile_is_not_written_to_a_terminal(odd_names):
    result = run(need("script"), "-qec", f"'{TOOL}' export '{odd_names}' --format pprof", "/dev/null", status=2)
    assert "add -o" in result.stdout


@pytest.mark.long
def test_a_flame_graph_renderer_reads_folded_stacks(traced):
    if not FLAMEGRAPH.exists():
        pytest.skip("flamegraph.pl is not installed; run scripts/deps ci")
    trace = traced(SURVIVORS).trace
    drawn = run("perl", FLAMEGRAPH, "--countname", "bytes", input=export(trace, "folded", "--at", "idle"))
    titles = [title.text for title in ElementTree.fromstring(drawn.stdout).iterfind(".//{*}title")]
    assert drawn.stderr == ""
    assert f"all ({value(trace, WEIGHTS['live'][1]):,} bytes, 100%)" in titles
    assert any(title.startswith("login_token (1,600,000 bytes") for title in titles)


def pprof(profile, *flags):
    result = run(need("go"), "tool", "pprof", *flags, profile, env={"PPROF_TMPDIR": str(profile.parent)})
    assert result.stderr == ""
    return result.stdout


@pytest.mark.long
def test_pprof_shows_every_total(traced, tmp_path):
    trace, profile = traced(SURVIVORS).trace, tmp_path / "run.pb.gz"
    export(trace, "pprof", "--at", "idle", "-o", profile)
    for sample_type, query in WEIGHTS.values():
        top = pprof(profile, "-top", "-unit=B", f"-sample_index={sample_type}")
        assert int(re.search(r"of (\d+)B? total", top)[1]) == value(trace, query)
    top = pprof(profile, "-top", "-unit=B", "-lines")
    assert top.startswith("File: survivors\n") and "Type: inuse_space" in top
    assert re.search(r"^ *1600000B .* login_token \S*survivors.c:\d+$", top, re.M)

    export(trace, "pprof", "--at", "idle", "--weight", "pinned", "-o", profile)
    assert re.search(r"Type: pinned_space.*cum%\n[^\n]* login_token\n", pprof(profile, "-top"), re.S)


@pytest.mark.long
def test_pprof_keeps_odd_names(odd_names, tmp_path):
    export(odd_names, "pprof", "-o", tmp_path / "run.pb.gz")
    assert re.search(r"3000B .* </script><img src=x>\n", pprof(tmp_path / "run.pb.gz", "-top", "-unit=B"))


@pytest.mark.long
def test_pprof_shows_that_a_sample_is_an_estimate(sample, tmp_path):
    export(sample, "pprof", "-o", tmp_path / "run.pb.gz")
    assert "estimated from a sample of one page in 64" in pprof(tmp_path / "run.pb.gz", "-top")
    assert parsed_metrics(export(sample, "openmetrics"))["fragtrace_sample_rate",] == 64


def parsed_metrics(text):
    """Checks the text with Prometheus's parser and with a strict OpenMetrics one."""
    run(need("promtool"), "check", "metrics", input=text)
    parser = pytest.importorskip("prometheus_client.openmetrics.parser", reason="run scripts/deps ci")
    return {(sample.name, *(text for name, text in sample.labels.items() if name != "program")): sample.value
            for family in parser.text_string_to_metric_families(text) for sample in family.samples}


@pytest.mark.long
def test_prometheus_reads_the_metrics(traced, odd_names):
    trace = traced(SURVIVORS).trace
    metrics = parsed_metrics(export(trace, "openmetrics", "--at", "idle"))
    snapshot = row(trace, f"SELECT * FROM snapshots {AT_IDLE}")
    for column in ("virtual_bytes", "private_bytes", "resident_bytes", "live_bytes", "largest_free_bytes"):
        assert metrics[f"fragtrace_{column}",] == snapshot[column]
    for name, column in [("fragtrace_ledger_bytes", "resident_bytes"), ("fragtrace_site_live_bytes", "live_bytes")]:
        assert sum(size for key, size in metrics.items() if key[0] == name) == snapshot[column]
    assert metrics["fragtrace_site_live_bytes", "login_token"] == 50000 * 32

    metrics = parsed_metrics(export(odd_names, "openmetrics"))
    assert metrics["fragtrace_site_live_bytes", r"a;b {c} 7\xff"] == 2000
