"""Keeps objects in each way that has a name, and counts its own objects when it is asked."""
import collections
import gc
import json
import sys
import threading
import weakref


class Session:
    def __init__(self, number):
        self.payload = b"%0600d" % number


class Slotted:
    __slots__ = ("row",)

    def __init__(self):
        self.row = Row()


class Pool:
    idle = []


class Step:
    def __init__(self):
        self.flux = bytearray(10000)
        self.finish = self.apply

    def apply(self):
        pass


class Node:
    def __init__(self, following):
        self.following = following


Row, Idle, Seen, Local, Waiting, Queued, Hidden = [
    type(name, (), {}) for name in "Row Idle Seen Local Waiting Queued Hidden".split()]


def make_counter():
    seen = [Seen() for _ in range(400)]
    return lambda: len(seen)


def wait(started):
    waiting = [Waiting() for _ in range(600)]
    started.set()
    threading.Event().wait()
    return waiting


def census():
    return collections.Counter(type(each).__name__ for each in gc.get_objects())


def serve():
    rows = [Local() for _ in range(500)]
    print("ready", flush=True)
    for _ in sys.stdin:
        print(json.dumps(census()), flush=True)
    return rows


gc.disable()
cache = {f"secret{number}": [Session(number) for _ in range(30)] for number in range(100)}
watched = [weakref.ref(session) for sessions in cache.values() for session in sessions]
slotted = [Slotted() for _ in range(200)]
Pool.idle += [Idle() for _ in range(300)]
counter = make_counter()
queue = collections.deque(Queued() for _ in range(700))
settings = Pool()
setattr(settings, "".join(["secret", "name"]), [Hidden() for _ in range(50)])
chain = None
for _ in range(1000):
    chain = Node(chain)
for _ in range(80):
    Step()
started = threading.Event()
threading.Thread(target=wait, args=[started], daemon=True).start()
started.wait()
serve()
