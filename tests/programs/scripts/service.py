"""A WSGI application that keeps a few small objects and an array from every request."""
import ctypes
import json

import numpy

AUDIT, SAMPLES = [], []


def application(environment, start_response):
    if environment["PATH_INFO"] == "/mark":
        ctypes.CDLL(None).fragtrace_mark(b"round")
    else:
        rows = json.loads(json.dumps([{"id": number} for number in range(50)]))
        AUDIT.extend("request-%0100d" % row["id"] for row in rows * 10)  # small
        SAMPLES.append(numpy.ones(20000))  # array
    start_response("200 OK", [])
    return [b"done"]
