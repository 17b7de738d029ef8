"""What worked with release 0.1.0 still does: its names all exist, and its files give the answers that it gave.
The expected values are that release's own output; see tests/samples/make-release-samples."""
import json
import lzma

import pytest

import release
from release import SAMPLES
from support import BUILD, fragtrace

FILES = sorted(path.name.removesuffix(".answers.xz") for path in SAMPLES.glob("*.answers.xz"))
DATABASE_VERSION = 3
INSPECTED_PLACE, RESIDENT_PLACE = 16, 9  # in processes, and in snapshots

# Messages that loading a trace now words differently. A database keeps those that it was loaded with.
REWORDED = {"in the block at byte": "in the chunk at byte"}
# The release counted growth that is not in RAM.
CORRECTED = {'["growth", true, 2000000,': '["growth", true, 1862374,'}


def answers(name):
    text = lzma.decompress((SAMPLES / f"{name}.answers.xz").read_bytes()).decode()
    for old, new in (REWORDED | CORRECTED).items() if name.endswith(".frag") else ():
        text = text.replace(old, new)
    found = json.loads(text)
    for process in found["rows"]["processes"]:
        del process[INSPECTED_PLACE]
    if name.endswith(".frag"):  # these are the versions of the database into which it is loaded, and of the loader
        recording = found["rows"]["recording"][0]
        recording[0], recording[recording.index("0.1.0")] = DATABASE_VERSION, fragtrace("--version").stdout.split()[1]
        del found["verdicts"]["diff"]["totals"]["resident_bytes"]  # see without_guesses
    return found


def released(name):
    """Less the column `inspected`; docs/changelog.md has that step."""
    return {line for line in (SAMPLES / f"{name}.txt").read_text().splitlines() if not line.endswith(" inspected")}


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
def test_no_name_is_gone(kind):
    assert released(kind) - getattr(release, kind)(BUILD) == set()


@pytest.mark.parametrize("name", ["pinned.frag", "pinned.db"])
def test_no_column_is_gone(name, tmp_path):
    wanted = {f"{view} {int(place) - (view == 'processes' and int(place) > INSPECTED_PLACE):02} {column}"
              for view, place, column in map(str.split, released("columns"))}
    assert wanted - release.columns(BUILD, release.unpack(name, tmp_path)) == set()


def test_no_json_key_is_gone(program, tmp_path):
    gone = released("json-keys") - release.json_keys(BUILD, program("compatibility/kinds.c"), tmp_path)
    assert {key for key in gone if not key.endswith(".remedy")} == set()  # docs/changelog.md has that step


@pytest.mark.parametrize("name", FILES)
def test_rows_and_verdicts_are_the_same(name, tmp_path):
    file, expected = release.unpack(name, tmp_path), answers(name)
    before = file.read_bytes()
    for view, rows in release.rows(BUILD, file, released("columns")).items():
        now, then = (without_guesses(view, each) if name.endswith(".frag") else each
                     for each in (rows, expected["rows"][view]))
        same = now == then
        assert same, f"{view} {first_differences(now, then)}"
    verdicts = release.verdicts(BUILD, file)
    for check in verdicts["check baseline"]["checks"]:
        if check[0] == "baseline_peak_live_bytes":  # the release named no site here
            check[-1] = []
    assert without_new_keys(verdicts, expected["verdicts"]) == expected["verdicts"]
    assert file.read_bytes() == before
