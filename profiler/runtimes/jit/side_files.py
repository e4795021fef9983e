"""The files in which a process names its code, if they are its own."""

import os
import pwd
import stat
from collections.abc import Set
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

from profile_codelet.profiler.runtimes.jit.entries import Entries

LARGEST_FILE_BYTES = 256 << 20
CLOCK_SLACK_S = 0.05  # Both a start and a file's time are known only to a tick.


@dataclass
class Owner:
    """What is known of the process."""

    users: Set[int]
    started_unix_s: float


class Parser(Protocol):
    entries: Entries

    def take(self, data: bytes, now_ns: int) -> int:
        """Returns how many bytes it has used. The rest comes again, with what follows it."""


class SideFile:
    """`name` is for messages. A file that is not there yet is looked for again."""

    def __init__(self, path: str, name: str, owner: Owner, parser: Parser) -> None:
        self._path, self._name, self._owner, self._parser = path, name, owner, parser
        self._descriptor: int | None = None
        self._refusal: str | None = None
        self._used_bytes = self._seen_bytes = 0

    @property
    def entries(self) -> Entries:
        return self._parser.entries

    @property
    def note(self) -> str | None:
        if self._refusal:
            return f"{self._name} was ignored: {self._refusal}."
        damage = self.entries.damage
        return damage and f"{self._name} {damage}, so names may be missing."

    def refresh(self, now_ns: int) -> None:
        if self._descriptor is None:
            self._open()
        if self._descriptor is None:
            return
        with suppress(OSError):
            size = os.fstat(self._descriptor).st_size
            if size < self._seen_bytes:  # It was written anew.
                self._used_bytes = self._seen_bytes = 0
            if size > LARGEST_FILE_BYTES:
                size = self._seen_bytes
                self.entries.damage = f"passes the limit of {LARGEST_FILE_BYTES >> 20} MiB"
            if size > self._seen_bytes and not self.entries.is_full:
                data = os.pread(self._descriptor, size - self._used_bytes, self._used_bytes)
                self._seen_bytes = size
                self._used_bytes += self._parser.take(data, now_ns)

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
        self._descriptor = None

    def _open(self) -> None:
        """Anyone can write to /tmp, and ids are used again."""
        try:
            self._refusal = self._objection(os.lstat(self._path))
            if self._refusal is None:
                self._descriptor = os.open(self._path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
                self._refusal = self._objection(os.fstat(self._descriptor))
        except FileNotFoundError:
            return
        except OSError as error:
            self._refusal = f"it could not be opened ({error.strerror})"
        if self._refusal:
            self.close()

    def _objection(self, status: os.stat_result) -> str | None:
        if not stat.S_ISREG(status.st_mode):
            return "it is no plain file"
        if status.st_uid not in self._owner.users:
            return f"it belongs to {_user_name(status.st_uid)}, and the process does not"
        if status.st_mtime < self._owner.started_unix_s - CLOCK_SLACK_S:
            return "it was last written before the run began"
        return None


def _user_name(uid: int) -> str:
    with suppress(KeyError):
        return pwd.getpwuid(uid).pw_name
    return f"user {uid}"
