"""Packages of Debian's, fetched into a folder of their own and not installed."""
import pytest

from support import LIBRARIES, need, run


def fetch(folder, kind, suite, *words):
    """Runs `apt-get WORDS` there, with one source of `kind` deb or deb-src. A suite of None is this system's."""
    line = f"{kind} $(REPO_URI) {suite or '$(RELEASE)'} main"
    targets = run(need("apt-get"), "indextargets", "--format", line, "Label: Debian")
    (folder / "lists/partial").mkdir(parents=True)
    (folder / "sources.list").write_text("".join(sorted(targets.stdout.splitlines(True), key=len)[:1]))
    apt = ["apt-get", "-qq", f"-oDir::Etc::sourcelist={folder}/sources.list", "-oDir::Etc::sourceparts=-",
           f"-oDir::State::lists={folder}/lists", f"-oDir::Cache={folder}", "-oDir::State::status=/dev/null"]
    if any(run(*apt, *each, cwd=folder, status=None, timeout=600).returncode for each in (["update"], words)):
        pytest.skip(f"apt-get cannot {' '.join(words)}")


def libraries(folder, suite, *packages):
    """Unpacks that suite's glibc and these packages there, and gives the folder of their libraries."""
    fetch(folder, "deb", suite, "download", "libc6", *packages)
    for package in folder.glob("*.deb"):
        run("dpkg-deb", "-x", package, folder)
    return folder / LIBRARIES.relative_to("/")


def flags_for(folder):
    """They make a program run on those libraries."""
    return (f"-Wl,--disable-new-dtags,-rpath,{folder},-I,{next(folder.glob('ld-linux*'))}",)
