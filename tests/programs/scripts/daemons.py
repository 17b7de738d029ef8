"""Exits while daemon threads allocate, with and without the GIL."""
import threading
import time
import zlib


def work(depth):
    while depth == 0:
        zlib.decompress(zlib.compress(bytes(2000) + str(depth).encode()))
    work(depth - 1)


for _ in range(4):
    threading.Thread(target=work, args=(30,), daemon=True).start()
time.sleep(0.02)
