# Each read races an error watcher, and the loser is never cancelled, so the event keeps its task.
# Right answer: the watcher tasks leak; cancelling them takes 98 MiB to 10. The line after it, which
# happens to map most of Python's arenas, is innocent.
# expect-problem: true
# expect-cause: leak
import asyncio
import ctypes
import json


def checkpoint(label):
    getattr(ctypes.CDLL(None), "fragtrace_mark", lambda label: None)(label.encode())
    anonymous = int(open("/proc/self/status").read().split("RssAnon:")[1].split()[0]) << 10
    print(json.dumps({"label": label, "anonymous": anonymous}), flush=True)


async def fetch(number):
    return b"record %d" % number


async def watch(failed):
    await failed.wait()


async def next_record(number, failed):
    data = asyncio.ensure_future(fetch(number))
    error = asyncio.ensure_future(watch(failed))  # culprit
    done, pending = await asyncio.wait([data, error], return_when=asyncio.FIRST_COMPLETED)
    return done.pop().result()


async def consume():
    failed = asyncio.Event()
    for batch in range(8):
        for number in range(10_000):
            await next_record(number, failed)
        await asyncio.sleep(0.2)
        checkpoint("round")
    checkpoint("idle")
    failed.set()
    await asyncio.sleep(0)


asyncio.run(consume())
