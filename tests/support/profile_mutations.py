"""Puts absurd numbers into saved profiles, and uses each result in every way.

A longer search: python -m tests.support.profile_mutations SEED MUTANTS FILE...
"""

import gzip
import io
import json
import random
import sys
import tempfile
import traceback
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from profile_codelet.drivers.formats import DOCUMENT_FORMATS, PROFILE_FORMATS
from profile_codelet.drivers.output import deliver_profile
from profile_codelet.drivers.saved import combined_profile
from profile_codelet.profiler.analysis.compare.changes import regressions
from profile_codelet.profiler.analysis.selection import (
    select_python_files,
    select_rows,
    with_analyses,
)
from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.storage.profile_file import load_profile
from profile_codelet.reports.documents.annotate import annotation_document
from profile_codelet.reports.sections.comparison import regression_text
from profile_codelet.reports.view import View

ABSURD_FLOATS = (1e-320, 1e308, -1e308)
ABSURD_INTEGERS = (10**400, -(10**30))
# These pass the check of each single value, so the arithmetic must bear them.
ODD_FLOATS = (0.0, 1e-59, -1e-7, -1.0, 1e-9, 1e14, 1e29)
ODD_INTEGERS = (0, 1, -1, 3, 10**9, 2**64, -(2**63))
RESHAPINGS = {
    "emptied": lambda value: type(value)(),
    "shortened": lambda value: value[1:] if isinstance(value, list | str) else value,
    "doubled": lambda value: value * 2 if isinstance(value, list | str) else value,
    "reversed": lambda value: value[::-1] if isinstance(value, list) else value,
    "null": lambda value: None,
}
EVERYTHING = View(0, per_thread=True)


class Mutable:
    """`places` has the containers and keys of each numeric field, and `shapes` those of any."""

    def __init__(self, path):
        self._head, packed = Path(path).read_bytes().split(b"\n", 1)
        self._data = json.loads(gzip.decompress(packed))
        self.places, self.shapes = defaultdict(list), defaultdict(list)
        self._find(self._data, "", False)

    def _find(self, node, name, in_list):
        # A list in a list is a named tuple or a range, whose positions differ in meaning.
        for key, value in node.items() if isinstance(node, dict) else enumerate(node):
            is_field = key.isidentifier() if isinstance(key, str) else in_list
            inner = f"{name}.{key}" if is_field else name
            if is_field and value is not None:
                self.shapes[inner].append((node, key))
            if isinstance(value, dict | list):
                self._find(value, inner.replace(".children", ""), isinstance(node, list))
            elif type(value) in (int, float):
                self.places[inner].append((node, key))

    def is_float(self, field):
        node, key = self.places[field][0]
        return isinstance(node[key], float)

    def write(self, path, places, value):
        before = [node[key] for node, key in places]
        for node, key in places:
            node[key] = RESHAPINGS[value](node[key]) if value in RESHAPINGS else value
        path.write_bytes(self._head + b"\n" + gzip.compress(json.dumps(self._data).encode(), 1))
        for (node, key), old in zip(places, before, strict=True):
            node[key] = old

    def odd_mutants(self, path, rng, parts=("",)):
        """Writes one after another, in one place of a field or in all. Yields what was changed.

        Only fields whose names hold one of `parts` are changed.
        """
        choices = [
            (field, value, every)
            for field, every in self.places.items()
            for value in (ODD_FLOATS if self.is_float(field) else ODD_INTEGERS)
        ]
        choices += [(field, it, every) for field, every in self.shapes.items() for it in RESHAPINGS]
        choices = [it for it in choices if any(part in it[0] for part in parts)]
        for field, value, every in rng.sample(choices, len(choices)):
            places = rng.choice([every, every, every[:1], [rng.choice(every)]])
            self.write(path, places, value)
            yield f"{field} = {value} in {len(places)} places"


def without_plots(profile):
    runs = (replace(it, diagnosis=replace(it.diagnosis, roofline=None)) for it in profile.runs)
    return replace(profile, runs=tuple(runs))


def show(profile):
    for view in (View(), EVERYTHING):
        deliver_profile(profile, [], view, io.StringIO())
    for render in set(PROFILE_FORMATS.values()):
        with suppress(UserError):
            render(profile, EVERYTHING)
    if any(run.change for run in profile.runs):
        for regression in regressions(profile, 0):
            regression_text(*regression)


def annotate(profile):
    for function in (None, *(row.function for row in profile.rows[:1])):
        with suppress(UserError):
            rows = select_rows(profile, None, function, None)
            files = select_python_files(profile, None)
            document = annotation_document(profile, with_analyses(profile, rows), rows, files)
            for render in DOCUMENT_FORMATS.values():
                render(document)


def use(path, sound, change):
    """Only a UserError may stop any of these. `sound` is a file to merge and compare with."""
    uses = [([path], False, None)]
    if ".trace." in change or ".diagnosis." in change:
        uses += [([sound, path], False, None)]
    if ".trace." in change or ".processor." in change:
        uses += [([path, sound], False, None), ([path, sound], True, None)]
        uses += [([path], False, (0.05, 0.2))]
    if ".trace." in change and ".python" in change:
        uses += [([path], False, None, True)]
    for arguments in uses:
        with suppress(UserError):
            profile = combined_profile(*arguments)
            # A plot takes longer than all the rest.
            show(profile if ".roofline." in change else without_plots(profile))
    with suppress(UserError):
        annotate(load_profile(path))


def search(seed, count, sound, parts=("",)):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "mutant.profile")
        mutants = Mutable(sound).odd_mutants(path, random.Random(seed), parts)
        for _, change in zip(range(count), mutants, strict=False):
            try:
                use(path, sound, change)
            except Exception:
                yield f"{sound.name}: {change}\n{traceback.format_exc(-2)}"


if __name__ == "__main__":
    for name in sys.argv[3:]:
        for failure in search(int(sys.argv[1]), int(sys.argv[2]), Path(name)):
            print(failure, flush=True)
