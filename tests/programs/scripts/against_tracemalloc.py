"""Has the standard library parse and document its own modules, then prints tracemalloc's lines or sets a mark."""
import ast
import ctypes
import inspect
import json
import pydoc
import tracemalloc

modules = [__import__(name) for name in ("argparse", "difflib", "tarfile")]
kept = [(ast.parse(inspect.getsource(module)), pydoc.render_doc(module)) for module in modules]
if tracemalloc.is_tracing():
    statistics = tracemalloc.take_snapshot().statistics("lineno")
    print(json.dumps([[row.traceback[0].filename, row.traceback[0].lineno, row.size] for row in statistics
                      if row.traceback[0].filename != "<unknown>"]))
else:
    ctypes.CDLL(None).fragtrace_mark(b"done")
