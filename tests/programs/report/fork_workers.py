"""Forks workers that only read a large inherited list, which copies its pages all the same.
Each prints its Private_Dirty."""
import json
import os
import time

WORKERS = 3


def private_dirty() -> int:
    with open("/proc/self/smaps_rollup") as rollup:
        return next(1024 * int(line.split()[1]) for line in rollup if line.startswith("Private_Dirty"))


records = [str(number) * 20 for number in range(200_000)]
for worker in range(WORKERS):
    if os.fork() == 0:
        characters = sum(len(record) for record in records)
        os.write(1, (json.dumps({"label": f"worker{worker}", "value": private_dirty()}) + "\n").encode())
        time.sleep(0.3)
        os._exit(0)
for worker in range(WORKERS):
    os.wait()
