"""Decides whether a search goes on from its journal or starts again."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.model.stray_bytes import spell_bytes
from profile_codelet.profiler.model.text import printable
from profile_codelet.profiler.system.cpu import cpu_key
from profile_codelet.profiler.tuning.journal import FinishedEntry, SearchJournal, SourcesEntry
from profile_codelet.profiler.tuning.tunable import Tunable

Start = Literal["auto", "resume", "fresh"]


@contextmanager
def open_journal(
    tunable: Tunable, path: Path | None, start: Start
) -> Iterator[tuple[SearchJournal, list[str]]]:
    """The journal, and notes for the user. One that the user named is never restarted unasked."""
    names = ", ".join(sorted(tunable.space.values))
    described = {"Subject": tunable.title, **tunable.facts, "Parameters": names, "CPU": cpu_key()}
    search = {key: printable(spell_bytes(text)) for key, text in described.items()}
    with SearchJournal(path, search) as journal:
        if path and journal.fault:
            raise UserError(f"{journal.fault}; choose another place")
        if start == "fresh":
            journal.restart()
        else:
            journal.load()
        yield journal, _drop_if_stale(journal, named=bool(path)) if start == "auto" else []


def _drop_if_stale(journal: SearchJournal, named: bool) -> list[str]:
    if not named and journal.entries and isinstance(journal.entries[-1], FinishedEntry):
        journal.restart()
        return []
    changed = ", ".join(
        name
        for entry in journal.entries
        if isinstance(entry, SourcesEntry)
        for name, digest in entry.sha256.items()
        if _digest(Path(name)) != digest
    )
    if changed and named:
        raise UserError(
            f"{changed} changed after {journal.path} was begun; start again with --fresh, "
            "or keep its measurements with --resume"
        )
    if changed:
        journal.restart()
        return [f"{changed} changed after an earlier search was cut short, so this one began anew."]
    return []


class SourceWatch:
    """Tells a search's inputs from its products: the first build and run leave inputs alone."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._stamps = {path: _stamp(path) for path in paths}

    def untouched(self) -> SourcesEntry:
        paths = (path for path, stamp in self._stamps.items() if _stamp(path) == stamp)
        return SourcesEntry({str(path): _digest(path) for path in paths})


def _stamp(path: Path) -> int | None:
    with suppress(OSError):
        return os.stat(path).st_ctime_ns
    return None


def _digest(path: Path) -> str:
    with suppress(OSError), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
    return ""
