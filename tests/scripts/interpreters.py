"""The interpreters that the tests of script frames run on."""
import os
from pathlib import Path

import pytest

from support import PROGRAMS, PYTHON

SCRIPTS = PROGRAMS / "scripts"


def builds(debian, variable):
    """Debian's interpreter, and for the long tests those whose paths are in the environment variable."""
    others = [pytest.param(path, id=Path(path).parents[1].name, marks=pytest.mark.long)
              for path in os.environ.get(variable, "").split()]
    missing = pytest.mark.skip(reason=f"other builds are not installed; set {variable} to their paths")
    return [pytest.param(debian, id=Path(debian).name),
            *(others or [pytest.param(None, marks=[missing, pytest.mark.long])])]


PYTHONS = builds(PYTHON, "OTHER_PYTHONS")
RUBIES = builds("ruby", "OTHER_RUBIES")
PHPS = [pytest.param(*each.values, id=each.id, marks=[*each.marks, pytest.mark.long])
        for each in builds("php", "OTHER_PHPS")]
INTERPRETERS = [*PYTHONS, *RUBIES, *PHPS, "perl"]


def language_of(interpreter):
    """The extension of its scripts."""
    return {"rub": "rb", "per": "pl", "php": "php", "pyt": "py"}[Path(interpreter).name[:3]]


def script_for(interpreter, name):
    return SCRIPTS / f"{name}.{language_of(interpreter)}"


def line_marked(path, comment):
    (number,) = [n for n, line in enumerate(path.read_text().splitlines(), 1) if line.endswith(f"# {comment}")]
    return number
