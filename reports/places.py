"""What is said of a loop beside its name: where it was written, and what the compiler made."""

from pathlib import PurePosixPath

from profile_codelet.profiler.model.profile import Row


def inlined_from(row: Row) -> str | None:
    """The function that the loop was written in, unless the row already names it."""
    written_in = row.source.inlined_from if row.source else None
    return None if written_in == row.function else written_in


def main_part_id(row: Row) -> int | None:
    """For a remainder or a version, the id of the main loop of the same statement."""
    return None if row.part_of == row.loop_id else row.part_of


def shape_notes(row: Row) -> list[str]:
    """`remainder of Loop 3`, `irreducible`."""
    notes: list[str] = []
    if row.part:
        main = main_part_id(row)
        name = "main version" if row.part == "version" else row.part
        notes.append(name if main is None else f"{row.part} of Loop {main}")
    return notes + ["irreducible"] * row.irreducible


def notes_text(row: Row) -> str:
    """` (vector body, inlined from axpy)`, or nothing."""
    written_in = inlined_from(row)
    notes = shape_notes(row) + ([f"inlined from {written_in}"] if written_in else [])
    return f" ({', '.join(notes)})" if notes else ""


def marks_text(row: Row) -> str:
    """` (remainder)`, for a flat list, in which the main loop of a statement needs no mark."""
    marks: list[str] = [row.part] if row.part and main_part_id(row) is not None else []
    marks += ["irreducible"] * row.irreducible
    return f" ({', '.join(marks)})" if marks else ""


def statement_place(row: Row) -> str:
    """`k.c:12`, or the address where there are no lines."""
    if row.source is None:
        return "" if row.address is None else f"{row.address:#x}"
    return f"{PurePosixPath(row.source.file).name}:{row.source.line}"


def short_function(row: Row) -> str:
    """The one that the loop was written in."""
    return unqualified(inlined_from(row) or row.function)


def unqualified(function: str) -> str:
    """`solve [OpenMP region 0]` for `physics::Grid<a::b>::solve [OpenMP region 0]`."""
    depth = start = 0
    for index, character in enumerate(function):
        depth += (character in "<([{") - (character in ">)]}")
        if not depth and function.startswith("::", index):
            start = index + 2
    return function[start:] or function
