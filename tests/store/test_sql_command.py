"""`fragtrace sql` and `fragtrace load` as commands: formats, errors, and what they refuse."""
import csv
import io
import itertools
import json
import re
import shutil
import subprocess

import pytest

from support import MIB, ROOT, TOOL, fragtrace, row, sql, value


@pytest.fixture(scope="module")
def trace(traced):
    return traced("report/patterns.c", "steady").trace


@pytest.fixture(scope="module")
def database(trace, tmp_path_factory):
    path = tmp_path_factory.mktemp("database") / "run.db"
    fragtrace("load", trace, "-o", path)
    return path


def test_table(database):
    query = "SELECT 'ab' AS name, 5 AS n UNION ALL SELECT '日本語', 1000 UNION ALL SELECT 'c', NULL"
    assert fragtrace("sql", database, query).stdout == "name       n\nab         5\n日本語  1000\nc       NULL\n"


def test_a_long_table_is_printed_as_it_comes(database):
    endless = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i, -i, 0, 0 FROM n"
    limited = ["prlimit", f"--data={64 * MIB}", TOOL, "sql", database, endless]
    with subprocess.Popen(limited, stdout=subprocess.PIPE, text=True) as command:
        rows = [line.split()[0] for line in itertools.islice(command.stdout, 40000)]
        command.kill()
    assert rows == ["i", *map(str, range(1, 40000))]


def test_json(database):
    assert fragtrace("sql", "--json", database, "SELECT 1 WHERE 0").stdout == "[]\n"
    assert row(database, "SELECT 9223372036854775807 a, 1.5 b, NULL c, x'00ff' d, 'a' || char(0) e, 7 a") == {
        "a": 2**63 - 1, "b": 1.5, "c": None, "d": "00ff", "e": "a\0", "a:1": 7}


def test_csv(database):
    query = """SELECT 'a,"b"' || char(10) AS "x,y", NULL AS n, -1 AS m, '=1+1' AS f"""
    assert list(csv.reader(io.StringIO(fragtrace("sql", "--csv", database, query).stdout))) == [
        ["x,y", "n", "m", "f"], ['a,"b"\n', "", "-1", "'=1+1"]]


def test_several_statements_comments_and_standard_input(database):
    query = "-- two of them\r\nSELECT 1 AS a; SELECT 2 AS b; -- done"
    assert sql(database, query) == [{"a": 1}, {"b": 2}]
    assert fragtrace("sql", database, "-", input="\ufeff" + query).stdout == "a\n1\n\nb\n2\n"
    assert fragtrace("sql", database, "SELECT 1; SELEC 2", status=2).stdout == ""


@pytest.mark.parametrize("query, expected", [
    ("SELEC 1", "syntax error"),
    ("SELECT * FROM leak", "did you mean 'leaks'"),
    ("SELECT byts FROM leaks", "did you mean 'bytes'"),
    ("SELECT zzz FROM leaks", "leaks has: process_id"),
    ("SELECT ?", "parameters"),
    ("SELECT abs(-9223372036854775807 - 1)", "integer overflow"),
    (" ; ", "empty"),
])
def test_bad_sql(database, query, expected):
    assert expected in fragtrace("sql", database, query, status=2).stderr


@pytest.mark.parametrize("query", [
    "DELETE FROM leaks", "DELETE FROM _sites", "UPDATE _sites SET stack_id = 0", "DROP VIEW leaks", "DROP TABLE leaks",
    "WITH x AS (SELECT 1) INSERT INTO leaks (bytes) SELECT * FROM x", "CREATE TEMP TABLE t (a)",
    "ATTACH 'other.db' AS other", "VACUUM", "VACUUM INTO 'other.db'", "PRAGMA user_version = 7",
    "PRAGMA journal_mode = WAL", "PRAGMA query_only = 0", "PRAGMA writable_schema = 1", "ANALYZE",
    "SELECT load_extension('other')", "SELECT 1; DELETE FROM _sites",
])
def test_nothing_can_be_written(database, tmp_path, query):
    before = database.read_bytes()
    result = fragtrace("sql", database, query, status=2, cwd=tmp_path)
    assert "read-only" in result.stderr and result.stdout == ""
    assert database.read_bytes() == before and list(tmp_path.iterdir()) == []


def test_the_schema_can_be_read(database):
    assert "sole_bytes" in [column["name"] for column in sql(database, "PRAGMA table_info(pinned)")]
    assert value(database, "SELECT count(*) FROM pragma_table_info('ledger')") == 4


def test_allocations_is_never_silently_empty(trace, database, tmp_path):
    query = "SELECT count(*) FROM allocations WHERE size_bytes = 500"
    assert value(trace, query) == 12000
    assert "--full" in fragtrace("sql", database, query, status=2).stderr
    assert "--full" in fragtrace("sql", database, "SELECT count(*) FROM allocations", status=2).stderr
    assert value(database, "SELECT sum(allocations) FROM sites") >= 12000
    fragtrace("load", trace, "--full", "-o", tmp_path / "full.db")
    assert value(tmp_path / "full.db", query) == 12000


def test_load_names_its_output(trace, tmp_path):
    assert "run.db" in fragtrace("load", trace, cwd=tmp_path).stderr
    fragtrace("load", trace, "-o", "%p.db", cwd=tmp_path)
    pid = value(trace, "SELECT root_pid FROM recording")
    assert {path.name for path in tmp_path.iterdir()} == {"run.db", f"{pid}.db"}


def test_load_replaces_only_its_own_kind(trace, tmp_path):
    copy, notes, empty = shutil.copy(trace, tmp_path / "copy.frag"), tmp_path / "notes", tmp_path / "empty"
    notes.write_text("keep me")
    empty.touch()
    for source, target in [(copy, copy), (trace, copy), (trace, notes), (trace, tmp_path)]:
        assert str(target) in fragtrace("load", source, "-o", target, status=2).stderr
    assert copy.read_bytes() == trace.read_bytes() and notes.read_text() == "keep me"
    fragtrace("load", trace, "-o", empty)
    fragtrace("load", trace, "-o", empty)
    fragtrace("load", notes, "-o", empty, status=2)
    assert value(empty, "SELECT intact FROM recording") == 1
    assert len(list(tmp_path.iterdir())) == 3


def test_swapped_operands(trace):
    assert "the file comes before the query" in fragtrace("sql", "SELECT 1", trace, status=2).stderr


def test_a_database_and_its_trace_give_one_report(trace, database):
    first, second = (json.loads(fragtrace("report", "--json", file).stdout) for file in (trace, database))
    assert {**first, "file": ""} == {**second, "file": ""}
    assert "no effect" in fragtrace("report", database, "--wrapper", "load_record").stderr


def cookbook():
    text = (ROOT / "docs/cookbook.md").read_text()
    return dict(re.findall(r"^## ([^\n]+)\n(?:(?!^## ).)*?```sql\n(.*?)```", text, re.M | re.S))


def test_cookbook(traced):
    """Every recipe has an answer on a trace of the problem that it is for, and the first row is right."""
    survivors, no_room, registry, reserve = (traced(f"scenarios/{name}.c").trace for name in (
        "survivors", "no_room", "registry", "reserve_commit"))
    expected = {
        "Where are the resident bytes?": (survivors, "category", "pinned"),
        "Who pins free memory?": (survivors, "function", "login_token"),
        "Who holds live memory?": (survivors, "function", "cache_entry"),
        "What is the stack behind a site?": (survivors, "function", "login_token"),
        "How large are the live blocks?": (survivors, "size_bytes", 1000),
        "Which heaps are mostly empty?": (survivors, "live_blocks", 12500),
        "How large are the holes?": (no_room, "scope", "address_space"),
        "What failed, and why?": (no_room, "cause", "fragmentation"),
        "What splits the address space?": (no_room, "function", "load_plugin"),
        "What keeps growing?": (registry, "function", "register_properties"),
        "What was never freed?": (registry, "function", "warm_cache"),
        "What changed between two moments?": (registry, "function", "warm_cache"),
        "Who reserves, commits and reuses?": (reserve, "function", "reserve_segment"),
        "Who allocates most often?": (survivors, "function", "request_buffer"),
        "What does the whole service cost?": (survivors, "processes", 1),
        "Do the figures match the kernel's?": (survivors, "label", "busy"),
    }
    assert expected.keys() == cookbook().keys()
    for title, query in cookbook().items():
        file, column, answer = expected[title]
        assert sql(file, query)[0][column] == answer, title
