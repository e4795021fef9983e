"""What users stored with a release opens whole. The files are never written anew."""

import gzip
import json
import os
import shutil
from pathlib import Path

import msgspec
import pytest

from profile_codelet import load
from profile_codelet.profiler.model.python import NO_PYTHON
from tests.promises import cache_keys
from tests.promises.replays import COMPUTED, SHOWN, replay
from tests.promises.support import PROGRAMS, SMALL, STORED, assert_keeps, export, frozen, run

CACHE = STORED / "version-1-cache"
# Worked out anew, by rules and an llvm-mca that may have improved. Saved ones are held in full.
ADVICE = ("findings", "lesser_findings", "loop_analyses", "diagnosis_notes", "warnings")
PROGRAM_SEARCH = (
    "tune --param N=3,1,4,5,6,7 --metric score --minimize score --build true --repeat 1 "
    "--confirm 8 --timeout 0.5 --resume -- sh k.sh {N}"
)


def keep(name, text):
    path = Path(os.environ["XDG_CACHE_HOME"], "profile-codelet", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def moved_journal(path, **facts):
    """Its search, text and entries, had this CPU written it."""
    first, *lines = path.read_text().splitlines(keepends=True)
    header = json.loads(first)
    header["search"] |= {"CPU": cache_keys.tuning_cpu(), **facts}
    return header["search"], json.dumps(header) + "\n" + "".join(lines), [*map(json.loads, lines)]


def assert_shows_runs(result, entries):
    runs = [entry for entry in entries if entry["type"] == "run"]
    assert len(result["points"]) == len(runs) > 1
    for entry in runs:
        (point,) = (point for point in result["points"] if point["choices"] == entry["choices"])
        assert point["status"] == entry["result"]["status"]
        assert_keeps(point["metrics"], entry["result"]["metrics"])


def stored_search(subject):
    (path,) = (path for path in CACHE.glob("searches/*") if subject in path.read_text())
    return path


@pytest.mark.parametrize("path", sorted(STORED.glob("*.profile")), ids=lambda path: path.stem)
def test_a_saved_profile_opens_whole_and_survives_saving(path, tmp_path):
    then = json.loads(gzip.decompress(path.read_bytes().partition(b"\n")[2]))
    for stored in then["runs"]:  # These tuples have gained a last field, for Python.
        for frame in stored["trace"]["recording"]["frames"]:
            frame += [NO_PYTHON] * (len(frame) == 3)
        for node in stored["stacks"]:
            node += [None] * (len(node) == 3)
    load(path).save(tmp_path / "again.profile")
    for result in (load(path), load(tmp_path / "again.profile")):
        assert_keeps(json.loads(msgspec.json.encode(result.profile)), then, place="profile")


def test_the_version_that_is_written_has_a_stored_profile(tmp_path):
    load(STORED / "version-1.profile").save(tmp_path / "new.profile")
    *_, version = (tmp_path / "new.profile").read_bytes().partition(b"\n")[0].split()
    assert (STORED / f"version-{int(version)}.profile").exists()


@pytest.mark.parametrize("name", SHOWN | COMPUTED)
def test_a_stored_file_gives_the_released_fields_and_values(name, tmp_path):
    now = replay((SHOWN | COMPUTED)[name], tmp_path)
    assert_keeps(now, frozen(f"{name}.json.gz"), ADVICE if name in COMPUTED else ())


def test_the_last_run_is_found(tmp_path):
    shutil.copy(STORED / "version-1.profile", keep("last.profile", ""))
    assert load().to_dict()["runs"][0]["title"] == "./sums 300000"
    assert "sums.c:12-13" in run("report", tmp_path).stdout
    assert "total += a[i]" in run("annotate", tmp_path).stdout


def test_the_copied_naming_gives_the_stored_names():
    (probe,) = CACHE.glob("machine-*")
    assert probe.name == cache_keys.probe_name(json.loads(probe.read_text())["machine"]["cpu"])
    for path in CACHE.glob("tuned/*"):
        assert path.stem == cache_keys.digest(json.loads(path.read_text())["key"], 24)
    for path in CACHE.glob("searches/*"):
        header = json.loads(path.read_text().splitlines()[0])
        assert path.stem == cache_keys.digest(header["search"], 16)


def test_a_kept_probe_is_shown_and_gives_the_roofline(tmp_path):
    (path,) = CACHE.glob("machine-*")
    keep(cache_keys.probe_name(cache_keys.probed_cpu()), path.read_text())
    assert_keeps(export("probe --show", tmp_path), frozen("probe.json.gz"))
    (ran,) = export(f"cache_block_conv_bp {SMALL} --seconds 0.05", tmp_path)["runs"]
    peaks = json.loads(path.read_text())["machine"]["peaks"]
    assert ran["roofline"]["peak_gflops"] in [pytest.approx(peak["gflops"]) for peak in peaks]


@pytest.mark.parametrize("codelet", ["cache_block_conv_fp", "winograd_conv_fp", "kernels.py:scale"])
def test_tuned_parameters_are_used(codelet, tmp_path):
    entries = [json.loads(path.read_text()) for path in CACHE.glob("tuned/*")]
    (entry,) = (entry for entry in entries if entry["key"]["codelet"] == codelet)
    entry["key"]["cpu"] = cache_keys.tuning_cpu()
    keep(f"tuned/{cache_keys.digest(entry['key'], 24)}.json", json.dumps(entry))
    shutil.copy(PROGRAMS / "kernels.py", tmp_path)
    options = SMALL if entry["key"]["shape"] else ""
    (ran,) = export(f"{codelet} {options} --seconds 0.05", tmp_path)["runs"]
    used = ran["codelet"]["facts"]["Parameters"].split()
    assert {f"{name}={value}" for name, value in entry["params"].items()} <= set(used)


def test_a_named_journal_goes_on_without_measuring_again(tmp_path):
    _, text, entries = moved_journal(STORED / "version-1.journal", Folder=str(tmp_path))
    (tmp_path / "journal").write_text(text)
    options = "--metric score --minimize score --repeat 1 --confirm 8 --journal journal --resume"
    # There is no k.sh, so every figure must come from the journal.
    result = export(f"tune --param N=3,1,2 {options} -- sh k.sh {{N}}", tmp_path)
    assert_shows_runs(result, entries)
    confirmed = {"winner": {"N": 1}, "rounds": 8, "default_median": 3.0, "verdict": "better"}
    assert_keeps(result["confirmation"], confirmed)
    assert (tmp_path / "journal").read_text().startswith(text)


def test_a_program_s_journal_is_found_in_the_cache_with_its_failures(tmp_path):
    search, text, entries = moved_journal(stored_search("sh k.sh"), Folder=str(tmp_path))
    keep(f"searches/{cache_keys.digest(search, 16)}.jsonl", text)
    result = export(PROGRAM_SEARCH, tmp_path)
    assert_shows_runs(result, entries)
    then = json.loads((STORED / "version-1-points.json").read_text())
    assert_keeps(result, then, free=("facts", "notes"))


def test_a_codelet_s_journal_is_found_in_the_cache(tmp_path):
    search, text, entries = moved_journal(stored_search("cache_block_conv_fp"))
    keep(f"searches/{cache_keys.digest(search, 16)}.jsonl", text)
    defaults = " ".join(
        f"--default {name}={value}" for name, value in entries[0]["choices"].items()
    )
    options = f"{SMALL} --param tile=8x1,4x3dot {defaults} --repeat 1 --confirm 8 --resume"
    assert_shows_runs(export(f"tune cache_block_conv_fp {options}", tmp_path), entries)
