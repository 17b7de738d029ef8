"""Whatever an interpreter's state holds, reading it does no harm."""
import os

import pytest

from interpreters import INTERPRETERS, RUBIES, language_of
from support import PROGRAMS, PYTHON, need, record, run, sql, value

FAULTS = PROGRAMS / "faults"
GARBAGE_SEEDS = int(os.environ.get("GARBAGE_SEEDS", 1))
NESTED_CHDIR = {
    "py": ("-c", "import os\ndef nest(n): list(map(nest, [n - 1])) if n else os.chdir('PATH')\nnest(3)"),
    "rb": ("-e", "def nest(n) = n > 0 ? [n - 1].each { |m| nest(m) } : Dir.chdir('PATH'); nest(3)"),
    "php": ("-r", "function nest($n) { $n ? array_map('nest', [$n - 1]) : chdir('PATH'); } nest(3);"),
    "pl": ("-e", "sub nest { my $n = shift; $n ? nest($n - 1) : chdir 'PATH' } nest(3)"),
}


@pytest.mark.parametrize("seed", range(GARBAGE_SEEDS))
@pytest.mark.parametrize("interpreter", INTERPRETERS)
def test_garbage_in_the_interpreters_structures(program, interpreter, seed, tmp_path):
    flag, script = NESTED_CHDIR[language_of(interpreter)]
    trace = tmp_path / "run.frag"
    output = record(trace, need(interpreter), flag, script.replace("PATH", f"/garbage/{seed}/20000"),
                    env={"LD_PRELOAD": str(program("scripts/garbage.c", "-shared", "-fPIC"))}).stdout
    assert int(output.split()[0]) > 100
    # The garbage did reach what is walked: some rounds have the script's frames, and some have none.
    assert sql(trace, """SELECT DISTINCT script_file IS NOT NULL AS walked FROM stacks
        WHERE stack_id IN (SELECT stack_id FROM frames WHERE function = 'play_round') ORDER BY 1""") == [
        {"walked": 0}, {"walked": 1}]


@pytest.mark.parametrize("ruby", RUBIES)
def test_a_native_thread_between_two_ruby_threads(ruby, tmp_path):
    assert record(tmp_path / "run.frag", need(ruby), FAULTS / "ruby_cached_thread.rb").stdout == "ok\n"


def test_a_thread_whose_python_state_was_deleted(program, tmp_path):
    flags = run(f"{PYTHON}-config", "--includes", "--ldflags", "--embed").stdout.split()
    trace = tmp_path / "run.frag"
    assert record(trace, program("faults/python_state_deleted.c", *flags)).stdout == "ok\n"
    assert value(trace, "SELECT count(script_file) FROM stacks WHERE function = 'work'") == 0


def test_a_perl_subroutine_that_is_freed_while_it_runs(tmp_path):
    script, trace = FAULTS / "running_sub_freed.pl", tmp_path / "run.frag"
    assert record(trace, "perl", script, env={"MALLOC_PERTURB_": "85"}).stdout == "ok\n"
    files = {row["file"] for row in sql(trace, "SELECT DISTINCT file FROM script_frames")}
    assert {file for file in files if not file.startswith("(eval ")} == {str(script)}


def test_a_walk_of_a_deep_recursion_ends_at_the_innermost_frames(tmp_path):
    trace = tmp_path / "run.frag"
    assert record(trace, "perl", FAULTS / "deep_recursion.pl", "20000").stdout == "ok\n"
    assert value(trace, "SELECT max(depth) FROM script_frames WHERE function = 'main::total'") == 255
