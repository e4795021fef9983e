"""Reads a user's text file, however an editor, a shell or a spreadsheet saved it."""

import codecs
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from profile_codelet.profiler.model.errors import UserError

MEBIBYTE = 1 << 20

# UTF-32 comes first: its little-endian mark starts with UTF-16's.
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_SIGNATURES = (
    (b"PK\x03\x04", "a spreadsheet or a ZIP archive; save the sheet as CSV, or unpack it"),
    (b"\xd0\xcf\x11\xe0", "an Excel workbook; save the sheet as CSV"),
    (b"\x1f\x8b", "compressed with gzip; unpack it first"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd; unpack it first"),
    (b"\xfd7zXZ", "compressed with xz; unpack it first"),
    (b"\x7fELF", "a program; give a text file"),
    (b"%PDF-", "a PDF document; save its contents as plain text"),
)
_SNIFFED_BYTES = 4096
_CONTROL_BYTES = re.compile(rb"[\x01-\x06\x0e-\x19\x1c-\x1f]")
# Colour codes, padding, the marks of files that were joined, and the fences of pasted Markdown.
_CLUTTER = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00\x1a\u200b\ufeff]|^```[\w+-]*[ \t]*$", re.M)


@dataclass(frozen=True)
class TextFile:
    """Lines end in a line feed and keep their numbers. `notes` tell what had to be assumed."""

    text: str
    notes: tuple[str, ...] = ()


def read_text(path: Path, limit_bytes: int) -> str:
    """For callers that read only numbers and ASCII words, which no assumption can change."""
    return read_text_file(path, limit_bytes).text


def read_text_file(path: Path, limit_bytes: int) -> TextFile:
    """Raises UserError for a file that is missing, too large, empty or not text."""
    decoded = _decode(_read_bytes(path, limit_bytes), path)
    text = _CLUTTER.sub("", re.sub(r"\r*\n|\r", "\n", decoded.text))
    if not text.strip():
        raise UserError(f"{path} is empty; save or export it again")
    return TextFile(unicodedata.normalize("NFC", text), decoded.notes)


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
    return data


def _decode(data: bytes, path: Path) -> TextFile:
    for signature, description in _SIGNATURES:
        if data.startswith(signature):
            raise UserError(f"{path} is {description}")
    if encoding := _wide_encoding(data):
        try:
            return TextFile(data.decode(encoding))
        except UnicodeDecodeError as error:
            raise UserError(
                f"{path} is {encoding.upper()} text that is damaged at byte {error.start}; "
                "save it again"
            ) from error
    start = data[:_SNIFFED_BYTES]
    if len(_CONTROL_BYTES.findall(start)) > len(start) // 50:
        raise UserError(f"{path} is not a text file; save its contents as plain text or CSV")
    try:
        return TextFile(data.decode("utf-8"))
    except UnicodeDecodeError:
        note = f"{path} is not UTF-8 and was read as Windows-1252, so names may look wrong."
        text = data.removeprefix(codecs.BOM_UTF8).decode("cp1252", errors="replace")
        return TextFile(text, (note,))


def _wide_encoding(data: bytes) -> str | None:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if data.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows in the zero half of every ASCII character.
    start = data[:_SNIFFED_BYTES]
    even_zeros, odd_zeros = start[0::2].count(0), start[1::2].count(0)
    if abs(even_zeros - odd_zeros) > len(start) // 4:
        return "utf-16-be" if even_zeros > odd_zeros else "utf-16-le"
    return None
