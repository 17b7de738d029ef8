"""Observes a build from outside, as users' scripts do. make-release-samples stores what a release shows, and
test_release.py holds this build to it."""
import json
import lzma
import re
import shutil
import subprocess
from contextlib import contextmanager

from support import ROOT, run

SAMPLES = ROOT / "tests/samples"  # it has a folder for each release
BUDGETS = ["--max-leaked=0", "--max-unreleased=0", "--max-live=0", "--max-private=0", "--max-virtual=0",
           "--max-resident=0", "--max-pinned=0", "--max-allocations=0", "--max-failures=0", "--min-largest-free=1G"]


def unpack(release, name, folder):
    """A copy of a sample in the folder, beside its release's baseline. Databases are stored compressed."""
    packed = SAMPLES / release / f"{name}.xz"
    (folder / name).write_bytes(lzma.decompress(packed.read_bytes()) if packed.exists()
                                else (SAMPLES / release / name).read_bytes())
    shutil.copy(SAMPLES / release / "baseline.json", folder)
    return folder / name


def version(build):
    return run(build / "bin/fragtrace", "--version").stdout.split()[1]


def ask(build, *words, **options):
    result = run(build / "bin/fragtrace", *words, "--json", status=None, **options)
    assert result.stdout, result.stderr
    return json.loads(result.stdout)


@contextmanager
def waiting(*command, **options):
    """Gives the pid of `kinds wait`, which the command starts, once it has done its work."""
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options) as process:
        yield int(process.stdout.readline())


def options(build):
    lines = []
    for command in ask(build, "help"):
        for option in command["options"]:
            name = f"{command['name']} --{option['name']}"
            lines += [f"{name} takes {option['kind']}", *(f"{name}={choice}" for choice in option["choices"])]
            lines += [f"{name} is -{option['letter']}"] * bool(option["letter"])
            lines += [f"{name} repeats"] * option["repeatable"]
    return set(lines)


def variables(build):
    """Those that the manual names and a program of the build holds."""
    files = [build / "bin/fragtrace", build / "lib/libfragtrace.so", *(build / "lib/fragtrace").glob("fragtrace-*")]
    programs = b"".join(file.read_bytes() for file in files)
    named = re.findall(r"^\| `([A-Z_]+)` \|", (ROOT / "docs/environment.md").read_text().split("## Testing")[0], re.M)
    programs = programs.replace(b"g_get_user_cache_dir", b"XDG_CACHE_HOME")  # GLib reads that one.
    return {name for name in named if re.search(name.encode() + b"[\0=]", programs)}


def functions(build):
    exported = run("nm", "-D", "--defined-only", "--format=just-symbols", build / "lib/libfragtrace.so").stdout
    header = (build / "include/fragtrace.h").read_text()
    declared = re.findall(r"^FRAGTRACE_API ([^;]*);", header, re.M)
    return {*exported.split(), *(re.sub(r"\s+", " ", re.sub(r" ?\w+([,)])", r"\1", each)) for each in declared)}


def columns(build, trace):
    """With their places, on which SELECT * depends."""
    return {each["line"] for each in ask(build, "sql", trace, """
        SELECT printf('%s %02d %s', v.name, c.cid, c.name) AS line FROM sqlite_schema v, pragma_table_info(v.name) c
        WHERE v.type = 'view' AND substr(v.name, 1, 1) != '_'""")}


def key_paths(value, path):
    if isinstance(value, list):
        return {found for each in value for found in key_paths(each, f"{path}[]")}
    if isinstance(value, dict):
        return {found for key, each in value.items() for found in {f"{path}.{key}", *key_paths(each, f"{path}.{key}")}}
    return set()


def outputs(build, file):
    """What the commands that read a file print about it."""
    baseline = ["--baseline", file.with_name("baseline.json")]
    return {"report": ask(build, "report", file, "--at", "end"),
            "diff": ask(build, "diff", file, "--from", "0ms"),
            "check budgets": ask(build, "check", file, *BUDGETS),
            "check growth": ask(build, "check", file, "--no-growth"),
            "check baseline": ask(build, "check", file, *baseline)}


def json_keys(build, release, kinds, folder):
    """`kinds` is that program, built."""
    (folder / "known.supp").write_text("leak:keep_token\n")
    trace = SAMPLES / release / "pinned.frag"
    printed = [("help", ask(build, "help")),
               ("report", ask(build, "report", trace, "--at", "full")),
               ("whatif", ask(build, "whatif", trace, "--scenario", "glibc+trim")),
               ("check", ask(build, "check", trace, "--suppressions", folder / "known.supp"))]
    for file in (SAMPLES / release).glob("*.db.xz"):
        printed += outputs(build, unpack(release, file.stem, folder)).items()
    with waiting(build / "bin/fragtrace", "record", "-o", folder / "top.frag", "--", kinds, "wait") as pid:
        printed.append(("top", ask(build, "top", pid, "--count", "1")))
    return {path for command, value in printed for path in key_paths(value, command.split()[0])}


def rows(build, file, released_columns):
    """Each view's rows, sorted, as lists of the released columns. Where the trace lies now is left out."""
    views = {}
    for view, _, column in map(str.split, sorted(released_columns)):
        if column != "trace_path":
            views.setdefault(view, []).append(f'"{column}"')
    found = {view: ask(build, "sql", file, f"SELECT {', '.join(names)} FROM {view}") for view, names in views.items()}
    return {view: sorted(([*each.values()] for each in found[view]), key=json.dumps) for view in views}


def verdicts(build, file):
    """The commands' conclusions and figures, without their wording."""
    printed = outputs(build, file)
    found = {"report": [[each["kind"], each["problem"], each["bytes"], [site["function"] for site in each["sites"]]]
                        for each in printed.pop("report")["findings"]]}
    difference = printed.pop("diff")
    found["diff"] = {key: difference[key] for key in ("totals", "holes", "sites", "modules", "mappings")}
    for name, result in printed.items():
        found[name] = {"exit_status": result["exit_status"], "totals": result["totals"], "checks": [
            [each["name"], each["passed"], each["value"], each["limit"],
             [[site["function"], site["value"]] for site in each["sites"]]] for each in result["checks"]]}
    return found
