"""Makes seeded random pool calls, many of them wrong, and prints at each mark what a plain model expects."""
import collections
import ctypes
import json
import random
import sys

api = ctypes.CDLL(None)
random.seed(int(sys.argv[1]))
POOL = ctypes.c_void_p(1)
segments, blocks, misuse = {}, {}, collections.Counter()


def covered(*tables):
    return {byte for table in tables for start, size in table.items() for byte in range(start, start + size)}


def take(call, table, size, wrong):
    start = random.randrange(0, 400, 4)
    call(POOL, ctypes.c_void_p(start), ctypes.c_size_t(size))
    if covered(table) & covered({start: size}):
        misuse[wrong] += 1
    else:
        table[start] = size


def give_back(call, table, wrong):
    start = random.choice([*table, 3, 8])
    call(POOL, ctypes.c_void_p(start))
    if start not in table:
        misuse[wrong] += 1
    return range(start, start + table.pop(start, 0))


api.fragtrace_pool_create(POOL, b"random", ctypes.c_size_t(0))
for mark in range(20):
    for _ in range(20):
        take(api.fragtrace_pool_segment_fresh, segments, random.randrange(1, 60), "double_take")
        for _ in range(3):
            take(api.fragtrace_pool_alloc, blocks, random.randrange(1, 20), "double_alloc")
        give_back(api.fragtrace_pool_free, blocks, "double_free")
        if random.random() < 0.6:
            for address in give_back(api.fragtrace_pool_segment_return, segments, "double_return"):
                blocks.pop(address, None)
    api.fragtrace_mark(str(mark).encode())
    print(json.dumps({"label": str(mark), "used_bytes": len(covered(segments, blocks)), "segments": len(segments),
                      "blocks": len(blocks), "block_bytes": sum(blocks.values())}))
print(json.dumps({"label": "misuse", **misuse}))
