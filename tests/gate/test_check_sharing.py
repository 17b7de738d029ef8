"""What is made to be shared carries no credential from a command line."""
import base64
import gzip
import json
import re
import subprocess

import pytest

from gate_support import baseline_of
from support import PYTHON, TOOL, fragtrace, record, value, wait_until

SECRETS = ["--password=hunter2", "--api-key", "hunter2 hunter2", "postgres://me:hunter2@db/app"]
MASKED = "--password=*** --api-key *** postgres://me:***@db/app"


def test_junit_and_markdown(program, tmp_path):
    suite = program("gate/suite.c")
    baseline = baseline_of(tmp_path / "memory.json", suite)
    fragtrace("check", "--baseline", baseline, "--junit", tmp_path / "a.xml", "--markdown", tmp_path / "a.md",
              "--", suite, "string", *SECRETS, status=1)
    for text in (tmp_path / "a.xml").read_text(), (tmp_path / "a.md").read_text():
        assert "hunter2" not in text and f"string {MASKED}" in text and "check --update" in text


@pytest.mark.parametrize("flags", [[], ["--window", "8M"]])
def test_the_page_and_exports(program, tmp_path, flags):
    trace = tmp_path / "run.frag"
    record(trace, "sh", "-c", '"$0" "$@"; true', program("gate/suite.c"), *SECRETS, flags=flags)
    assert "hunter2" in value(trace, "SELECT command FROM processes LIMIT 1")
    page = fragtrace("html", trace, "-o", "-").stdout.encode()
    parts = b"".join(gzip.decompress(base64.b64decode(each)) for each in re.findall(rb'id="part-[\w-]+">([^<]*)', page))
    assert b"hunter2" not in page + parts and b"--password=***" in parts
    (export,) = [each for each in json.loads(fragtrace("help", "--json").stdout) if each["name"] == "export"]
    for name in next(option["choices"] for option in export["options"] if option["name"] == "format"):
        fragtrace("export", trace, "--format", name, "-o", tmp_path / name)
        written = (tmp_path / name).read_bytes()
        assert b"hunter2" not in (gzip.decompress(written) if written.startswith(b"\x1f\x8b") else written)


def test_the_metrics_of_top(tmp_path):
    command = [PYTHON, "-c", "import os; print(os.getpid(), flush=True); input()", *SECRETS]
    with subprocess.Popen([TOOL, "record", "-o", tmp_path / "run.frag", "--", *command], text=True,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        metrics = tmp_path / "top.prom"
        with subprocess.Popen([TOOL, "top", process.stdout.readline().strip(), "-q", "--openmetrics", metrics]):
            wait_until(metrics.exists, "the first reading")
            text = metrics.read_text()
            process.communicate("\n")
    assert "hunter2" not in text and MASKED in text
