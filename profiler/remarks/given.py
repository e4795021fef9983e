"""The files and folders of remarks that the user names."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.remarks.search import RECORD_NAME

MAX_ENTRIES = 100_000


@dataclass(frozen=True)
class GivenRemarks:
    """Any unit may be in `files`. Of the folders' `records`, a unit's are told by name."""

    files: tuple[str, ...] = ()
    records: tuple[str, ...] = ()

    @cached_property
    def paths(self) -> frozenset[str]:
        return frozenset((*self.files, *self.records))


def check_given(paths: Iterable[Path]) -> GivenRemarks:
    """Raises UserError for a bad file, and for a file or a folder without remarks."""
    files: list[str] = []
    records: list[str] = []
    for path in paths:
        if os.path.isdir(path):
            records += _records_in(path)
        else:
            _check_file(path)
            files.append(os.path.abspath(path))
    return GivenRemarks(tuple(dict.fromkeys(files)), tuple(dict.fromkeys(records)))


def _check_file(path: Path) -> None:
    from profile_codelet.profiler.remarks.reader import read_remarks

    remarks = read_remarks(path, wanted=())
    if remarks.symbols is None and not remarks.decisions:
        raise UserError(
            f"{path} has no remarks on vectorising loops; build with -O2 or -O3 and "
            "-fsave-optimization-record, or save the standard error of a build with gcc's "
            "-fopt-info-vec-optimized-missed or clang's -Rpass-missed=loop-vectorize"
        )


def _records_in(folder: Path) -> list[str]:
    if not os.access(folder, os.R_OK | os.X_OK):
        raise UserError(f"cannot read the folder {folder}; check its permissions")
    records: list[str] = []
    entries = 0
    for parent, folders, names in os.walk(os.path.abspath(folder)):
        entries += len(folders) + len(names)
        if entries > MAX_ENTRIES:
            raise UserError(
                f"{folder} holds more than {MAX_ENTRIES:,} files; name the folder of the objects"
            )
        records += (os.path.join(parent, name) for name in names if RECORD_NAME.fullmatch(name))
    if not records:
        raise UserError(
            f"{folder} holds no *.opt-record.json.gz or *.opt.yaml; build with "
            "-fsave-optimization-record, or name a build log itself"
        )
    return sorted(records)
