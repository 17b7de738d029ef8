"""make install, uninstall, deb and dist, and the files that they deliver."""
import os
import re
import shutil
import tarfile

import pytest

from capture import NOBODY, is_whole, leaks
from manual import commands
from support import BUILD, PROGRAMS, ROOT, fragtrace, need, run

AS_USER = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
HAS_SHIM32 = (BUILD / "lib/fragtrace/libfragtrace32.so").exists()
USER_CACHE = os.environ.get("XDG_CACHE_HOME", "")  # read before the tests get a cache of their own
needs_clone = pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this source tree is no git clone")


def make(*arguments, cwd=ROOT, env=None):
    return run("make", "-s", *arguments, cwd=cwd, env={"MAKEFLAGS": "", **(env or {})}, timeout=900)


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def version():
    return fragtrace("--version").stdout.split()[1]


def assert_works_for_a_user(prefix, executable, folder):
    """Records through a shell, so that a child has to find the shim too."""
    tool = prefix / "bin/fragtrace"
    options = {"cwd": folder, "env": {"XDG_CACHE_HOME": str(folder / "cache")}, **AS_USER}
    shutil.copy(executable, folder / "registry")
    run(tool, "record", "-o", "run.frag", "--", "sh", "-c", "./registry; true", **options)
    assert "register_properties" in run(tool, "report", "run.frag", **options).stdout
    assert "glibc" in run(tool, "whatif", "run.frag", "--scenario", "glibc", **options).stdout
    assert is_whole(folder / "run.frag")


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("prefix")
    make("install", f"PREFIX={prefix}")
    return prefix


def test_uninstall_removes_what_install_added_and_nothing_else(tmp_path):
    places = [f"DESTDIR={tmp_path}/it's a stage", "PREFIX=/opt/my tools"]
    prefix = tmp_path / "it's a stage/opt/my tools"
    (prefix / "bin").mkdir(parents=True)
    (prefix / "bin/other").touch()
    make("install", *places)
    assert files_in(prefix) >= {
        "bin/fragtrace", "lib/libfragtrace.so", "lib/fragtrace/fragtrace-recorder", "lib/fragtrace/fragtrace-replay",
        "include/fragtrace.h", "lib/pkgconfig/fragtrace.pc", "share/man/man1/fragtrace.1",
        "share/bash-completion/completions/fragtrace", "share/zsh/site-functions/_fragtrace",
        "share/doc/fragtrace/docs/views.md", "lib/fragtrace/site-packages/fragtrace_pytest.py"}
    assert (prefix / "lib/fragtrace/libfragtrace32.so").exists() == HAS_SHIM32
    make("uninstall", *places)
    assert files_in(tmp_path) == {"it's a stage/opt/my tools/bin/other"}


def test_a_tilde_in_the_prefix_is_the_home_folder(tmp_path):
    make("install", "PREFIX=~/.local", env={"HOME": str(tmp_path)})
    assert (tmp_path / ".local/bin/fragtrace").exists()


@pytest.mark.parametrize("name", ["my tools", "a:b"])
def test_a_moved_tree_works_for_an_ordinary_user(name, program, open_folder):
    make("install", f"PREFIX={open_folder}/first")
    moved = (open_folder / "first").rename(open_folder / name)
    assert_works_for_a_user(moved, program("scenarios/registry.c"), open_folder)


def test_a_link_to_the_tool_finds_the_tree(installed, program, tmp_path):
    (tmp_path / "link").symlink_to(installed / "bin/fragtrace")
    run(tmp_path / "link", "record", "-o", tmp_path / "run.frag", "--", program("cases/single_thread.c"))
    assert is_whole(tmp_path / "run.frag") and leaks(tmp_path / "run.frag")


def test_pkg_config_finds_the_header_in_a_moved_tree(installed, tmp_path):
    moved = shutil.copytree(installed, tmp_path / "moved")
    search = {"PKG_CONFIG_PATH": str(moved / "lib/pkgconfig")}
    assert run("pkg-config", "--modversion", "fragtrace", env=search).stdout.strip() == version()
    assert os.path.samefile(run("pkg-config", "--variable=shim", "fragtrace", env=search).stdout.strip(),
                            moved / "lib/libfragtrace.so")
    flags = run("pkg-config", "--cflags", "--libs", "fragtrace", env=search).stdout.split()
    run("gcc", PROGRAMS / "docs/stand_in.c", "-o", tmp_path / "marks", *flags)
    assert run(tmp_path / "marks").stdout == "ready\n"


def test_the_manual_page_has_every_option_and_example(installed):
    result = run(need("man"), "--warnings", "-l", installed / "share/man/man1/fragtrace.1",
                 env={"MANWIDTH": "200", "LC_ALL": "C.UTF-8"})
    assert result.stderr == ""
    sections = dict(re.findall(r"^   (\w+)\n(.*?)(?=^ {0,3}\S)", result.stdout, re.S | re.M))
    for name, command in commands().items():
        wanted = [f"--{option['name']}" for option in command["options"] if option["name"] != "help"]
        wanted += [example["line"] for example in command["examples"]]
        assert [text for text in wanted if text not in sections[name]] == []


@needs_clone
def test_the_tarball_holds_the_commit():
    make("dist")
    with tarfile.open(BUILD / f"fragtrace-{version()}.tar.gz") as tarball:
        packed = {member.name.removeprefix(f"fragtrace-{version()}/") for member in tarball if not member.isdir()}
    assert packed == set(run("git", "ls-tree", "-r", "--name-only", "HEAD", cwd=ROOT).stdout.splitlines())


@pytest.mark.long
@needs_clone
def test_install_from_a_clone_that_is_then_deleted(program, open_folder, tmp_path):
    run("git", "clone", "-q", ROOT.as_uri(), tmp_path / "a clone")
    make("-j2", "install", f"PREFIX={open_folder}/first", "CC=clang", "CFLAGS=-O0 -frecord-command-line",
         "LDFLAGS=-Wl,--build-id=0xfeedfeed", "SHIM32=no", "BUILD=build", cwd=tmp_path / "a clone")
    shutil.rmtree(tmp_path / "a clone")
    moved = (open_folder / "first").rename(open_folder / "my tools")
    for binary in moved / "bin/fragtrace", moved / "lib/libfragtrace.so", *moved.glob("lib/fragtrace/*fragtrace*"):
        marks = run("readelf", "-n", "-p", ".GCC.command.line", binary).stdout
        assert "feedfeed" in marks and "clang" in marks, binary
    assert_works_for_a_user(moved, program("scenarios/registry.c"), open_folder)


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    need("dpkg-shlibdeps")
    folder = tmp_path_factory.mktemp("packages")
    make("deb", f"DEB_DIR={folder}")
    return {path.name.split("_")[0]: path for path in folder.iterdir()}


def depends(package):
    return {item.split()[0] for item in run("dpkg-deb", "--field", package, "Depends").stdout.split(",")}


@pytest.mark.long
def test_the_packages(packages, program, open_folder):
    assert {"libc6", "libsqlite3-0", "libjansson4"} <= depends(packages["fragtrace"])
    assert not [name for name in depends(packages["fragtrace"]) if re.search("-dev$|i386|^gcc|python", name)]
    run("dpkg-deb", "--extract", packages["fragtrace"], open_folder / "root")
    assert not (open_folder / "root/usr/lib/fragtrace/libfragtrace32.so").exists()
    assert_works_for_a_user(open_folder / "root/usr", program("scenarios/registry.c"), open_folder)
    if HAS_SHIM32:
        assert run("dpkg-deb", "--field", packages["fragtrace-i386"], "Architecture").stdout == "i386\n"
        assert {"libc6", "fragtrace:amd64"} <= depends(packages["fragtrace-i386"])
    run(need("lintian"), "--allow-root", "--fail-on", "error", *packages.values(), timeout=600)


@pytest.mark.long
def test_the_portable_tree_needs_only_an_old_glibc(program, open_folder):
    need("micromamba")
    make("portable", env={"XDG_CACHE_HOME": USER_CACHE})
    run("tar", "-C", open_folder, "-xzf", BUILD / f"fragtrace-{version()}-portable.tar.gz")
    tree = open_folder / f"fragtrace-{version()}"
    bundled = {path.name for path in (tree / "lib/fragtrace/libraries").iterdir()}
    for binary in tree / "bin/fragtrace", *tree.glob("lib/**/*.so*"), *tree.glob("lib/fragtrace/fragtrace-*"):
        described = run("readelf", "-dV", binary).stdout
        assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", described))) <= 28, binary
        outside = set(re.findall(r"NEEDED.*\[(.*)\]", described)) - bundled
        assert [name for name in outside if not re.match(r"lib(c|m|dl|rt|pthread)\.so|ld-linux", name)] == []
    assert {"libglib", "elfutils", "libiberty", "zydis", "uplot"} <= \
        {path.parent.name for path in tree.glob("share/doc/fragtrace/licences/*/*")}
    assert_works_for_a_user(tree, program("scenarios/registry.c"), open_folder)
