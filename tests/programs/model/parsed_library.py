"""Parses much of the standard library, keeps one name in forty, and waits in idle_plugin.c."""
import ast
import ctypes
import sys
from pathlib import Path

plugin = ctypes.CDLL(sys.argv[1])
trees = [ast.parse(file.read_bytes()) for file in sorted(Path(ast.__file__).parent.glob("*.py"))]
kept = [node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Name)][::40]
del trees
plugin.stay_idle()
