"""A service that decodes a burst of documents for each line of input, and keeps one in fifty."""
import json
import sys
from concurrent.futures import ThreadPoolExecutor

kept = []


def decode(number):
    return json.loads(json.dumps({"id": number, "body": str(number % 10) * (2000 + number * 7919 % 6000)}))


with ThreadPoolExecutor(4) as workers:
    print("ready", flush=True)
    for _ in sys.stdin:
        kept += list(workers.map(decode, range(20000)))[::50]
        print(sum(each == decode(each["id"]) for each in kept), flush=True)
