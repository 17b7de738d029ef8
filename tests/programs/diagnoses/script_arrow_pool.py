# A table is read and dropped. Arrow's own mimalloc, inside libarrow, keeps the freed pages while idle.
# Right answer: about 140 MiB is free in that pool. MIMALLOC_PURGE_DELAY=0 or the pool's release_unused()
# returns it; malloc_trim and --objects do not apply. Seen with conda-forge's pyarrow 25.
# needs: $PYTHON -c 'import pyarrow, pandas'
# record: --objects
# expect-problem: true
# expect-cause: decay
# expect-setting: MIMALLOC_PURGE_DELAY
# reject: Record again with --objects|Python's own arenas
import ctypes
import gc
import json
import os
import subprocess
import sys
import time
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq


def checkpoint(label):
    getattr(ctypes.CDLL(None), "fragtrace_mark", lambda label: None)(label.encode())
    anonymous = int(open("/proc/self/status").read().split("RssAnon:")[1].split()[0]) << 10
    print(json.dumps({"label": label, "anonymous": anonymous}), flush=True)


def write(path):
    rows = pa.table({"vector": pa.FixedSizeListArray.from_arrays(np.arange(256_000, dtype="f4") % 997, 256)})
    with pq.ParquetWriter(path, rows.schema) as writer:
        for group in range(60):
            writer.write_table(rows)


def load(path):
    frame = pq.read_table(path).to_pandas()
    return len(frame)


if sys.argv[1:] == ["write"]:
    sys.exit(write("vectors.parquet"))
if not os.path.exists("vectors.parquet"):
    subprocess.run([sys.executable, __file__, "write"], check=True)
load("vectors.parquet")
gc.collect()
time.sleep(4)
checkpoint("idle")
assert pa.total_allocated_bytes() < 1 << 20
