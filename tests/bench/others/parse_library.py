"""Parses and compiles the top level of Python's library, twice."""
import ast
from pathlib import Path

for file in 2 * sorted(Path(ast.__file__).parent.glob("*.py")):
    compile(ast.parse(file.read_bytes()), file.name, "exec")
