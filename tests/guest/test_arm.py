"""What only an arm64 kernel can show."""
import os
import struct
from pathlib import Path

import pytest

from attaching import running
from support import PAGE, fragtrace

pytestmark = pytest.mark.only_in("aarch64", "aarch64-16k", "aarch64-brief")

# No compiler here makes 32-bit Arm code. It says that it is ready, and exits with what a read of its input gives.
NARROW_CODE = struct.pack(
    "<11I", 0xe3a00001, 0xe28f1020, 0xe3a02006, 0xe3a07004, 0xef000000,  # write(1, text, 6)
    0xe3a00000, 0xe1a0100d, 0xe3a07003, 0xef000000,                      # read(0, sp, 6)
    0xe3a07001, 0xef000000) + b"ready\n"                                 # exit(result)


@pytest.fixture
def narrow_program(tmp_path):
    base, head_bytes = 0x10000, 84
    size = head_bytes + len(NARROW_CODE)
    path = tmp_path / "narrow"
    path.write_bytes(b"\x7fELF\1\1\1".ljust(16, b"\0")
                     + struct.pack("<HH5I6H", 2, 40, 1, base + head_bytes, 52, 0, 0x5000000, 52, 32, 1, 0, 0, 0)
                     + struct.pack("<8I", 1, 0, base, base, size, size, 5, base) + NARROW_CODE)
    path.chmod(0o755)
    return path


def test_the_system_is_as_the_manual_says():
    assert {"paca", "bti"} <= set(Path("/proc/cpuinfo").read_text().split())
    assert PAGE == (16384 if os.environ["GUEST"] == "aarch64-16k" else 4096)


@pytest.mark.only_in("aarch64", "aarch64-brief")
def test_a_32_bit_program_is_refused_and_unharmed(narrow_program, trace):
    assert "32-bit" in fragtrace("record", "-o", trace, "--", narrow_program, status=125).stderr
    with running(narrow_program) as service:
        for words in (["attach", "-o", trace], ["trim"], ["inspect", "--heap", "-o", trace]):
            assert "32-bit" in fragtrace(*words, service.pid, status=None).stderr
        fragtrace("inspect", service.pid)
