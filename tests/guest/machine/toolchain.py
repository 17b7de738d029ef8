"""The compilers that build for a guest. For one with another CPU, `toolchain.py NAME` prints their folder.

Debian's cross compiler cannot be installed beside gcc-multilib, so it is unpacked, and given the guest's libraries."""
import platform
import shutil
import sys
from pathlib import Path

from guests import GUESTS, HEADER_PACKAGES
from images import cached, unpack

COMPILERS = ("cc", "gcc", "g++", "clang", "clang++")

# Scripts in bin/, which find the rest from their own place.
HEAD = """#!/bin/sh
top=$(dirname "$0")/..
"""
FOR_ALL = '--sysroot="$top/root" -mbranch-protection=standard'
GCC = ('LD_LIBRARY_PATH="$top/gcc/usr/lib/x86_64-linux-gnu" exec "$top/gcc/usr/bin/{triplet}-{name}-12" ' + FOR_ALL +
       ' -B"$top/root/usr/lib/{triplet}" -B"$top/startup" "$@"')
CLANG = "exec {name} --target={triplet} -fuse-ld=lld -Wno-unused-command-line-argument " + FOR_ALL + ' "$@"'
PKG_CONFIG = 'PKG_CONFIG_SYSROOT_DIR="$top/root" PKG_CONFIG_LIBDIR="$top/root/usr/lib/{triplet}/pkgconfig" ' \
             'exec pkg-config "$@"'


def make_links_relative(root):
    for link in root.rglob("*"):
        if link.is_symlink() and (target := link.readlink()).is_absolute():
            link.unlink()
            link.symlink_to("../" * (len(link.relative_to(root).parts) - 1) + str(target)[1:])


def drop_own_libc(folder):
    shutil.rmtree(folder / "lib")
    (folder / "include").rename(folder / "dropped")
    (folder / "include").mkdir()
    (folder / "dropped/c++").rename(folder / "include/c++")


def make_toolchain(folder, suite, architecture, triplet, packages, scripts):
    root = unpack(folder / "root", suite, architecture, packages)
    make_links_relative(root)
    gcc = unpack(folder / "gcc", "bookworm", "amd64", [f"g++-12-{triplet}"])
    for library in gcc.glob("usr/lib/x86_64-linux-gnu/lib[cm].so.*"):
        library.unlink()  # it runs on this machine's
    drop_own_libc(gcc / "usr" / triplet)
    # One object without marked branch targets would turn their checks off for the whole file.
    (folder / "startup").mkdir()
    for pattern in ("*.o", "libgcc*", "libstdc++*"):
        for file in root.glob(f"usr/lib/gcc/{triplet}/*/{pattern}"):
            shutil.copy(file, folder / "startup")
    (folder / "bin").mkdir()
    for name, script in scripts.items():
        (folder / "bin" / name).write_text(HEAD + script.format(triplet=triplet, name={"cc": "gcc"}.get(name, name)))
        (folder / "bin" / name).chmod(0o755)


def tools_of(guest):
    """A folder with each of COMPILERS and pkg-config, or None where this machine's own will do."""
    architecture = guest.architecture
    if architecture.triplet.startswith(platform.machine()):
        return None
    scripts = {name: CLANG if name.startswith("clang") else GCC for name in COMPILERS} | {"pkg-config": PKG_CONFIG}
    return cached(f"tools-{guest.suite}-{architecture.debian}", make_toolchain, guest.suite, architecture.debian,
                  architecture.triplet, HEADER_PACKAGES, scripts) / "bin"


def compiler_of(guest, name):
    tools = tools_of(guest)
    return tools / name if tools else Path(name)


if __name__ == "__main__" and sys.argv[1] in GUESTS:
    print(tools_of(GUESTS[sys.argv[1]]) or "")
