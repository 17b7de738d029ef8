"""What worked with each release still does: its names all exist, and its files give the answers that it gave.
The expected values are that release's own output; see tests/samples/make-release-samples."""
import json
import lzma

import pytest

import release
from release import SAMPLES
from support import BUILD

FILES = sorted((path.parent.name, path.name.removesuffix(".answers.xz")) for path in SAMPLES.glob("*/*.answers.xz"))
RELEASES = sorted({version for version, _ in FILES})
DATABASE_VERSION = 3
INSPECTED_PLACE, RESIDENT_PLACE = 16, 9  # in processes, and in snapshots

# Messages that loading a trace now words differently. A database keeps those that it was loaded with.
REWORDED = {"in the block at byte": "in the chunk at byte"}
# The release counted growth that is not in RAM.
CORRECTED = {'["growth", true, 2000000,': '["growth", true, 1862374,'}


def answers(version, name):
    text = lzma.decompress((SAMPLES / version / f"{name}.answers.xz").read_bytes()).decode()
    for old, new in (REWORDED | CORRECTED).items() if name.endswith(".frag") else ():
        text = text.replace(old, new)
    found = json.loads(text)
    for process in found["rows"]["processes"]:
        del process[INSPECTED_PLACE]
    if name.endswith(".frag"):  # these are the versions of the database into which it is loaded, and of the loader
        recording = found["rows"]["recording"][0]
        recording[0], recording[recording.index(version)] = DATABASE_VERSION, release.version(BUILD)
        del found["verdicts"]["diff"]["totals"]["resident_bytes"]  # see without_guesses
    return found


def released(version, name):
    """Less the column `inspected`; docs/changelog.md has that step."""
    lines = (SAMPLES / version / f"{name}.txt").read_text().splitlines()
    return {line for line in lines if not line.endswith(" inspected")}


def without_guesses(view, rows):
    """The release closed a ledger by guessing `other`, and did not raise a resident size to the ledger's sum."""
    if view == "ledger":
        return [row for row in rows if row[1] not in ("other", "unknown")]
    return [row[:RESIDENT_PLACE] + row[RESIDENT_PLACE + 1:] for row in rows] if view == "snapshots" else rows


def first_differences(now, then):
    now, then = set(map(tuple, now)), set(map(tuple, then))
    return f"lost {[*then - now][:3]} and gained {[*now - then][:3]}"


def without_new_keys(now, then):
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: without_new_keys(now[key], then[key]) for key in then if key in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return [without_new_keys(*pair) for pair in zip(now, then)]
    return now


@pytest.mark.parametrize("kind", ["options", "variables", "functions"])
@pytest.mark.parametrize("version", RELEASES)
def test_no_name_is_gone(version, kind):
    gone = released(version, kind) - getattr(release, kind)(BUILD)
    assert gone <= {"attach --no-wait takes flag"}  # docs/changelog.md has that step


@pytest.mark.parametrize("name", ["pinned.frag", "pinned.db"])
@pytest.mark.parametrize("version", RELEASES)
def test_no_column_is_gone(version, name, tmp_path):
    wanted = {f"{view} {int(place) - (view == 'processes' and int(place) > INSPECTED_PLACE):02} {column}"
              for view, place, column in map(str.split, released(version, "columns"))}
    assert wanted - release.columns(BUILD, release.unpack(version, name, tmp_path)) == set()


@pytest.mark.long
@pytest.mark.parametrize("version", RELEASES)
def test_no_json_key_is_gone(version, program, tmp_path):
    keys = release.json_keys(BUILD, version, program("compatibility/kinds.c"), tmp_path)
    gone = released(version, "json-keys") - keys
    assert {key for key in gone if not key.endswith(".remedy")} == set()  # docs/changelog.md has that step


@pytest.mark.parametrize("version, name", [
    pytest.param(version, name, marks=[] if name.startswith("pinned") else [pytest.mark.long])
    for version, name in FILES])
def test_rows_and_verdicts_are_the_same(version, name, tmp_path):
    file, expected = release.unpack(version, name, tmp_path), answers(version, name)
    before = file.read_bytes()
    for view, rows in release.rows(BUILD, file, released(version, "columns")).items():
        now, then = (without_guesses(view, each) if name.endswith(".frag") else each
                     for each in (rows, expected["rows"][view]))
        same = now == then
        assert same, f"{view} {first_differences(now, then)}"
    verdicts = release.verdicts(BUILD, file)
    for check in verdicts["check baseline"]["checks"]:
        if check[0] == "baseline_peak_live_bytes":  # the releases named no site here
            check[-1] = []
    assert without_new_keys(verdicts, expected["verdicts"]) == expected["verdicts"]
    assert file.read_bytes() == before
