"""Every command that a report recommends works, whichever way its trace was made."""
import json
import re
import shlex

import pytest

from attaching import attached
from support import TOOL, fragtrace, record, wait_until
from walking import gcore, idle

RECORDED = {"full": [], "sampled": ["--sample", "16"], "windowed": ["--window", "1M"], "scanned": ["--holders"]}
KINDS = [*RECORDED, "unfinished", "attached", "glanced", "walked", "core"]
# Of the commands that a report of survivors must lead to, sooner or later.
EXPECTED = {"full": {"whatif"}, "unfinished": {"trim"}, "attached": {"trim"}, "glanced": {"inspect", "attach", "trim"},
            "walked": {"attach", "trim"}}


def follow(trace, folder, made_with=()):
    """Runs the trace's next steps, and those of the traces that they write. Gives the names of the commands."""
    report = json.loads(fragtrace("report", "--json", trace, cwd=folder).stdout)
    text = fragtrace("report", trace, cwd=folder).stdout
    commands = [step["command"] for step in report["next_steps"]]
    assert [shlex.split(line) for line in re.findall(r": (fragtrace .*)$", text, re.M)] == commands
    names = {command[1] for command in commands}
    # A trim would leave the others nothing to see.
    for _, name, *words in sorted(commands, key=lambda command: command[1] == "trim"):
        output = words[words.index("-o") + 1] if "-o" in words else None
        way = [name, *(word for word in words if word.startswith("--"))]
        assert output is None or way not in made_with, "the steps go round in a circle"
        if name == "attach":
            with attached(words[0], output, *words[1:words.index("-o")], cwd=folder):
                pass
        else:
            fragtrace(name, *words, cwd=folder)
        if output:
            names |= follow(output, folder, [*made_with, way])
    return names


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("heap", ["survivors", pytest.param("table", marks=pytest.mark.long),
                                  pytest.param("leak", marks=pytest.mark.long)])
def test_every_step_works(kind, heap, program, tmp_path):
    command, trace = [program("report/waiting_service.c"), heap], tmp_path / "run.frag"
    if kind in RECORDED:
        record(trace, *command, flags=RECORDED[kind])
        names = follow(trace, tmp_path, [["record", *RECORDED[kind][:1], "--"]])
    else:
        with idle(*([TOOL, "record", "-o", trace, "--"] if kind == "unfinished" else []), *command) as target:
            if kind == "unfinished":
                wait_until(lambda: fragtrace("report", trace, "--at", "idle", status=None).returncode == 0, "the mark")
            elif kind == "attached":
                with attached(target.pid, trace):
                    pass
            elif kind == "core":
                fragtrace("inspect", "--core", gcore(target.pid, tmp_path), "-o", trace)
            else:
                fragtrace("inspect", target.pid, *(["--heap"] if kind == "walked" else []), "-o", trace)
            names = follow(trace, tmp_path)
            target.finish()
    if heap == "survivors":
        assert names >= EXPECTED.get(kind, set())
    elif kind in ("full", "attached", "walked"):
        assert names & {"record", "inspect"}, "nothing leads to what holds the blocks"
