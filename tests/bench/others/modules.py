"""Defines as many functions as its argument says, and keeps what each allocates."""
import sys

kept = []
for number in range(int(sys.argv[1])):
    scope = {}
    exec(compile(f"def make_{number}(): return [bytes(600) for _ in range(20)]", f"module_{number}.py", "exec"), scope)
    kept.append(scope[f"make_{number}"]())
