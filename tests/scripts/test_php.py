"""PHP's frames in its servers, and under its cache of compiled code."""
import socket
import struct
import subprocess
from pathlib import Path

import pytest

from interpreters import SCRIPTS, line_marked
from support import TOOL, need, record, run, sql, wait_until

pytestmark = pytest.mark.long
LEAK = SCRIPTS / "libxml_errors.php"
CULPRIT = line_marked(LEAK, "culprit")


def busiest_script_sites(trace):
    return [tuple(row.values()) for row in sql(trace, """SELECT script_function, script_site
        FROM sites JOIN stacks USING (stack_id) WHERE script_site IS NOT NULL
        GROUP BY 1, 2 ORDER BY sum(allocations) DESC""")]


@pytest.mark.parametrize("settings", [[], ["-dopcache.enable_cli=1", "-dopcache.jit_buffer_size=8M",
                                           "-dopcache.jit=function"]], ids=["plain", "jit"])
def test_a_librarys_blocks_belong_to_the_line_that_called_it(settings, tmp_path):
    record(tmp_path / "run.frag", need("php"), *settings, LEAK)
    assert busiest_script_sites(tmp_path / "run.frag")[0] == ("title", f"{LEAK}:{CULPRIT}")


def request(path, script):
    """One FastCGI request; gives all that the server sends back."""
    def packet(kind, body=b""):
        return struct.pack(">BBHHxx", 1, kind, 1, len(body)) + body

    pairs = {b"SCRIPT_FILENAME": bytes(script), b"REQUEST_METHOD": b"GET"}
    parameters = b"".join(struct.pack(">II", len(name) | 1 << 31, len(text) | 1 << 31) + name + text
                          for name, text in pairs.items())
    with socket.socket(socket.AF_UNIX) as client:
        client.settimeout(60)
        client.connect(str(path))
        client.sendall(packet(1, struct.pack(">H6x", 1)) + packet(4, parameters) + packet(4) + packet(5))
        return client.makefile("rb").read()


@pytest.mark.parametrize("opcache", [0, 1])
def test_one_fpm_worker_serves_scripts_that_differ_only_in_name(opcache, tmp_path):
    version = run(need("php"), "-r", "echo PHP_MAJOR_VERSION, '.', PHP_MINOR_VERSION;").stdout
    trace, address, settings = tmp_path / "run.frag", tmp_path / "socket", tmp_path / "fpm.conf"
    settings.write_text(f"[global]\nerror_log=/dev/null\n[pool]\nlisten={address}\npm=static\npm.max_children=1\n")
    scripts = [tmp_path / f"page{number}.php" for number in range(3)]
    with subprocess.Popen([TOOL, "record", "-o", trace, "--", need(Path(f"/usr/sbin/php-fpm{version}")), "-FR",
                           "-y", settings, f"-dopcache.enable={opcache}"]) as server:
        try:
            wait_until(address.exists, "PHP-FPM to listen")
            for script in scripts:
                script.write_text(LEAK.read_text())
                assert b"ok\n" in request(address, script)
        finally:
            server.terminate()
    assert sorted(busiest_script_sites(trace)[:3]) == [("title", f"{script}:{CULPRIT}") for script in scripts]
