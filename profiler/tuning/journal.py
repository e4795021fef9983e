"""The record of a search, one JSON object a line, each on disk before the next run starts."""

import fcntl
import os
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO, Self

import msgspec

from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.model.stray_bytes import restore_bytes, spell_bytes
from profile_codelet.profiler.model.tuning import Value, uid_of
from profile_codelet.profiler.storage.text import MEBIBYTE
from profile_codelet.profiler.system.cache import cache_folder, cache_path
from profile_codelet.profiler.system.files import open_private, write_atomically
from profile_codelet.profiler.tuning.tunable import Measurement

FORMAT = "profile-codelet-tune-journal"
VERSION = 1
LIMIT_BYTES = 256 * MEBIBYTE
_CACHE_FOLDER = "searches"


class JournalHeader(msgspec.Struct):
    format: str
    version: int
    search: dict[str, str] = {}


class MeasurementEntry(msgspec.Struct, tag="run"):
    """`spent_s` is all the time since the entry before, and counts against the budget."""

    choices: dict[str, Value]
    result: Measurement
    spent_s: float


class RoundEntry(msgspec.Struct, tag="round"):
    default: dict[str, Value]
    winner: dict[str, Value]
    default_metrics: dict[str, float]
    winner_metrics: dict[str, float]


class SourcesEntry(msgspec.Struct, tag="sources"):
    sha256: dict[str, str]


class FinishedEntry(msgspec.Struct, tag="finished"):
    pass


JournalEntry = MeasurementEntry | RoundEntry | SourcesEntry | FinishedEntry


class SearchJournal:
    """Locked while open. If the disk fails, it goes on in memory and `fault` tells why.

    Without a `path` it is kept in the cache folder, under a name made from the `search`.
    """

    def __init__(self, path: Path | None, search: Mapping[str, str]) -> None:
        self.path = path or cache_path(_CACHE_FOLDER) / f"{uid_of(search)}.jsonl"
        self._in_cache = path is None
        self.entries: list[JournalEntry] = []
        self.fault: str | None = None
        self._header = JournalHeader(FORMAT, VERSION, dict(search))
        self._file: BinaryIO | None = None

    def __enter__(self) -> Self:
        try:
            if self._in_cache:
                cache_folder(_CACHE_FOLDER)
            else:
                self.path.parent.mkdir(parents=True, exist_ok=True)
            if self.path.exists() and not self.path.is_file():
                raise UserError(f"the journal {self.path} is not a file; name a file")
            opener = open_private if self._in_cache else None
            self._file = open(self.path, "a+b", buffering=0, opener=opener)
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            self._close()
            raise UserError(
                f"another search is writing to {self.path}; wait for it, or use another --journal"
            ) from error
        except OSError as error:
            self._give_up(error)
        return self

    def __exit__(self, *_: object) -> None:
        self._close()

    def load(self) -> None:
        """A last line without its end was cut short by a kill, and is dropped."""
        data = self._contents()
        if self._line(self._header).startswith(data):
            self.restart()
            return
        self._check_search(self._read_header(data))
        _, *lines, torn = data.split(b"\n")
        for number, line in enumerate(lines, start=2):
            try:
                self.entries += [_decoded(line)] if line.strip() else []
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                raise UserError(
                    f"{self.path}, line {number} is damaged ({error}); remove that line, "
                    "or start again with --fresh"
                ) from error
        self._write(b"", keep_bytes=len(data) - len(torn))

    def restart(self) -> None:
        """What was there is kept once more, with .old added to its name."""
        if (data := self._contents()) and not self._line(self._header).startswith(data):
            self._read_header(data)
            try:
                write_atomically(Path(f"{self.path}.old"), data, private=self._in_cache)
            except OSError as error:
                self._give_up(error)
        self.entries = []
        self._write(self._line(self._header), keep_bytes=0)

    def add(self, entry: JournalEntry) -> None:
        self.entries.append(entry)
        self._write(self._line(entry))

    def _contents(self) -> bytes:
        if self._file is None:
            return b""
        if os.fstat(self._file.fileno()).st_size > LIMIT_BYTES:
            raise UserError(
                f"{self.path} is larger than a journal's limit of {LIMIT_BYTES // MEBIBYTE} MiB; "
                "use another --journal"
            )
        self._file.seek(0)
        return self._file.read()

    def _read_header(self, data: bytes) -> JournalHeader:
        try:
            header = msgspec.json.decode(data[: data.index(b"\n")], type=JournalHeader)
        except (msgspec.DecodeError, ValueError):
            header = None
        if header is None or header.format != FORMAT:
            raise UserError(f"{self.path} is not a journal of tune; name another --journal")
        if header.version > VERSION:
            raise UserError(
                f"{self.path} is a journal of version {header.version} and this program reads "
                f"version {VERSION}; upgrade profile-codelet or name another --journal"
            )
        return header

    def _check_search(self, header: JournalHeader) -> None:
        theirs, ours = header.search, self._header.search
        if differing := [key for key in theirs | ours if theirs.get(key) != ours.get(key)]:
            raise UserError(
                f"{self.path} belongs to another search (it differs in {', '.join(differing)}); "
                "name another --journal, or start again with --fresh"
            )

    @staticmethod
    def _line(record: JournalHeader | JournalEntry) -> bytes:
        # A header's texts are made printable beforehand, and only ever compared.
        is_header = isinstance(record, JournalHeader)
        data = record if is_header else spell_bytes(msgspec.to_builtins(record))
        return msgspec.json.encode(data) + b"\n"

    def _write(self, data: bytes, keep_bytes: int | None = None) -> None:
        if self._file is None:
            return
        try:
            if keep_bytes is not None:
                self._file.truncate(keep_bytes)
            while data:
                data = data[self._file.write(data) :]
            os.fdatasync(self._file.fileno())
        except OSError as error:
            self._give_up(error)

    def _give_up(self, error: OSError) -> None:
        self.fault = f"cannot write the journal {self.path}: {error.strerror}"
        self._close()

    def _close(self) -> None:
        if self._file is not None:
            self._file.close()
            self._file = None


def _decoded(line: bytes) -> JournalEntry:
    entry: JournalEntry = msgspec.convert(restore_bytes(msgspec.json.decode(line)), JournalEntry)
    return entry
