"""Makes the disks and kernels that guests boot. What comes from Debian is made once, and kept for all checkouts.

Packages are only unpacked, so that neither root's privileges nor the guest's CPU are needed."""
import fcntl
import hashlib
import lzma
import os
import shutil
import subprocess
import sys
from pathlib import Path

from guests import PACKAGES, PYTHON_VERSIONS

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fragtrace-guests"
MKE2FS = "/usr/sbin/mke2fs"
CONDA_ENV = Path(__file__).resolve().parents[3] / "scripts/conda-env"
MODULES = ("virtio*", "ext4", "jbd2", "mbcache", "crc16", "*crc32c*")


def cached(name, make, *recipe):
    """The folder that make(folder, *recipe) fills. A change of the recipe or of this file gives a new one."""
    digest = hashlib.sha256(repr(recipe).encode() + Path(__file__).read_bytes()).hexdigest()
    folder = CACHE / f"{name}-{digest[:12]}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            print(f"making {folder}", file=sys.stderr)
            part = CACHE / f"{name}.part"
            shutil.rmtree(part, ignore_errors=True)
            part.mkdir()
            make(part, *recipe)
            shutil.rmtree(part / "tree", ignore_errors=True)
            part.rename(folder)
    return folder


def unpack(tree, suite, architecture, packages):
    merge_usr = 'for name in bin lib lib64 sbin; do mkdir -p "$1/usr/$name"; ln -s "usr/$name" "$1/$name"; done'
    subprocess.run(["mmdebstrap", "--quiet", "--mode=chrootless", "--variant=extract", f"--arch={architecture}",
                    f"--setup-hook={merge_usr}", f"--include={','.join(packages)}", suite, tree,
                    os.environ.get("MIRROR", "http://deb.debian.org/debian")], check=True)
    return tree


def make_disk(tree, image, size):
    subprocess.run([MKE2FS, "-q", "-t", "ext4", "-b", "4096", "-O", "^has_journal", "-d", tree, image, size],
                   check=True, stdout=subprocess.DEVNULL)


def python_of(suite):
    """One that runs here, and writes the bytecode of that suite's."""
    version = PYTHON_VERSIONS[suite]
    if sys.version.startswith(f"{version}."):
        return sys.executable
    prefix = subprocess.check_output([CONDA_ENV, f"python{version}", f"python={version}"], text=True)
    return f"{prefix.strip()}/bin/python"


def make_root(folder, suite, architecture, packages):
    tree = unpack(folder / "tree", suite, architecture, packages)
    for name in ("passwd", "group"):
        shutil.copy(tree / f"usr/share/base-passwd/{name}.master", tree / "etc" / name)
    shutil.copy(tree / "bin/busybox", folder)
    # Emulated, Python would take longer to compile its library than to run the tests.
    subprocess.run([python_of(suite), "-m", "compileall", "-qq", "-j0", "-s", tree, "-p", "/",
                    *tree.glob("usr/lib/python3*")], check=True)
    make_disk(tree, folder / "disk", "3G")


def make_kernel(folder, suite, architecture, package):
    tree = unpack(folder / "tree", suite, architecture, [package])
    (image,) = tree.glob("boot/vmlinuz-*")
    shutil.copy(image, folder / "vmlinuz")
    modules = folder / "lib/modules" / image.name.removeprefix("vmlinuz-")
    modules.mkdir(parents=True)
    for module in (found for name in MODULES for found in tree.glob(f"lib/modules/**/{name}.ko*")):
        contents = lzma.decompress(module.read_bytes()) if module.suffix == ".xz" else module.read_bytes()
        (modules / module.name.removesuffix(".xz")).write_bytes(contents)


def root_of(guest):
    """A folder with `disk` and `busybox`."""
    recipe = guest.suite, guest.architecture.debian
    return cached("root-{}-{}".format(*recipe), make_root, *recipe, PACKAGES + guest.architecture.packages)


def kernel_of(guest):
    """A folder with `vmlinuz`, and under `lib` the modules that reach the disks and the host."""
    return cached(f"{guest.kernel_package}-{guest.kernel_suite}", make_kernel, guest.kernel_suite,
                  guest.architecture.debian, guest.kernel_package)
