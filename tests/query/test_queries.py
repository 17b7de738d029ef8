"""The queries in analyzer/query/sql, and the reader of stacks."""
import json
import re
import sqlite3

from support import ROOT, fragtrace, sql

SOURCES = "".join(path.read_text() for path in (ROOT / "analyzer").rglob("*.c"))
QUERIES = {f"{file.stem}/{name}": text for file in (ROOT / "analyzer/query/sql").glob("*.sql")
           for name, text in re.findall(r"^-- name: (\w+)\n(.*?)(?=^-- name: |\Z)", file.read_text(), re.M | re.S)}
GROUPS = re.findall(r"^ +LOAD\((\w+)", (ROOT / "analyzer/diagnosis/evidence.c").read_text(), re.M)
INCLUDE = re.compile(r"-- include (\S+)")
PARTS = {name for text in QUERIES.values() for name in INCLUDE.findall(text)}


def expanded(name):
    return INCLUDE.sub(lambda match: expanded(match[1]), QUERIES[name])


def test_every_name_in_the_source_has_a_query_and_the_reverse():
    named = set(re.findall(r'SQL\("([^"]+)"\)', SOURCES)) | {f"evidence/{name}" for name in GROUPS}
    assert named - QUERIES.keys() == set()
    # Some are named by their last part alone, in a table.
    assert [name for name in QUERIES.keys() - named - PARTS
            if f'"{name}"' not in SOURCES and f'"{name.split("/")[1]}"' not in SOURCES] == []


def test_every_query_compiles(traced, tmp_path):
    fragtrace("load", traced("scenarios/registry.c").trace, "-o", tmp_path / "run.db")
    faults = {}
    with sqlite3.connect(tmp_path / "run.db") as db:
        # In the order of their files, since some make temporary views that later ones read.
        for name in sorted(QUERIES.keys() - PARTS, key=lambda name: "CREATE" not in QUERIES[name]):
            text = expanded(name)
            try:
                if "CREATE" in text:
                    db.executescript(text)
                else:
                    db.execute(f"EXPLAIN {text}", dict.fromkeys(re.findall(r":(\w+)", text), 0))
            except sqlite3.Error as error:
                faults[name] = str(error)
    assert faults == {}


def test_the_columns_of_the_evidence_are_the_members_of_its_structures(traced, tmp_path):
    fragtrace("load", traced("scenarios/registry.c").trace, "-o", tmp_path / "run.db")
    headers = "".join((ROOT / "analyzer/diagnosis" / name).read_text() for name in ("evidence.h", "moments.h"))
    headers = re.sub(r"/\*.*?\*/", "", headers, flags=re.S)
    bodies = {name: body for body, name in re.findall(r"struct \{([^{}]*)\} (\w+)", headers)}
    bodies |= dict(re.findall(r"struct (course_\w+) \{([^{}]*)\}", headers))
    with sqlite3.connect(tmp_path / "run.db") as db:
        for name in [*GROUPS, "course_sample", "course_snapshot"]:
            text = expanded(f"evidence/{name}")
            columns = db.execute(text, dict.fromkeys(re.findall(r":(\w+)", text), 1)).description
            assert [column[0] for column in columns] == re.findall(r"(\w+)[,;]", bodies[name]), name


def test_the_stack_reader_agrees_with_the_view(traced):
    trace = traced("symbols/layers.cpp").trace
    sites = json.loads(fragtrace("report", "--json", trace).stdout)["sites"]
    assert len(sites) >= 3
    for site in sites:
        frames = sql(trace, "SELECT function, file, line, inlined, module, role FROM frames"
                            f" WHERE stack_id = {site['stack_id']} ORDER BY depth")
        assert [{key: frame[key] for key in frames[0]} for frame in site["frames"]] == \
            frames[[frame["function"] for frame in frames].index(site["function"]):]
