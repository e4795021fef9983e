"""The saved profile: one line that names the format and its version, then gzipped JSON."""

import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import msgspec

from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.model.profile import Profile, Trace
from profile_codelet.profiler.model.text import without_stray_bytes
from profile_codelet.profiler.storage.profile_checks import (
    DamageError,
    check_profile,
    check_trace,
)
from profile_codelet.profiler.storage.profile_size import DecodedSize, check_timelines

VERSION = 1
FIRST_LINE = re.compile(rb"profile-codelet profile (\d{1,9})\n")
MOST_UNPACKED_MIB = 256
READ_BYTES = 1 << 14
GZIP_STREAM = 16 + zlib.MAX_WBITS


class _BareRun(msgspec.Struct):
    trace: Trace


class _BareProfile(msgspec.Struct):
    """Decoding into this skips the rows."""

    runs: tuple[_BareRun, ...]


Decoded = TypeVar("Decoded", Profile, _BareProfile)


def encode_profile(profile: Profile) -> bytes:
    try:
        body = msgspec.json.encode(profile)
    except UnicodeEncodeError:
        body = msgspec.json.encode(without_stray_bytes(msgspec.to_builtins(profile)))
    if len(body) > MOST_UNPACKED_MIB << 20:
        raise UserError(
            f"the profile would unpack to more than the limit of {MOST_UNPACKED_MIB} MiB; "
            "export it as .json or .html, or merge fewer ranks"
        )
    return b"profile-codelet profile %d\n" % VERSION + gzip.compress(body, 5, mtime=0)


def load_profile(path: str | Path) -> Profile:
    with _naming_faults(Path(path)):
        profile = _decode(Path(path), Profile)
        check_profile(profile)
        return profile


def load_traces(path: str | Path) -> list[Trace]:
    """The evidence of each run, for callers that will compute their own rows."""
    with _naming_faults(Path(path)):
        traces = [run.trace for run in _decode(Path(path), _BareProfile).runs]
        for trace in traces:
            check_trace(trace)
        return traces


@contextmanager
def _naming_faults(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error
    except MemoryError as error:
        raise UserError(f"{path} does not fit in memory; raise `ulimit -v`") from error
    except RecursionError as error:
        raise UserError(f"{path} is nested far deeper than any profile") from error
    except (zlib.error, msgspec.DecodeError, UnicodeDecodeError, DamageError) as error:
        raise UserError(f"{path} is damaged ({error}); copy or record it again") from error


def _decode(path: Path, kind: type[Decoded]) -> Decoded:
    with path.open("rb") as file:
        _check_first_line(path, file.readline(64))
        unpacker = zlib.decompressobj(GZIP_STREAM)
        body, size = bytearray(), DecodedSize(path)
        while not unpacker.eof:
            chunk = file.read(READ_BYTES)
            if not chunk:
                raise UserError(f"{path} is truncated; copy or record it again")
            body += (text := unpacker.decompress(chunk))
            size.add(chunk, text)
            if len(body) > MOST_UNPACKED_MIB << 20:
                raise UserError(f"{path} unpacks to more than the limit of {MOST_UNPACKED_MIB} MiB")
    size.check()
    decoded = msgspec.json.decode(body, type=kind)
    check_timelines(path, (run.trace for run in decoded.runs), len(body))
    return decoded


def _check_first_line(path: Path, line: bytes) -> None:
    found = FIRST_LINE.fullmatch(line)
    if found and int(found[1]) > VERSION:
        raise UserError(
            f"{path} has format version {int(found[1])}, from a newer profile-codelet; "
            f"this one reads up to version {VERSION}, so upgrade it"
        )
    if found:
        return
    if not line:
        raise UserError(f"{path} is empty")
    if b"profile-codelet profile ".startswith(line.rstrip(b"0123456789")) and line[0:1] == b"p":
        raise UserError(f"{path} is truncated; copy or record it again")
    if FIRST_LINE.fullmatch(line.replace(b"\r", b"")):
        raise UserError(f"{path} is damaged: its line ends were converted; copy it in binary mode")
    hint = "a JSON export can't be read back, so " if line.lstrip().startswith(b"{") else ""
    raise UserError(f"{path} is not a saved profile; {hint}save one with `-o NAME.profile`")
