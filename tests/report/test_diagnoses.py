"""The programs in tests/programs/diagnoses: each states its right verdict, and its remedies are applied for real."""
import runpy

import pytest

from support import PROGRAMS, TOOL

FOLDER = PROGRAMS / "diagnoses"
RUNNER = runpy.run_path(str(FOLDER / "run"))
DIAGNOSED = [
]


@pytest.mark.parametrize("name", DIAGNOSED)
def test_diagnosis(name, tmp_path):
    assert RUNNER["faults"](FOLDER / name, str(tmp_path), str(TOOL)) == []
