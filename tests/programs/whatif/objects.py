"""Builds many small objects, keeps a few, and prints the kernel's figures at the mark "idle"."""
import ctypes
import json
import sys

libc = ctypes.CDLL(None)


def checkpoint(label):
    if hasattr(libc, "fragtrace_mark"):
        libc.fragtrace_mark(label.encode())
    with open("/proc/self/status") as status:
        (anonymous,) = [int(line.split()[1]) * 1024 for line in status if line.startswith("RssAnon:")]
    print(json.dumps({"label": label, "anonymous": anonymous}))


rows = [{"id": i, "name": f"row-{i}", "body": "x" * (200 + i % 900)} for i in range(int(sys.argv[1]))]
kept = rows[::40]
del rows
checkpoint("idle")
libc.malloc_trim(0)
checkpoint("trimmed")
