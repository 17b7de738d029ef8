"""A WSGI application that keeps a few small objects and an array from every request."""
import collections
import ctypes
import gc
import json
import os

import numpy

AUDIT, SAMPLES, VISITS = [], [], {}


class Visit:
    __slots__ = ("page",)


def application(environment, start_response):
    answer = "done"
    if environment["PATH_INFO"] == "/visit":
        VISITS[len(VISITS)] = [Visit() for _ in range(1000)]  # visit
    elif environment["PATH_INFO"] == "/census":
        answer = json.dumps([os.getpid(), collections.Counter(type(each).__name__ for each in gc.get_objects())])
    elif environment["PATH_INFO"] == "/mark":
        ctypes.CDLL(None).fragtrace_mark(b"round")
    else:
        rows = json.loads(json.dumps([{"id": number} for number in range(50)]))
        AUDIT.extend("request-%0100d" % row["id"] for row in rows * 10)  # small
        SAMPLES.append(numpy.ones(20000))  # array
    start_response("200 OK", [])
    return [answer.encode()]
