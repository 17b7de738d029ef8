"""Programs and libraries that come from conda-forge."""
import os
from pathlib import Path

from support import ROOT, need, run

CACHE = os.environ.get("XDG_CACHE_HOME", "")  # the user's own: tests run with an empty one


def conda_env(name, *packages):
    """The folder that holds these packages, installed on first use."""
    need("micromamba")
    return Path(run(ROOT / "scripts/conda-env", name, *packages, env={"XDG_CACHE_HOME": CACHE},
                    timeout=600).stdout.strip())


def old_glibc_flags():
    """They build a program for glibc 2.28."""
    prefix = conda_env("glibc228", "sysroot_linux-64=2.28", "libstdcxx")
    root = prefix / "x86_64-conda-linux-gnu/sysroot"
    return (f"--sysroot={root}", f"-B{root}/usr/lib64", f"-L{root}/usr/lib64", f"-L{prefix}/lib",
            "-idirafter/usr/include", "-idirafter/usr/include/x86_64-linux-gnu", "-Wl,--no-as-needed,-ldl,--as-needed",
            f"-Wl,--disable-new-dtags,-rpath,{root}/lib64:{prefix}/lib,-I,{root}/lib64/ld-linux-x86-64.so.2")
