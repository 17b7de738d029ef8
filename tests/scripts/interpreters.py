"""The interpreters that the tests of script frames run on."""
import os
from pathlib import Path

import pytest

from support import PROGRAMS, PYTHON

SCRIPTS = PROGRAMS / "scripts"
OTHER_PYTHONS = os.environ.get("OTHER_PYTHONS", "").split()
MISSING = pytest.mark.skip(reason="other Pythons are not installed; set OTHER_PYTHONS to their paths")
PYTHONS = [pytest.param(PYTHON, id="debian"),
           *[pytest.param(path, id=Path(path).parents[1].name, marks=pytest.mark.long) for path in OTHER_PYTHONS],
           *([] if OTHER_PYTHONS else [pytest.param(None, marks=[MISSING, pytest.mark.long])])]
INTERPRETERS = [*PYTHONS, "ruby", "perl"]


def script_for(interpreter, name):
    return SCRIPTS / f"{name}.{ {'ruby': 'rb', 'perl': 'pl'}.get(interpreter, 'py')}"


def line_marked(path, comment):
    (number,) = [n for n, line in enumerate(path.read_text().splitlines(), 1) if line.endswith(f"# {comment}")]
    return number
