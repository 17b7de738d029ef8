"""The check that keeps includes pointing one way."""
import pytest

from support import ROOT, run

CHECK = ROOT / "scripts/check-layers"


def test_the_tree_has_no_cycle():
    assert run(CHECK).stderr == ""


@pytest.mark.parametrize("file, line, said", [
    ("preload/shim/unwind/a.c", '#include "preload/shim/hooks/b.h"', "not below preload/shim/unwind/"),
    ("preload/shim/hooks/a.c", '#include "common/base/error.h"', "not below preload/shim/hooks/"),
    ("common/base/a.c", '#include "../model/b.h"', "not below common/base/"),
    ("analyzer/gate/a.c", '#include "analyzer/report/b.h"', "not below analyzer/gate/"),
    ("common/model/a.c", "#include <sqlite3.h>", "uses sqlite3"),
    ("analyzer/new/a.c", "", "is in no layer"),
])
def test_a_planted_fault_is_found(tmp_path, file, line, said):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text(line + "\n")
    assert said in run(CHECK, tmp_path, status=1).stderr
