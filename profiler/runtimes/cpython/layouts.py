"""Where each version of CPython keeps the fields that lead to its frames."""

import struct
from typing import NamedTuple

ABSENT = (1 << 64) - 1
OLDEST_MINOR, NEWEST_MINOR = 11, 15
OFFSETS_BYTES = 1024
"""So much of `_PyRuntime` holds the offsets that 3.13 and later publish."""

_RELEASE_CANDIDATE = 0xC


class Layout(NamedTuple):
    """Offsets in bytes, as in watcher.h. Each name starts with the structure's."""

    first_interpreter: int  # In `_PyRuntime`.
    next_interpreter: int
    first_thread: int
    next_thread: int
    thread_id: int
    thread_frame: int  # Before 3.13 it leads to a `_PyCFrame`, which has the frame.
    cframe_frame: int
    frame_code: int
    frame_caller: int
    frame_instruction: int
    frame_owner: int
    frame_is_entry: int  # Later versions mark an entry by a frame of its own.
    frame_copy: int  # Free-threaded: which of `code_copies` the frame runs.
    code_file: int
    code_name: int
    code_lines: int
    code_first_line: int
    code_instructions: int
    code_copies: int
    object_type: int
    text_kind_shift: int  # In bits, within a string's state.
    ascii_start: int
    text_start: int

    def packed(self) -> bytes:
        return struct.pack(f"={len(self)}Q", *self)


# fmt: off
_FIXED = {
    11: Layout(
        first_interpreter=40, next_interpreter=0, first_thread=16,
        next_thread=8, thread_id=160, thread_frame=56, cframe_frame=8,
        frame_code=32, frame_caller=48, frame_instruction=56, frame_owner=69,
        frame_is_entry=68, frame_copy=ABSENT,
        code_file=112, code_name=128, code_lines=136, code_first_line=72,
        code_instructions=184, code_copies=ABSENT,
        object_type=8, text_kind_shift=2, ascii_start=48, text_start=72,
    ),
    12: Layout(
        first_interpreter=40, next_interpreter=0, first_thread=72,
        next_thread=8, thread_id=144, thread_frame=56, cframe_frame=0,
        frame_code=0, frame_caller=8, frame_instruction=56, frame_owner=70,
        frame_is_entry=ABSENT, frame_copy=ABSENT,
        code_file=112, code_name=128, code_lines=136, code_first_line=68,
        code_instructions=192, code_copies=ABSENT,
        object_type=8, text_kind_shift=2, ascii_start=40, text_start=56,
    ),
}
# fmt: on

# The word of `_Py_DebugOffsets` that holds each offset, in 3.13, 3.14 and 3.15.
_FIRST_PUBLISHING_MINOR = 13
_VERSION_WORD, _FREE_THREADED_WORD = 1, 2
_WORDS = {
    "first_interpreter": (5, 5, 5),
    "next_interpreter": (8, 8, 8),
    "first_thread": (9, 9, 9),
    "next_thread": (21, 24, 24),
    "thread_id": (25, 28, 31),
    "thread_frame": (23, 26, 26),
    "frame_code": (30, 33, 41),
    "frame_caller": (29, 32, 40),
    "frame_instruction": (31, 34, 42),
    "frame_owner": (33, 36, 44),
    "code_file": (35, 40, 48),
    "code_name": (37, 42, 50),
    "code_lines": (38, 43, 51),
    "code_first_line": (39, 44, 52),
    "code_instructions": (43, 48, 56),
    "object_type": (45, 51, 59),
    "ascii_start": (70, 80, 92),
}
_WORDS_OF_COPIES = {14: (38, 49), 15: (46, 57)}
_UTF8_FIELDS_BYTES = 16


def version_text(version: int) -> str:
    """Of a `PY_VERSION_HEX`."""
    level = {0xA: "a", 0xB: "b", 0xC: "rc"}.get(version >> 4 & 0xF)
    numbers = f"{version >> 24}.{version >> 16 & 0xFF}.{version >> 8 & 0xFF}"
    return f"{numbers}{level}{version & 0xF}" if level else numbers


def layout_of(version: int, runtime: bytes) -> Layout | None:
    """`runtime` is the start of `_PyRuntime`. Before its release candidates a layout may change."""
    minor = version >> 16 & 0xFF
    is_known = version >> 24 == 3 and OLDEST_MINOR <= minor <= NEWEST_MINOR
    if not is_known or version >> 4 & 0xF < _RELEASE_CANDIDATE:
        return None
    if minor in _FIXED:
        return _FIXED[minor]
    words = memoryview(runtime.ljust(OFFSETS_BYTES, b"\0")).cast("Q")
    if words[_VERSION_WORD] != version:
        return None
    offsets = {name: words[at[minor - _FIRST_PUBLISHING_MINOR]] for name, at in _WORDS.items()}
    copies = _WORDS_OF_COPIES.get(minor) if words[_FREE_THREADED_WORD] else None
    return Layout(
        **offsets,
        cframe_frame=ABSENT,
        frame_is_entry=ABSENT,
        frame_copy=words[copies[0]] if copies else ABSENT,
        code_copies=words[copies[1]] if copies else ABSENT,
        text_kind_shift=8 if copies else 2,
        text_start=(offsets["ascii_start"] + _UTF8_FIELDS_BYTES) % (1 << 64),
    )
