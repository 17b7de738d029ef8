# Each step is in a reference cycle and owns a large array. The collector counts objects, not bytes,
# so it seldom runs. Right answer: garbage that awaits collection, not a leak; gc.collect() every ten
# steps, or no cycle, takes 338 MiB to 18.
# needs: $PYTHON -c 'import numpy'
# expect-text: gc\.collect
# reject: this is a leak
import ctypes
import gc
import json
import time
import numpy as np


def checkpoint(label):
    getattr(ctypes.CDLL(None), "fragtrace_mark", lambda label: None)(label.encode())
    anonymous = int(open("/proc/self/status").read().split("RssAnon:")[1].split()[0]) << 10
    print(json.dumps({"label": label, "anonymous": anonymous}), flush=True)


class Step:
    def __init__(self, state):
        self.flux = np.roll(state, 1) - state  # culprit
        self.finish = self.apply

    def apply(self, state):
        return state + self.flux / 10


state = np.linspace(0, 1, 150_000)
gc.collect()
for number in range(1, 281):
    state = Step(state).finish(state)
    time.sleep(0.015)
    if number % 40 == 0:
        checkpoint("round")
checkpoint("idle")
