"""The corpus of the ring parser's fuzzer."""
import pytest

from support import ROOT, need, run


@pytest.mark.long
def test_the_corpus_runs_clean():
    need("clang")
    output = run("make", "-j2", "fuzz-replay-rings", "BUILD=build/rings", cwd=ROOT, timeout=600).stderr
    assert output.count("Executed ") == len(list((ROOT / "tests/fuzz/rings_corpus").iterdir()))
