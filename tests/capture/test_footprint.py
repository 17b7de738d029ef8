"""The libraries and system calls that tracing adds to a program."""
import re
import shutil

import pytest

from capture import MODES, is_whole, launcher, notes
from support import ROOT, need, record, run, value

SHIM_CALLS = set(re.findall(r"X\((\w+)\)", (ROOT / "preload/wire/system_calls.h").read_text()))
# With default options, and those of their libraries too. `record` is the recorder's parent.
RECORDER_CALLS = set("""accept4 access arch_prctl bind brk chdir clock_gettime clock_nanosleep clone clone3 close
    close_range connect dup dup2 dup3 epoll_create1 epoll_ctl epoll_pwait epoll_wait eventfd2 execve exit exit_group
    faccessat faccessat2 fchmod fcntl flock fstat fstatfs ftruncate futex getcwd getdents64 getegid geteuid getgid
    getpgid getpgrp getpid getppid getrandom getrusage getsockopt gettid getuid ioctl kill listen lseek madvise
    memfd_create mmap mprotect mremap munmap newfstatat openat pidfd_open pidfd_send_signal pipe2 poll ppoll prctl
    pread64 prlimit64 pwrite64 read readlink readlinkat recvfrom recvmsg rename restart_syscall rseq rt_sigaction
    rt_sigprocmask rt_sigreturn rt_sigtimedwait sched_getaffinity sched_yield sendmsg sendto set_robust_list
    set_tid_address setpgid setsid setsockopt signalfd4 socket socketpair statfs statx sysinfo tgkill umask uname unlink
    wait4 waitid write writev""".split())


@pytest.mark.parametrize("flags", [(), ("-m32",)], ids="".join)
def test_the_shim_is_the_only_library_that_is_added(program, flags, tmp_path):
    def libraries(output):
        return {line.rpartition("/")[2] for line in output.stdout.splitlines() if ".so" in line}

    command = program("capture/own_map.c", *flags)
    added = libraries(record(tmp_path / "run.frag", command)) - libraries(run(command))
    assert added == {"libfragtrace32.so" if flags else "libfragtrace.so"}


@pytest.mark.parametrize("name", ["liblzma.so.5", "libgcc_s.so.1"])
def test_a_plugin_gets_the_library_that_it_brings(program, name, tmp_path):
    source, shared = "faults/bundled_lzma.c", ("-shared", "-fPIC")
    library = shutil.copy(program(source, *shared, "-DLIBRARY", f"-Wl,-soname,{name}"), tmp_path / name)
    shutil.copy(program(source, *shared, "-DPLUGIN", str(library), "-Wl,-rpath,$ORIGIN"), tmp_path / "plugin1.so")
    assert record(tmp_path / "run.frag", program(source), cwd=tmp_path).stdout == "ok\n"


def system_calls(log, *command):
    """The names of the calls of all processes, by the last program that each ran."""
    run(need("strace"), "-f", "-qq", "-o", log, *command)
    programs, parents, calls = {}, {}, {}
    for thread, name, rest in re.findall(r"^(\d+) +(?:<\.\.\. )?(\w+)(?:\(| resumed>)(.*)", log.read_text(), re.M):
        calls.setdefault(thread, set()).add(name)
        if name == "execve" and rest.startswith('"'):
            programs[thread] = rest.split('"')[1].rpartition("/")[2]
        elif name in ("clone", "clone3", "fork", "vfork"):
            parents[rest.rpartition("= ")[2]] = thread
    found = {}
    for thread, names in calls.items():
        while thread not in programs:
            thread = parents[thread]
        found.setdefault(programs[thread], set()).update(names)
    return found


def test_the_list_has_every_call_in_the_shims_code():
    code = "".join(path.read_text() for folder in ("shim", "wire") for path in (ROOT / "preload" / folder).rglob("*.c"))
    assert set(re.findall(r"\bSYS\((\w+),", code)) - SHIM_CALLS == set()


@pytest.mark.parametrize("mode", MODES)
def test_tracing_adds_only_the_listed_calls(mode, program, tmp_path):
    command = program("capture/busy_life.c")
    plain = system_calls(tmp_path / "plain", command)[command.name]
    traced = system_calls(tmp_path / "traced", *launcher(mode, tmp_path / "run.frag"), command)
    added = traced.pop(command.name) - plain
    # `record` prepares the process that becomes the command.
    assert "connect" in added and added - SHIM_CALLS - (RECORDER_CALLS if mode == "record" else set()) == set()
    assert "accept4" in traced["fragtrace-recorder"]
    assert set().union(*traced.values()) - RECORDER_CALLS == set()


@pytest.mark.long
def test_systemd_lets_a_service_make_every_listed_call():
    def members(group):
        lines = run(need("systemd-analyze"), "syscall-filter", group).stdout.splitlines()[1:]
        names = {line.strip() for line in lines if "#" not in line}
        return names.union(*[members(name) for name in names if name.startswith("@")])

    assert (SHIM_CALLS | RECORDER_CALLS) - members("@system-service") == set()


def test_a_filter_that_kills_on_mincore(program, tmp_path):
    trace = tmp_path / "run.frag"
    assert run(program("faults/system_service_filter.c"), *launcher("record", trace), "echo", "ok").stdout == "ok\n"
    assert is_whole(trace) and notes(trace) == "" and value(trace, "SELECT count(*) FROM allocations") > 0


@pytest.mark.parametrize("flags", [(), pytest.param(("-m32",), marks=pytest.mark.long)], ids="".join)
def test_a_hook_ends_its_record_when_an_exception_passes(flags, traced):
    trace = traced("capture/throwing_new.cpp", flags=flags).trace
    assert value(trace, "SELECT count(*) FROM failures WHERE function = 'main'") == 2
    assert value(trace, "SELECT function FROM sites WHERE allocated_bytes = 12345") == "main"
