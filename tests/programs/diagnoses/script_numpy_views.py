# A loop keeps 50 samples of each 1.9 MiB array, but a slice is a view and keeps the whole array.
# Right answer: the arrays from load() grow, held by the slices in excerpts(); .copy() leaves 19 MiB.
# needs: $PYTHON -c 'import numpy'
# at: default
# reject: Nothing wrong|They average \d+ KiB
import ctypes
import json
import time
import numpy as np


def checkpoint(label):
    getattr(ctypes.CDLL(None), "fragtrace_mark", lambda label: None)(label.encode())
    anonymous = int(open("/proc/self/status").read().split("RssAnon:")[1].split()[0]) << 10
    print(json.dumps({"label": label, "anonymous": anonymous}), flush=True)


def load(number):
    return np.sin(np.arange(250_000) * (number + 1.0))  # culprit


def excerpts(count):
    kept = []
    for number in range(count):
        sound = load(number)
        kept.append(sound[:50])
        time.sleep(0.02)
    return kept


clips = excerpts(180)
checkpoint("idle")
