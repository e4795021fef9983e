"""Looks for a unit's records where compilers and build systems put them, without crawling."""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import PurePath
from typing import NamedTuple

RECORD_NAME = re.compile(
    r"(.+?)(\.opt-record\.json(\.gz)?|\.opt\.yaml|\.opt\.ld\.yaml(\.thin\.\d+\.yaml)?)"
)
MAX_FOLDER_ENTRIES = 5_000
MAX_SUBFOLDERS = 64
_MAX_DEPTH = 12
_LINK_TIME = re.compile(r"\.ltrans\d+\.ltrans\.opt-record\.|\.opt\.ld\.yaml")
# CMake writes `..` as `__`, and libtool keeps the objects of shared libraries in `.libs`.
_OBJECT_FOLDER = re.compile(r"CMakeFiles|.+\.dir|.+\.p|__|\.libs|objs?")


class Unit(NamedTuple):
    """A source file as it was compiled into a binary."""

    binary: str
    build_folder: str
    source: str  # As the compiler was given it.
    producer: str


class _Listing(NamedTuple):
    folders: list[str]
    records: list[str]


class RecordSearch:
    """Lists no folder twice."""

    def __init__(self) -> None:
        self._listings: dict[str, _Listing] = {}

    def near(self, unit: Unit) -> list[str]:
        """The records with the unit's name in the folders where its object file may be."""
        beside = os.path.dirname(unit.binary)
        built = os.path.join(beside, unit.build_folder)  # Relative after -ffile-prefix-map.
        source_folder = os.path.dirname(os.path.join(built, unit.source))
        starts = [source_folder, os.path.join(built, "..", "obj")]
        for root in (built, beside):
            names = self._list(os.path.normpath(root)).folders[:MAX_SUBFOLDERS]
            starts += [root, *(os.path.join(root, name) for name in names)]
        mirrored = frozenset(PurePath(source_folder).parts)
        found = (
            record
            for start in dict.fromkeys(map(os.path.normpath, starts))
            for record in self._records_under(start, mirrored, _MAX_DEPTH)
        )
        return [
            path
            for path in dict.fromkeys(found)
            if is_named_after(unit, path) and not _is_of_another_binary(unit, path)
        ]

    def _records_under(self, folder: str, mirrored: frozenset[str], depth: int) -> Iterator[str]:
        """Goes down only into folders of objects, and those that repeat the source's path."""
        listing = self._list(folder)
        yield from (os.path.join(folder, name) for name in listing.records)
        for name in listing.folders if depth else ():
            if name in mirrored or _OBJECT_FOLDER.fullmatch(name):
                yield from self._records_under(os.path.join(folder, name), mirrored, depth - 1)

    def _list(self, folder: str) -> _Listing:
        if folder not in self._listings:
            try:
                with os.scandir(folder) as scan:
                    entries = list(islice(scan, MAX_FOLDER_ENTRIES))
                folders = [it.name for it in entries if it.is_dir(follow_symlinks=False)]
            except OSError:
                entries, folders = [], []
            self._listings[folder] = _Listing(
                sorted(name for name in folders if name == ".libs" or not name.startswith(".")),
                sorted(it.name for it in entries if RECORD_NAME.fullmatch(it.name)),
            )
        return self._listings[folder]


def is_named_after(unit: Unit, record: str) -> bool:
    """For src/m.c: m, m.c and m.c.c, perhaps after a prefix as in prog-m.c and src_m.c."""
    name = os.path.basename(record)
    if _LINK_TIME.search(name):
        return name.startswith(tuple(f"{prefix}." for prefix in _prefixes(unit)))
    stem, suffix = os.path.splitext(os.path.basename(unit.source))
    pattern = rf"(.*[-_])?{re.escape(stem)}({re.escape(suffix)}){{0,2}}"
    return bool(re.fullmatch(pattern, _base(record)))


def by_likelihood(unit: Unit, records: Iterable[str]) -> list[list[str]]:
    """In groups: the linker's, those that name the binary, those in its folder, the rest."""
    groups: list[list[str]] = [[], [], [], [], []]
    beside = os.path.dirname(unit.binary)
    for path in records:
        tests = (
            _LINK_TIME.search(os.path.basename(path)),
            _names_the_binary(unit, path),
            os.path.dirname(path) == beside,
            path.startswith(beside + os.sep),
            True,
        )
        groups[next(rank for rank, passed in enumerate(tests) if passed)].append(path)
    return groups


def object_beside(record: str) -> str | None:
    """gcc adds the source's suffix to the object's name, and clang does not."""
    base = os.path.join(os.path.dirname(record), _base(record))
    if ".opt-record." in record:
        base = os.path.splitext(base)[0]
    return f"{base}.o" if os.path.isfile(f"{base}.o") else None


def _base(record: str) -> str:
    found = RECORD_NAME.fullmatch(os.path.basename(record))
    return found[1] if found else os.path.basename(record)


def _prefixes(unit: Unit) -> set[str]:
    """gcc drops .exe, and calls a.out `a`. A library's target has no `lib` and no version."""
    name = os.path.basename(unit.binary)
    plain = re.sub(r"\.(out|exe|so[.\d]*)$", "", name)
    return {name, plain, f"{plain}.so", plain.removeprefix("lib")}


def _names_the_binary(unit: Unit, record: str) -> bool:
    *folders, name = PurePath(record).parts
    return any(
        name.startswith(f"{prefix}-") or f"{prefix}.dir" in folders or f"{prefix}.p" in folders
        for prefix in _prefixes(unit)
    )


def _is_of_another_binary(unit: Unit, record: str) -> bool:
    """Compiling and linking in one step leaves no object, and puts the binary's name first."""
    stem = os.path.splitext(os.path.basename(unit.source))[0]
    name = os.path.basename(record)
    is_plain = name.startswith(f"{stem}.") or _LINK_TIME.search(name)
    return not (is_plain or _names_the_binary(unit, record) or object_beside(record))
