"""Running a service, and attaching to it."""
import contextlib
import os
import signal
import socket
import subprocess
from types import SimpleNamespace

from support import TOOL


@contextlib.contextmanager
def running(*command, env=None, **options):
    """A program that prints "ready", answers lines, and must exit with 0 at the end of its input."""
    with subprocess.Popen([str(word) for word in command], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
                          env=os.environ | (env or {}), **options) as process:
        def ask(line):
            print(line, file=process.stdin, flush=True)
            answer = process.stdout.readline()
            assert answer, f"the service has ended with {process.wait()}"
            return answer
        try:
            assert process.stdout.readline() == "ready\n"
            yield SimpleNamespace(pid=process.pid, ask=ask, end=process.stdin.close)
            process.stdin.close()
            assert process.wait(60) == 0
        finally:
            process.kill()


def start_attach(pid, trace, *flags, tool=TOOL, **options):
    return subprocess.Popen([str(word) for word in (tool, "attach", pid, "-o", trace, *flags)],
                            stderr=subprocess.PIPE, text=True, **options)


@contextlib.contextmanager
def attached(pid, trace, *flags, **options):
    """Traces the process for the length of the block, and ends that as Ctrl-C does."""
    with start_attach(pid, trace, *flags, **options) as tool:
        try:
            said = ""
            while "tracing process" not in said:
                line = tool.stderr.readline()
                assert line, said
                said += line
            yield tool
            tool.send_signal(signal.SIGINT)
            said += tool.stderr.read()
            assert tool.wait(60) == 0 and "idle hooks" not in said, said
        finally:
            tool.kill()


def request(path, target):
    """Makes one request of programs/attach/server.py, and checks the answer."""
    with socket.socket(socket.AF_UNIX) as client:
        client.settimeout(60)
        client.connect(str(path))
        client.sendall(f"GET {target} HTTP/1.0\r\n\r\n".encode())
        assert client.makefile("rb").read().endswith(target.encode() * 1000)
