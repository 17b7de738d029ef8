"""Threads keep a few of many buffers. Like heap_states.c, it then prints figures, waits and trims.

They all have their buffers at once or, with the argument "turns", one after the other.
"""
import ctypes
import os
import random
import sys
import threading

libc = ctypes.CDLL(None)
libc.mallinfo2.restype = type("Info", (ctypes.Structure,), {"_fields_": [("counts", ctypes.c_size_t * 10)]})
kept = []
done = threading.Barrier(5)
together = 1 if "turns" in sys.argv else 4
turn, full = threading.Semaphore(together), threading.Barrier(together)


def checkpoint(label):
    if hasattr(libc, "fragtrace_mark"):
        libc.fragtrace_mark(label)
    with open("/proc/self/status", "rb") as status:
        anonymous = next(int(line.split()[1]) for line in status if line.startswith(b"RssAnon"))
    counts = libc.mallinfo2().counts
    os.write(1, b'{"label": "in_use", "value": %d}\n{"label": "%s", "anonymous": %d}\n'
             % (counts[7] + counts[4], label, anonymous * 1024))


def serve():
    with turn:
        buffers = [b"x" * random.randrange(600, 9000) for _ in range(5000)]
        full.wait()
        kept.extend(buffers[19::20])
        del buffers
    done.wait()
    threading.Event().wait()


for _ in range(4):
    threading.Thread(target=serve, daemon=True).start()
done.wait()
checkpoint(b"idle")
os.read(0, 1)
libc.malloc_trim(0)
checkpoint(b"trimmed")
