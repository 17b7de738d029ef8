"""The guests of `scripts/test --guest NAME`. A new one is a row of GUESTS."""
from typing import NamedTuple


class Architecture(NamedTuple):
    debian: str  # its name in Debian
    triplet: str  # its name to compilers
    qemu: str  # the emulator, with its choice of machine and CPU
    console: str  # where the kernel writes its messages
    packages: list[str]  # that only this architecture's root has


class Guest(NamedTuple):
    architecture: Architecture
    suite: str  # of the programs and libraries
    kernel_suite: str
    kernel_package: str
    boot_options: str = ""


AMD64 = Architecture("amd64", "x86_64-linux-gnu", "qemu-system-x86_64 -cpu max", "ttyS0",
                     ["libc6-i386", "libmimalloc2.0", "libunwind8", "libzydis4.0"])

# QEMU's own way to sign pointers is ten times as fast as the architecture's.
ARM64 = Architecture("arm64", "aarch64-linux-gnu", "qemu-system-aarch64 -M virt -cpu max,pauth-impdef=on", "ttyAMA0",
                     ["heaptrack", "libgoogle-perftools-dev", "libjemalloc-dev", "libmimalloc3", "perl", "redis-server",
                      "ruby", "sqlite3", "strace", "zstd"])

# With code at the same addresses in every process, QEMU need not translate it again.
BARE = "norandmaps transparent_hugepage=madvise without_systemd=1"

# Only from Debian 13 do the libraries sign their return addresses and mark their branch targets.
GUESTS = {
    "systemd": Guest(AMD64, "bookworm", "bookworm", "linux-image-cloud-amd64", "transparent_hugepage=always"),
    "old-kernel": Guest(AMD64, "bookworm", "bullseye", "linux-image-cloud-amd64",
                        "transparent_hugepage=madvise systemd.unified_cgroup_hierarchy=0"),
    "aarch64": Guest(ARM64, "trixie", "trixie", "linux-image-cloud-arm64", BARE),
    "aarch64-brief": Guest(ARM64, "trixie", "trixie", "linux-image-cloud-arm64", BARE),
    "aarch64-16k": Guest(ARM64, "trixie", "trixie", "linux-image-arm64-16k", BARE),
}

# What every root holds: a small system, fragtrace's libraries, and what the tests run.
PACKAGES = """
    base-files base-passwd bash busybox-static coreutils dash dbus findutils grep libc-bin mount procps sed systemd
    util-linux
    libdw1 libelf1 libglib2.0-0 libjansson4 libsqlite3-0 libxxhash0 libzstd1
    libasan8 libjemalloc2 libstdc++6 libtcmalloc-minimal4 perl-base python3 python3-pytest
""".split()

# What fragtrace and the tests' programs are built against, for a guest that has another CPU.
HEADER_PACKAGES = """
    libc6-dev libdw-dev libelf-dev libgio-2.0-dev libgoogle-perftools-dev libiberty-dev libjansson-dev libjemalloc-dev
    libpython3-dev libsqlite3-dev libstdc++-14-dev libxxhash-dev libzstd-dev zlib1g-dev
""".split()

PYTHON_VERSIONS = {"bookworm": "3.11", "trixie": "3.13"}
