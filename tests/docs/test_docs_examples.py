"""The queries and commands in the manual and in --help work.

Commands run as they are written, except that what only the reader has (a program, a trace, a pid, a function's
name) is replaced by programs/docs/stand_in.c or a trace of it.
"""
import re
import shlex
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from capture import launcher, start
from manual import PAGES, blocks, commands, name_of
from support import PYTHON, ROOT, fragtrace, need, record, run, sql, value

EXAMPLE = re.compile(r"^ *(?:\$ |- )?(?:sudo )?(?:build/bin/)?fragtrace ([a-z]+\b.*)", re.M)
SYNOPSIS = re.compile(r"^\w+ (\[|(FILE|TRACE|OLD|PID)\b)")
LIVE = {"top", "mark", "inspect"}


def examples_in(text):
    """The words of each call of fragtrace, up to any redirection or pipe."""
    text = re.sub(r"\\\n|\n +(?=-[-\w])", " ", text)  # lines continued in the shell's way, or YAML's
    for match in EXAMPLE.finditer(text):
        if SYNOPSIS.match(match[1]):
            continue
        reader = shlex.shlex(text[match.start(1):], posix=True, punctuation_chars="<>|&;\n")
        reader.whitespace, reader.whitespace_split, reader.commenters = " ", True, ""
        words = []
        while (word := reader.get_token()) is not None and not re.fullmatch(r"[<>|&;\n]+|#", word):
            words.append(word)
        yield words


def examples_of(source):
    if source == "--help":
        texts = [example["line"] for command in commands().values() for example in command["examples"]]
    else:
        texts = blocks(ROOT / source)
    return [words for text in texts for words in examples_in(text)]


def labels_in(examples):
    whens = {after for words in examples for word, after in zip(words, words[1:]) if word in ("--at", "--from", "--to")}
    return {when.split("#")[0].removeprefix("label:") for when in whens}


@pytest.fixture(scope="module")
def stand_in(program, tmp_path_factory):
    folder, executable = tmp_path_factory.mktemp("stand_in"), program("docs/stand_in.c")
    labels = labels_in([words for source in ["--help", *map(name_of, PAGES)] for words in examples_of(source)])
    record(folder / "run.frag", executable, env={"LABELS": " ".join(sorted(labels | {"idle"}))})
    fragtrace("load", "--full", folder / "run.frag", "-o", folder / "run.db")
    with start(*launcher("record", folder / "live.frag"), executable) as running, start(executable) as untraced:
        assert running.stdout.readline() == untraced.stdout.readline() == "ready\n"
        yield SimpleNamespace(executable=executable, trace=folder / "run.frag", database=folder / "run.db",
                              pid=value(folder / "live.frag", "SELECT pid FROM processes"), untraced_pid=untraced.pid)


def prepare(words, stand_in, folder):
    """Gives the words to run, having put in the folder the files that they read."""
    name, *words = words
    options = {f"--{option['name']}": option for option in commands()[name]["options"]}
    program = ["--", stand_in.executable] if "--" in words and commands()[name]["runs_program"] else []
    words = words[:words.index("--")] if program else words
    if "--per-test" in words:
        (folder / "test_nothing.py").write_text("def test_nothing(): pass")
        program = ["--", "env", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1", PYTHON, "-m", "pytest", "test_nothing.py"]
    mine = {"--isolate": "keep_some", "--process": "1", "--new-process": "1", "--interval": "10ms",
            "--pid": value(stand_in.database, "SELECT pid FROM processes")}
    for index, (before, word) in enumerate(zip([None, *words], words)):
        kind = options.get(before, {}).get("kind")
        if before in mine:
            words[index] = mine[before]
        elif kind in ("file", "folder") and before != "--library":
            words[index] = word = Path(word).name or "root"
            if kind == "folder":
                (folder / word).mkdir(exist_ok=True)
            elif before == "--suppressions":
                (folder / word).touch()
            elif before == "--baseline" and not (folder / word).exists():
                fragtrace("check", stand_in.database, "--baseline", folder / word, "--update")
        elif before != "-o" and word.endswith((".frag", ".db")):
            words[index] = word = Path(word).name
            shutil.copy(stand_in.trace if word.endswith(".frag") else stand_in.database, folder / word)
        elif before == "-o":
            words[index] = Path(word).name
    if "--core" in words:
        run(need("gdb"), "-batch", "-p", stand_in.pid, "-ex", f"gcore {words[words.index('--core') + 1]}", cwd=folder)
    elif name in LIVE:
        words[words[0] == "--tree"] = stand_in.pid
    if name == "trim":
        words[words[0] == "--tree"] = stand_in.untraced_pid
        words = words[:words.index("--every")] if "--every" in words else words  # that would never end
    if name == "attach":
        words[0], words[words.index("--duration") + 1] = stand_in.untraced_pid, "10ms"
    if name == "top" and "--count" not in words:
        words += ["--count", "1"]
    assert "4242" not in words, "the example's pid is somebody else's process"
    return [name, *words, *program]


@pytest.mark.parametrize("source", ["--help", *(name_of(page) for page in PAGES if examples_of(name_of(page)))])
def test_commands(source, stand_in, tmp_path):
    for words in examples_of(source):
        query = "SELECT count(*) FROM snapshots" if words[0] == "sql" else ""
        result = fragtrace(*prepare(words, stand_in, tmp_path), cwd=tmp_path, status=None, input=query)
        assert result.returncode in ((0, 1) if words[0] == "check" else (0,)), f"{words}\n{result.stderr}"


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sql")], ids=name_of)
def test_queries(page, stand_in):
    answered = 0
    for query in blocks(page, "sql"):
        rows = sql(stand_in.trace, query)
        assert bool(run(need("sqlite3"), "-readonly", "-bail", stand_in.database, input=query).stdout) == bool(rows)
        answered += bool(rows)
    if name_of(page) == "docs/cgroups.md" and value(stand_in.trace, "SELECT max(cgroup_bytes) FROM snapshots") is None:
        pytest.skip("the tests run in no memory cgroup")
    assert answered >= len(blocks(page, "sql")) // 2


def test_the_demo_finds_what_the_readme_shows():
    output = run(ROOT / "scripts/demo", env={"MAKEFLAGS": ""}, timeout=600).stdout
    finding = re.compile(r"^Pinned fragmentation: ([\d.]+) MiB.*?blocks from (.*?demo\.pl:\d+\)) pin", re.S | re.M)
    (size, site), (shown_size, shown_site) = (finding.search(text).groups() for text in (output, PAGES[0].read_text()))
    assert site == shown_site and float(size) == pytest.approx(float(shown_size), rel=0.2)
