"""Loading, opening and caching databases."""
import contextlib
import gzip
import lzma
import os
import re
import resource
import shutil
import signal
import sqlite3

import pytest

import trace_writer as tw
from support import PYTHON, ROOT, fragtrace, need, row, run, value

VIEWS = sorted(ROOT.glob("schema/views/*.sql"))
LEAKED = "SELECT sum(bytes) FROM leaks"


def leaking(path, size=100):
    trace = tw.Trace()
    stack = trace.site("leaker")
    trace.process()
    trace.heap(tw.MALLOC, tw.HEAP, stack, size, 0)
    trace.end_process()
    return trace.save(path)


@pytest.fixture
def trace(tmp_path):
    return leaking(tmp_path / "run.frag")


@pytest.fixture
def database(trace):
    fragtrace("load", trace, "-o", trace.with_suffix(".db"))
    return trace.with_suffix(".db")


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache/fragtrace"


def test_the_stock_shell_reads_every_view(traced, tmp_path):
    fragtrace("load", traced("model/refused.c", "address_limit").trace, "-o", tmp_path / "run.db", "--full")
    empty = {view.stem for view in VIEWS
             if not run(need("sqlite3"), "-readonly", tmp_path / "run.db", f"SELECT * FROM {view.stem}").stdout}
    assert not empty & {"processes", "snapshots", "ledger", "regions", "blocks", "allocations", "sites", "frames",
                        "failures", "segments", "threads"}


def test_every_column_is_documented_in_its_view_and_in_the_manual(database):
    manual = (ROOT / "docs/views.md").read_text()
    for view in VIEWS:
        columns = [column[1] for column in sqlite3.connect(database).execute(f"PRAGMA table_info({view.stem})")]
        assert re.findall(r"^  (\w+),? +-- \S", view.read_text(), re.M)[:len(columns)] == columns
        section = re.search(rf"^### `{view.stem}`\n(.*?)(?=^#|\Z)", manual, re.M | re.S)
        assert section, view.stem
        listed = re.findall(r"\w+", " ".join(re.findall(r"^\| (`.*?`) \|", section[1], re.M)))
        assert sorted(listed) == sorted(columns), view.stem


def test_allocations_are_never_silently_empty(trace, database):
    count = "WITH a AS (SELECT 1 FROM Allocations) SELECT count(*) FROM a"
    assert value(trace, count) == 1
    assert "--full" in fragtrace("sql", database, count, status=2).stderr
    fragtrace("load", trace, "-o", database, "--full")
    assert value(database, count) == value(database, "SELECT has_allocations FROM recording") == 1


@pytest.mark.parametrize("content, complaint", [
    (b"", "is empty"), (b"some text\n" * 20, "not a fragtrace trace"), (tw.file_header(version=99), "upgrade"),
    (tw.file_header()[:40], "header"), (b"SQLite format 3\0" + bytes(500), "not a fragtrace trace")])
def test_a_file_that_cannot_be_read_is_named_with_the_cause(tmp_path, content, complaint):
    (tmp_path / "input").write_bytes(content)
    for command in (["report"], ["load", "-o", tmp_path / "out.db"]):
        message = fragtrace(*command, tmp_path / "input", status=2).stderr
        assert complaint in message and str(tmp_path / "input") in message
    assert os.listdir(tmp_path) == ["input"]


def test_a_folder_a_pipe_and_a_missing_file_are_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name, complaint in [(".", "is a folder"), ("pipe", "not a regular file"), ("gone", "No such file")]:
        assert complaint in fragtrace("report", tmp_path / name, status=2).stderr


def test_a_newer_or_damaged_database_is_refused(database):
    whole = database.read_bytes()
    sqlite3.connect(database).execute("PRAGMA user_version = 99")
    assert "upgrade" in fragtrace("report", database, status=2).stderr
    database.write_bytes(whole[:len(whole) // 2])
    assert "load the trace again" in fragtrace("report", database, status=2).stderr


def test_a_version_1_database_answers_every_current_view_unchanged(database, tmp_path):
    old = tmp_path / "old/run.db"
    old.parent.mkdir()
    shutil.copy(ROOT / "tests/samples/database-v1.db", old)
    old.chmod(0o444)
    before = old.read_bytes()
    for view in VIEWS:
        columns = f"SELECT group_concat(name) FROM pragma_table_info('{view.stem}')"
        assert value(old, columns) == value(database, columns)
    assert row(old, """SELECT format_version, coverage, sample_rate, pointer_bytes, min(pages_known) AS known
                       FROM recording, processes, snapshots""") == {
        "format_version": 1, "coverage": "full", "sample_rate": 1, "pointer_bytes": 8, "known": 1}
    for write in ["DELETE FROM _processes", "DELETE FROM main._sites", "DROP VIEW temp.ledger",
                  "CREATE TEMP TABLE t (x)"]:
        assert "read-only" in fragtrace("sql", old, write, status=2).stderr
    assert old.read_bytes() == before and os.listdir(old.parent) == ["run.db"]


def test_missing_tables_columns_and_views_need_no_migration(database):
    sqlite3.connect(database).executescript("""DROP VIEW notes; DROP TABLE _notes; DROP VIEW sites; DROP VIEW leaks;
                                               ALTER TABLE _sites DROP COLUMN temporary;
                                               UPDATE _recording SET schema_checksum = 1""")
    assert value(database, "SELECT count(text) FROM notes") == 0
    assert row(database, "SELECT function, temporary FROM sites") == {"function": "leaker", "temporary": None}
    assert value(database, LEAKED) == 100


def test_load_replaces_only_an_empty_file_or_a_database(trace, database, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    sqlite3.connect(tmp_path / "theirs.db").execute("CREATE TABLE t (x)")
    os.link(trace, tmp_path / "link")
    for kept in [trace, tmp_path / "link", tmp_path / "notes.txt", tmp_path / "theirs.db"]:
        before = kept.read_bytes()
        assert "will not overwrite" in fragtrace("load", trace, "-o", kept, status=2).stderr
        assert kept.read_bytes() == before
    (tmp_path / "empty").touch()
    for replaced in [database, tmp_path / "empty"]:
        fragtrace("load", leaking(trace, 7), "-o", replaced)
        assert value(replaced, LEAKED) == 7
    assert "already" in fragtrace("load", database, "-o", tmp_path / "again.db", status=2).stderr


@pytest.mark.parametrize("addition", ["TABLE mine (x)", "VIEW mine AS SELECT 1"])
def test_load_keeps_a_users_own_tables(trace, database, addition):
    run(need("sqlite3"), database, f"CREATE {addition}")
    before = database.read_bytes()
    assert "mine" in fragtrace("load", trace, "-o", database, status=2).stderr
    assert database.read_bytes() == before


def test_load_replaces_a_database_of_the_release(trace, tmp_path):
    old = shutil.copy(ROOT / "tests/samples/database-v1.db", tmp_path / "old.db")
    fragtrace("load", trace, "-o", old)
    assert value(old, LEAKED) == 100


def die_after(database, statement):
    script = "import os, sqlite3, sys; db = sqlite3.connect(sys.argv[1]); db.executescript(sys.argv[2]); os._exit(0)"
    run(PYTHON, "-c", script, database, f"PRAGMA journal_mode = WAL; {statement}")
    assert os.path.getsize(f"{database}-wal") > 0


@pytest.mark.parametrize("deleted", [False, True])
def test_a_leftover_log_does_not_reach_the_new_database(trace, database, deleted):
    die_after(database, "UPDATE _sites SET leaked_bytes = 55")
    if deleted:
        database.unlink()
    fragtrace("load", leaking(trace, 7), "-o", database)
    assert run(need("sqlite3"), database, f"PRAGMA integrity_check; {LEAKED}").stdout == "ok\n7\n"


def test_a_table_that_is_only_in_the_log_is_kept(trace, database):
    die_after(database, "CREATE TABLE mine AS SELECT 5")
    fragtrace("load", trace, "-o", database, status=2)
    assert value(database, "SELECT * FROM mine") == 5


def test_load_refuses_a_database_that_is_open_with_a_log(trace, database):
    with contextlib.closing(sqlite3.connect(database)) as other:
        other.executescript("PRAGMA journal_mode = WAL; UPDATE _sites SET leaked_bytes = 55")
        assert "another program" in fragtrace("load", trace, "-o", database, status=2).stderr


@pytest.mark.parametrize("tool, packed", [("gzip", gzip.compress), ("zstd", tw.zstd_frame), ("xz", lzma.compress)])
def test_a_compressed_trace_gets_a_hint(trace, tool, packed):
    trace.write_bytes(packed(trace.read_bytes()))
    assert f"{tool} -d" in fragtrace("report", trace, status=2).stderr


def test_a_relative_cache_folder_is_ignored(trace, tmp_path):
    fragtrace("report", trace, env={"XDG_CACHE_HOME": "here", "HOME": str(tmp_path / "home")}, cwd=tmp_path)
    assert not (tmp_path / "here").exists() and len(os.listdir(tmp_path / "home/.cache/fragtrace")) == 1


def test_a_load_that_runs_out_of_space_changes_nothing(trace, database, tmp_path):
    def small_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    message = fragtrace("load", leaking(trace, 7), "-o", database, status=2, preexec_fn=small_disk).stderr
    assert "free space" in message and value(database, LEAKED) == 100
    assert sorted(os.listdir(tmp_path)) == ["run.db", "run.frag"]


def test_the_cache_is_private_and_keyed_by_content(trace, cache, tmp_path):
    assert value(trace, LEAKED) == 100
    (entry,) = cache.iterdir()
    inode = entry.stat().st_ino
    assert (cache.stat().st_mode & 0o777, entry.stat().st_mode & 0o777) == (0o700, 0o600)
    assert value(shutil.copy(trace, tmp_path / "copy"), LEAKED) == 100
    assert [path.stat().st_ino for path in cache.iterdir()] == [inode]

    times = trace.stat()
    os.utime(leaking(trace, 101), ns=(times.st_atime_ns, times.st_mtime_ns))
    assert value(trace, LEAKED) == 101


def test_the_cache_notices_options_and_symbol_files(program, cache, tmp_path):
    executable = shutil.copy(program("scenarios/reserve_commit.c"), tmp_path / "program")
    fragtrace("record", "-o", tmp_path / "run.frag", "--", executable)
    site = "SELECT function, line > 0 FROM stacks JOIN segments USING (stack_id, function) WHERE size_bytes = 1 << 28"

    def answer(*flags):
        return fragtrace("sql", "--csv", *flags, tmp_path / "run.frag", site).stdout.splitlines()[1]

    assert answer() == "reserve_segment,1"
    assert answer("--wrapper", "reserve_*") == "main,1"
    os.rename(executable, tmp_path / "away")
    assert answer() == "reserve_segment,"
    os.rename(tmp_path / "away", executable)
    assert answer() == "reserve_segment,1"


def test_the_cache_is_bounded_and_survives_damage(trace, cache, monkeypatch):
    value(trace, LEAKED)
    (entry,) = cache.iterdir()
    monkeypatch.setenv("FRAGTRACE_CACHE_SIZE", str(entry.stat().st_size * 2))
    entry.write_bytes(b"junk")
    assert value(trace, LEAKED) == 100
    for size in range(1, 5):
        assert value(leaking(trace, size), LEAKED) == size
    assert len(list(cache.iterdir())) == 2


def test_a_trace_is_read_without_a_cache_folder(trace, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(trace / "impossible"))
    assert value(trace, LEAKED) == 100
    fragtrace("sql", trace, "DELETE FROM _sites", status=2)
