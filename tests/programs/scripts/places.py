"""Allocates from many kinds of frame, each time a size of its own, and prints the frames that Python reports."""
import asyncio
import ctypes
import json
import os
import sys
import threading
import traceback

libc = ctypes.CDLL(None)


def allocate(size):
    frames = (libc.malloc(size), traceback.extract_stack())[1]  # ctypes lets go of the GIL
    print(json.dumps([size, [[frame.name, frame.filename, frame.lineno] for frame in reversed(frames)]]), flush=True)


def generate():
    yield
    allocate(70002)
    yield


async def serve():
    await asyncio.sleep(0)
    allocate(70003)


def größe_of_中(depth):
    return größe_of_中(depth - 1) if depth else allocate(70004)


def compare(left, right):
    allocate(70005)
    return 0


allocate(70001)
list(generate())
asyncio.run(serve())
größe_of_中(100)
libc.qsort((ctypes.c_int * 2)(), 2, 4, ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(compare))
thread = threading.Thread(target=allocate, args=(70006,))
thread.start()
thread.join()
for number in range(300):  # dead code leaves its address to the next
    exec(compile("\n" * (number % 7) + f"allocate({71000 + number})", f"snippet{number}", "exec"))
if os.fork() == 0:
    allocate(70007)
    sys.exit()
os.wait()
