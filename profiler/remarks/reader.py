"""Opens a file of remarks, within limits, and tells its format by its contents."""

import gzip
import os
import re
import stat
import zlib
from collections.abc import Container
from pathlib import Path

from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.remarks.build_log import read_build_log
from profile_codelet.profiler.remarks.clang_record import read_clang_record
from profile_codelet.profiler.remarks.decisions import RemarksFile
from profile_codelet.profiler.remarks.gcc_record import read_gcc_record
from profile_codelet.profiler.storage.text import MEBIBYTE, decode, read_text_file

MAX_RECORD_BYTES = 256 * MEBIBYTE
MAX_LOG_BYTES = 64 * MEBIBYTE
_HEAD_BYTES = 1024
_GZIP, _BITSTREAM = b"\x1f\x8b", b"RMRK"
_BEST_RATIO = 1032  # Of deflate.
_JSON = re.compile(r'\s*\[\s*\{\s*"(format|generator)"')
_YAML = re.compile(r"--- !\w+\s+Pass:")
_SMALLER_JSON = "build with -fopt-info-vec-optimized-missed=FILE instead"
_SMALLER_YAML = "add -foptimization-record-passes=loop-vectorize"
_SMALLER_LOG = "give only the part for the hot files"


def read_remarks(path: Path, wanted: Container[str]) -> RemarksFile:
    """Of a record, only the `wanted` symbols' decisions. Raises UserError for a bad file."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise UserError(f"{path} is not an ordinary file; save the remarks to one")
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
        if head.startswith(_BITSTREAM):
            raise UserError(
                f"{path} is in LLVM's bitstream format; build with -fsave-optimization-record=yaml"
            )
        if head.startswith(_GZIP):
            return read_gcc_record(_unpacked(path), wanted)
        beginning = decode(head)[0]
        if _JSON.match(beginning):
            _require_size(path, status.st_size, MAX_RECORD_BYTES, _SMALLER_JSON)
            return read_gcc_record(decode(path.read_bytes())[0], wanted)
        if _YAML.search(beginning):
            _require_size(path, status.st_size, MAX_RECORD_BYTES, _SMALLER_YAML)
            return read_clang_record(decode(path.read_bytes())[0], wanted)
        _require_size(path, status.st_size, MAX_LOG_BYTES, _SMALLER_LOG)
        if not head:  # Compilers leave an empty file when they have nothing to say.
            return RemarksFile(())
        return read_build_log(read_text_file(path, MAX_LOG_BYTES).text)
    except (ValueError, EOFError, RecursionError, zlib.error, gzip.BadGzipFile) as error:
        raise UserError(f"{path} is a damaged optimisation record ({error}); rebuild") from error
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}; check the path") from error
    except MemoryError as error:
        raise UserError(f"{path} does not fit in memory; free some, or give a log") from error


def _unpacked(path: Path) -> bytes:
    with gzip.open(path) as file:
        if not _JSON.match(file.peek(_HEAD_BYTES).decode("latin_1")):
            raise UserError(f"{path} is compressed, and no record of gcc's; unpack it first")
        # The trailer has the size, modulo 4 GiB. In a file that was cut short it is any number.
        packed_bytes = os.fstat(file.fileno()).st_size
        size = int.from_bytes(os.pread(file.fileno(), 4, packed_bytes - 4), "little")
        if size <= packed_bytes * _BEST_RATIO:
            _require_size(path, size, MAX_RECORD_BYTES, _SMALLER_JSON)
        data = file.read(MAX_RECORD_BYTES + 1)
    _require_size(path, len(data), MAX_RECORD_BYTES, _SMALLER_JSON)
    return data


def _require_size(path: Path, size: int, limit: int, remedy: str) -> None:
    if size > limit:
        raise UserError(
            f"{path} holds more than the limit of {limit / MEBIBYTE:.3g} MiB of remarks; {remedy}"
        )
