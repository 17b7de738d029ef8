"""stalls.py MIB: as stalls.c, for a Python whose thread has made that much of 1 KiB blocks. It times no copy."""
import select
import sys
import threading
import time

kept = []
maker = threading.Thread(target=lambda: kept.extend(b"x" * (990 + n % 2) for n in range(int(sys.argv[1]) * 1024)))
maker.start()
maker.join()
print("nan", flush=True)
longest, before = 0, time.perf_counter()
while True:
    asked = select.select([sys.stdin], [], [], 0.001)[0]
    now = time.perf_counter()
    longest, before = max(longest, now - before), now
    if asked and not sys.stdin.readline():
        break
    if asked:
        print(longest, flush=True)
        longest = 0
