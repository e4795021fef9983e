"""Reads a user's text file, however an editor, a shell or a spreadsheet saved it."""

import re
import unicodedata
from pathlib import Path
from typing import NamedTuple

from profile_codelet.profiler.model.errors import UserError

MEBIBYTE = 1 << 20

# Latin-1 takes the five bytes that Windows-1252 leaves undefined, so any bytes have a match.
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]
_BINARY_SIGNATURES = {
    b"PK\x03\x04": "a spreadsheet or a ZIP archive; save the sheet as CSV, or unpack it",
    b"\xd0\xcf\x11\xe0": "an Excel workbook; save the sheet as CSV",
    b"\x1f\x8b": "compressed with gzip; unpack it first",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; unpack it first",
    b"\xfd7zXZ": "compressed with xz; unpack it first",
    b"\x7fELF": "a program; give a text file",
    b"%PDF-": "a PDF document; save its contents as plain text",
}
_CONTROL_CHARACTER = re.compile(r"[\x01-\x06\x0e-\x19\x1c-\x1f]")
# Colour codes, padding, the marks of files that were joined, and the fences of pasted Markdown.
_CLUTTER = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x1a\u200b\ufeff]|ï»¿|^```[\w+-]*[ \t]*$", re.M)


class TextFile(NamedTuple):
    text: str  # Lines end in a line feed and keep their numbers.
    notes: tuple[str, ...]  # What had to be assumed.


def decode(data: bytes) -> tuple[str, str]:
    """The text and the name of its encoding."""
    from charset_normalizer import from_bytes

    # The library's guess from letter statistics goes wrong on numbers and code, even in valid
    # UTF-8. With one byte to sample, it goes by the byte-order mark and by what decodes.
    match = from_bytes(
        data,
        cp_isolation=_ENCODINGS,
        steps=1,
        chunk_size=1,
        threshold=float("inf"),
        preemptive_behaviour=False,
    )[0]
    return str(match), match.encoding


def read_text_file(path: Path, limit_bytes: int) -> TextFile:
    """Raises UserError for a file that is missing, too large, empty or not text."""
    text, encoding = decode(_read_bytes(path, limit_bytes))
    controls = len(_CONTROL_CHARACTER.findall(text))
    if controls > len(text) // 50:
        raise UserError(f"{path} is not a text file; save its contents as UTF-8 text or CSV")
    text = _CLUTTER.sub("", re.sub(r"\r*\n|\r", "\n", text.replace("\0", "")))
    if not text.strip():
        raise UserError(f"{path} is empty; save or export it again")
    notes = []
    if not encoding.startswith(("ascii", "utf")):
        notes.append(f"{path} is not UTF-8 and was read as Windows-1252, so names may look wrong.")
    elif controls:
        notes.append(f"{path} holds control characters, so names may look wrong; save it as UTF-8.")
    return TextFile(unicodedata.normalize("NFC", text), tuple(notes))


def _read_bytes(path: Path, limit_bytes: int) -> bytes:
    try:
        with path.open("rb") as file:
            # A pipe or a device has no size to ask for.
            data = file.read(limit_bytes + 1)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}; check the path") from error
    if len(data) > limit_bytes:
        raise UserError(
            f"{path} is larger than the limit of {limit_bytes / MEBIBYTE:.3g} MiB; "
            "give only the part that holds the measurements"
        )
    for signature, description in _BINARY_SIGNATURES.items():
        if data.startswith(signature):
            raise UserError(f"{path} is {description}")
    return data
