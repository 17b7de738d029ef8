"""`check` on Python's objects, under cargo, and on a JIT."""
import json

import pytest

from gate_support import baseline_of, check, failed
from support import PYTHON, need, run

KEEPING = """import ctypes, sys
kept = []
def remember(count):
    chain = None
    for n in range(count):
        chain = (chain, n + 1000)
    kept.append(chain)
remember(int(sys.argv[1]))
ctypes.pythonapi.Py_IncRef(ctypes.py_object(kept))
"""

CRATE = """#[inline(never)]
pub fn forget(size: usize) { std::mem::forget(std::hint::black_box(vec![1u8; size])); }
#[test]
fn forgets() { if let Ok(size) = std::env::var("FORGET") { forget(size.parse().unwrap()) } }
"""

JAVA = """public class Counting {
    static java.util.List<Object> kept = new java.util.ArrayList<>();
    public static void main(String[] words) {
        long sum = 0;
        for (int i = 0; i < 200000; i++) sum += String.valueOf(i).length();
        for (String word : words) kept.add(java.nio.ByteBuffer.allocateDirect(Integer.parseInt(word)));
    }
}
"""


def test_a_baseline_remembers_that_it_has_objects(tmp_path):
    (tmp_path / "app.py").write_text(KEEPING)
    flags, command = ("--baseline", tmp_path / "memory.json"), ("--", PYTHON, tmp_path / "app.py")
    check(*flags, "--objects", "--update", *command, "0010")
    check(*flags, *command, "0010")
    assert failed(check(*flags, *command, "1000", status=1)) == {"baseline_leaks": ["remember"]}
    (tmp_path / "memory.json").write_text(json.dumps({**json.loads(flags[1].read_text()), "objects": False}))
    assert "without --objects" in check(*flags, "--objects", *command, "0010", status=3)["cannot_tell"][0]


@pytest.mark.long
def test_cargo_and_its_toolchain_are_left_out(tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/lib.rs").write_text(CRATE)
    (tmp_path / "build.rs").write_text("fn main() { std::mem::forget(std::hint::black_box(vec![1u8; 9999])); }")
    (tmp_path / "Cargo.toml").write_text('[package]\nname = "sample"\nversion = "0.1.0"\nedition = "2021"\n')
    command = "--", need("cargo"), "test", "--offline", "--quiet"
    result = check("--max-lost", "0", "-o", "built.frag", *command, cwd=tmp_path, env={"FORGET": "5000"}, status=1)
    assert result["totals"]["lost_bytes"] == 5000 and failed(result) == {"lost_bytes": ["sample::forget"]}
    assert check("built.frag", "--only", "build-script-build", cwd=tmp_path)["totals"]["lost_bytes"] == 9999


@pytest.mark.long
def test_a_jits_own_memory_does_not_fail_a_baseline(tmp_path):
    (tmp_path / "Counting.java").write_text(JAVA)
    run(need("javac"), tmp_path / "Counting.java")
    command = "java", "-cp", tmp_path, "Counting"
    baseline = baseline_of(tmp_path / "memory.json", *command)
    for _ in range(3):
        check("--baseline", baseline, "--", *command)
    assert "baseline_leaks" in failed(check("--baseline", baseline, "--", *command, "100000", status=1))
