"""The cases that the guarantees say cannot be traced, or only with a wait."""
import pytest

from capture import is_whole, leaks, need_root, notes
from support import PYTHON, need, record, run, value


def test_blocks_in_another_link_namespace_are_unseen(program, trace):
    plugin = program("recorder/plugins.c", "-DPLUGIN", "-shared", "-fPIC")
    record(trace, PYTHON, "-c", f"""if True:
        from ctypes import *
        libc = CDLL(None)
        libc.dlmopen.restype = c_void_p
        CDLL("", handle=libc.dlmopen(c_long(-1), b"{plugin}", 2)).leak_in_plugin(111)
        CDLL("{plugin}").leak_in_plugin(222)""")
    assert leaks(trace) == {"leak_in_plugin": (222, 1)}


def test_a_descendant_in_another_network_namespace_is_named(trace):
    need_root("make a network namespace")
    if run("unshare", "--net", "true", status=None).returncode != 0:
        pytest.skip("network namespaces are refused here")
    assert record(trace, "sh", "-c", "unshare --net /bin/echo ran; true").stdout == "ran\n"
    assert "/bin/echo untraced" in notes(trace)


def test_a_child_that_joins_after_its_parent_has_gone_is_awaited(trace):
    record(trace, need("strace"), "-DDf", "-o", "/dev/null", "-e", "inject=connect:delay_enter=300ms",
           "perl", "-e", "exit(fork ? 0 : 9)")
    assert value(trace, "SELECT count(*) FROM processes WHERE exit_status = 9") == 1 and is_whole(trace)
