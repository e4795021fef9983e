"""Reads the diagnosis from the JSON export of a real run."""

import json

from tests.support.cli import record_json, run_cli


def recorded(tmp_path, *command, **options):
    export = record_json(tmp_path, *command, **options)
    assert export["process"].returncode == 0, export["process"].stderr
    return _checked(export)


def of_codelet(tmp_path, *arguments):
    done = run_cli(*arguments, "--seconds", "0.3", "-o", tmp_path / "codelet.json")
    assert done.returncode == 0, done.stderr
    return _checked(json.loads((tmp_path / "codelet.json").read_text()))


def all_findings(diagnosis):
    return diagnosis["findings"] + diagnosis["lesser_findings"]


def kinds(diagnosis):
    return [finding["kind"] for finding in all_findings(diagnosis)]


def _checked(export):
    diagnosis = export["runs"][0]
    assert not [note for note in diagnosis["diagnosis_notes"] if "failed" in note]
    return diagnosis
