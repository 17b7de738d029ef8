"""`trim` on real services after a burst. Each must give right answers afterwards."""
import contextlib
import json
import os
import subprocess

import pytest

from attaching import running
from support import MIB, PROGRAMS, PYTHON, need, run, under, wait_until
from trimming import KEEPING, anonymous_bytes, close_to, trim

pytestmark = pytest.mark.long


@contextlib.contextmanager
def script(interpreter, name, env):
    with running(interpreter, PROGRAMS / name, env=env) as service:
        assert service.ask("") == "400\n"
        yield service.pid
        assert service.ask("") == "800\n"


def python(_, env):
    return script(PYTHON, "attach/documents.py", env)


def ruby(_, env):
    return script(need("ruby"), "attach/documents.rb", env)


@contextlib.contextmanager
def mariadb(folder, env):
    """It drops nine in ten of its tables in memory."""
    def query(text, **options):
        return run(need("mariadb"), "--no-defaults", "-S", folder / "socket", "-N", input=text, **options).stdout

    (folder / "data").mkdir()
    with subprocess.Popen([need("mariadbd"), "--no-defaults", f"--user={os.getuid()}", f"--datadir={folder}/data",
                           f"--socket={folder}/socket", "--skip-networking", "--skip-grant-tables",
                           "--read-buffer-size=64K"], stderr=subprocess.DEVNULL, env=os.environ | env) as server:
        try:
            wait_until(lambda: query("SELECT 1", status=None) == "1\n", "MariaDB to start")
            query("CREATE DATABASE shop; USE shop;" + "".join(
                f"CREATE TABLE t{n} ENGINE=MEMORY SELECT seq, repeat('x', 200) AS x FROM seq_1_to_3000;"
                for n in range(100)) + "".join(f"DROP TABLE t{n};" for n in range(100) if n % 10 != 9))
            yield server.pid
            assert query("SELECT sum(seq + length(x)) FROM shop.t49") == f"{sum(range(3001)) + 200 * 3000}\n"
        finally:
            server.terminate()
    assert server.returncode == 0


@contextlib.contextmanager
def clangd(folder, env):
    """It has checked a few files, which are still open."""
    def send(method, **message):
        body = json.dumps({"jsonrpc": "2.0", "method": method, **message})
        server.stdin.write(f"Content-Length: {len(body)}\r\n\r\n{body}".encode())
        server.stdin.flush()

    def check(name):
        text = "#include <bits/stdc++.h>\nint main() { std::regex pattern(\"a+\"); return no_such_name; }\n"
        send("textDocument/didOpen",
             params={"textDocument": {"uri": (folder / name).as_uri(), "languageId": "cpp", "text": text}})
        message = {}
        while message.get("method") != "textDocument/publishDiagnostics":
            length = int(server.stdout.readline().split()[1])
            message = json.loads(server.stdout.read(len("\r\n") + length))
        assert [each["code"] for each in message["params"]["diagnostics"]] == ["undeclared_var_use"]

    with subprocess.Popen([need("clangd"), "--malloc-trim=false", "--pch-storage=memory"], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=os.environ | env) as server:
        try:
            send("initialize", id=1, params={"capabilities": {}})
            check("first.cpp")
            check("second.cpp")
            yield server.pid
            check("third.cpp")
        finally:
            server.kill()


@pytest.mark.parametrize("allocator", ["glibc", "jemalloc"])
@pytest.mark.parametrize("service", [mariadb, python, ruby, clangd])
def test_it_returns_what_it_predicts(tmp_path, service, allocator):
    with service(tmp_path, under(allocator) | KEEPING) as pid:
        before = anonymous_bytes(pid)
        (result,) = trim(pid)
        gain = before - anonymous_bytes(pid)
    print(f"predicted {result['predicted_bytes'] / MIB:.2f} MiB, and {gain / MIB:.2f} came back")
    assert result["allocator"] == allocator and gain > 15 * MIB
    assert result["predicted_bytes"] == close_to(gain)
