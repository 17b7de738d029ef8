"""Suppression files, in LeakSanitizer's format and in Valgrind's."""
import re

import pytest

from gate_support import HABITS, REGISTRY, check
from support import fragtrace, need, run

ALL, CACHE = 1380000, 1200000
MIXED = """# accepted
leak:accepted_leak
race:another_tool
{
   the cache
   Memcheck:Leak
   match-leak-kinds: reachable
   fun:malloc
   ...
   fun:warm_*
}
{
   not a leak
   Memcheck:Param
   write(buf)
   fun:main
}
leak:long_gone
"""


def suppressed(trace, folder, content):
    file = folder / "known.supp"
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return check(trace, "--suppressions", file)


def valgrind_entry(*lines):
    return "\n".join(["{", "name", "Memcheck:Leak", *lines, "}"])


@pytest.mark.parametrize("content, left", [
    ("leak:m_cach", ALL - CACHE), ("leak:^warm_cache$", ALL - CACHE), ("leak:^cache", ALL), ("leak:warm$", ALL),
    ("leak:w*_cache", ALL - CACHE), ("leak:scenarios/registry.c", 0), ("leak:/registry$", 0),
    (valgrind_entry("fun:malloc", "fun:xmalloc", "fun:warm_cache", "fun:main"), ALL - CACHE),
    (valgrind_entry("fun:*alloc", "obj:*/registry", "src:registry.c:38"), ALL - CACHE),
    (valgrind_entry("...", "fun:warm_cach?"), ALL - CACHE),
    (valgrind_entry("fun:malloc", "fun:warm_cache"), ALL),
    (valgrind_entry("fun:malloc", "fun:xmalloc", "fun:warm"), ALL)])
def test_patterns(traced, tmp_path, content, left):
    assert suppressed(traced(REGISTRY, flags=("-O0",)).trace, tmp_path, content)["totals"]["leaked_bytes"] == left


def test_cxx_signatures_mappings_and_growth(traced, tmp_path):
    result = suppressed(traced("symbols/layers.cpp").trace, tmp_path, "leak:Index::reserve_rows(unsigned long)")
    assert result["suppressions"][0]["bytes"] == 1001
    (tmp_path / "known.supp").write_text("leak:keep_mapping\nleak:add_session\n")
    check(traced(HABITS, "map", "grow").trace, "--suppressions", tmp_path / "known.supp", "--no-growth",
          "--max-unreleased", "0")


@pytest.mark.long
@pytest.mark.parametrize("source, arguments", [("symbols/layers.cpp", ()), (HABITS, ("print", "thread"))])
def test_what_valgrind_generates_suppresses_the_same_leaks(program, traced, tmp_path, source, arguments):
    log = run(need("valgrind"), "--leak-check=full", "--show-leak-kinds=all", "--gen-suppressions=all",
              "--run-libc-freeres=no", "--run-cxx-freeres=no", program(source), *arguments).stderr
    entries = "\n".join(re.findall(r"^\{$.*?^\}$", log, flags=re.S | re.M))
    result = suppressed(traced(source, *arguments).trace, tmp_path, entries)
    assert result["totals"]["leaked_bytes"] == 0
    assert result["suppressions"] and all(entry["used"] for entry in result["suppressions"])


@pytest.mark.parametrize("content", [
    MIXED, MIXED.replace("\n", "\r\n"), MIXED.encode("utf-8-sig"), MIXED.replace("\n", "\r"), MIXED.rstrip(),
    MIXED.replace("\n", " \t\n\n").replace("   ", "\t")], ids=range(6))
def test_how_a_file_was_saved_makes_no_difference(traced, tmp_path, content):
    result = suppressed(traced(REGISTRY).trace, tmp_path, content)
    assert result["totals"]["leaked_bytes"] == 80000
    assert [(entry["name"], entry["used"], entry["bytes"]) for entry in result["suppressions"]] == [
        ("leak:accepted_leak", True, 100000), ("the cache", True, CACHE), ("leak:long_gone", False, 0)]


@pytest.mark.parametrize("encoding, line", [("utf-16", 1), ("utf-16-le", 1), ("latin-1", 2)])
def test_another_encoding_gets_the_remedy(traced, tmp_path, encoding, line):
    file = tmp_path / "other.supp"
    file.write_text("leak:accepted_leak\n# caf\xe9 au lait\nleak:warm_cache\n", encoding)
    message = fragtrace("check", traced(REGISTRY).trace, "--suppressions", file, status=2).stderr
    assert f"{file}:{line}: this is not a text file in UTF-8; save the suppression file as UTF-8" in message


def test_unused_entries_are_listed(traced, tmp_path):
    (tmp_path / "known.supp").write_text(MIXED)
    text = fragtrace("check", traced(REGISTRY).trace, "--suppressions", "known.supp", cwd=tmp_path).stdout
    assert re.findall("Unused.*", text) == ["Unused suppression: leak:long_gone (known.supp:18)"]


@pytest.mark.parametrize("content, line, cause", [
    ("# fine\nleek:main\n", 2, "is no suppression"), ("\n\nleak:\n", 3, "has no pattern"),
    ("leak:a\n{\nname\nMemcheck:Leak\nfun:malloc\n", 2, "never closed"),
    ("{\nMemcheck:Leak\nfun:malloc\n}\n", 1, "needs a name"),
    (valgrind_entry("fun:malloc", "func:main"), 5, "is no frame"), (valgrind_entry(), 4, "has no frames"),
    ("\x7fELF\0\0", 1, "not a text file")])
def test_a_malformed_file_gets_file_line_and_cause(traced, tmp_path, content, line, cause):
    file = tmp_path / "bad.supp"
    file.write_text(content)
    message = fragtrace("check", traced(REGISTRY).trace, "--suppressions", file, status=2).stderr
    assert f"{file}:{line}: " in message and cause in message
