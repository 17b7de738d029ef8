"""The guests of `scripts/test --guest NAME`. A new one is a row of GUESTS."""
from typing import NamedTuple


class Architecture(NamedTuple):
    debian: str  # its name in Debian
    qemu: str  # the emulator, with its choice of machine and CPU
    console: str  # where the kernel writes its messages
    compilers: dict[str, str]  # what the host runs when a test in the guest calls each of these
    packages: list[str]  # that only this architecture has


class Guest(NamedTuple):
    architecture: Architecture
    suite: str  # of the programs and libraries, which must be able to run this build
    kernel_suite: str
    kernel_package: str
    boot_options: str = ""


AMD64 = Architecture("amd64", "qemu-system-x86_64 -cpu max", "ttyS0",
                     {name: name for name in ("cc", "gcc", "g++", "clang", "clang++")}, ["libc6-i386"])

GUESTS = {
    "systemd": Guest(AMD64, "bookworm", "bookworm", "linux-image-cloud-amd64", "transparent_hugepage=always"),
    "old-kernel": Guest(AMD64, "bookworm", "bullseye", "linux-image-cloud-amd64",
                        "transparent_hugepage=madvise systemd.unified_cgroup_hierarchy=0"),
}

# What every root holds: a small system, fragtrace's libraries, and what the tests run.
PACKAGES = """
    base-files base-passwd bash busybox-static coreutils dash dbus findutils grep libc-bin mount procps sed systemd
    util-linux
    libdw1 libelf1 libglib2.0-0 libjansson4 libsqlite3-0 libunwind8 libxxhash0 libzstd1 libzydis4.0
    libasan8 libjemalloc2 libmimalloc2.0 libstdc++6 libtcmalloc-minimal4 perl-base python3 python3-pytest
""".split()
