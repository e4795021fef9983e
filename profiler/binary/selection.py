"""Picks the functions of a binary whose loop nests are to be shown."""

import difflib
import re
from fnmatch import fnmatchcase

from profile_codelet.profiler.binary.binary import Binary
from profile_codelet.profiler.binary.garbage import without_cycle_collection
from profile_codelet.profiler.model.code import Function
from profile_codelet.profiler.objfile.code_symbols import Extent
from profile_codelet.profiler.objfile.errors import DAMAGE, BinaryError
from profile_codelet.profiler.objfile.names import Names

MAX_WHOLE_BINARY_BYTES = 16 << 20
_SUGGESTIONS = 3
_CPU_VERSION = re.compile(
    r"\.(default|resolver|ifunc|simdclone|(arch_|avx|ss+e|fma|bmi|popcnt|_M)\w*)(\.\d+)*$"
)
_MAX_NAMES_COMPARED = 20_000


@without_cycle_collection()
def select_functions(binary: Binary, name: str | None) -> list[Function]:
    """Those that `name` matches best, or without a name all that have loops."""
    path = binary.image.path
    code_bytes = sum(end - start for start, end in binary.elf.code_ranges)
    if not code_bytes:
        raise BinaryError(f"{path} holds no machine code; {_remedy_for_no_code(binary)}")
    if name is None and code_bytes > MAX_WHOLE_BINARY_BYTES:
        raise BinaryError(
            f"{path} holds {code_bytes >> 20} MiB of code, over the {MAX_WHOLE_BINARY_BYTES >> 20} "
            "MiB that are listed whole; pick some with --function NAME or a pattern like 'gemm*'"
        )
    try:
        if name is None:
            return [function for function in binary.functions() if function.loops]
        return list(binary.functions(_best_matches(binary, name)))
    except BinaryError:
        raise
    except DAMAGE as error:
        raise BinaryError(f"{path} is a damaged ELF file; rebuild it") from error


def _remedy_for_no_code(binary: Binary) -> str:
    if any(section.name.startswith(".gnu.lto_") for section in binary.elf.sections):
        return "link it, or compile without -flto"
    return "name the binary that it belongs to" if binary.has_lines else "name another file"


def _best_matches(binary: Binary, name: str) -> set[Extent]:
    """A function brings its clones and outlined bodies along. Any of its aliases finds it."""
    named = list(binary.names())
    for matches in (_is_named, _ends_in, _fits_pattern):
        if found := {extent for extent, symbol, names in named if matches(name, symbol, names)}:
            return found
    known = {names.short for _, _, names in named}
    nearest = sorted(short for short in known if name.lower() in short.lower())[:_SUGGESTIONS]
    if not nearest and len(known) <= _MAX_NAMES_COMPARED:
        nearest = difflib.get_close_matches(name, known, _SUGGESTIONS)
    remedy = f"did you mean {' or '.join(nearest)}?" if nearest else "it may have been inlined"
    raise BinaryError(f"{binary.image.path} has no function {name!r}; {remedy}")


def _is_named(name: str, symbol: str, names: Names) -> bool:
    return name in (symbol, *names, _family(names))


def _family(names: Names) -> str:
    """Without what marks an OpenMP body, or a version for one CPU."""
    return _CPU_VERSION.sub("", names.short.partition(" [")[0])


def _ends_in(name: str, symbol: str, names: Names) -> bool:
    """Without namespace or module, or as in Fortran: in any case, without the added underscore."""
    short, endings = _family(names), (f"::{name}", f"::{name.lower()}", f".{name}")
    return short.endswith(endings) or short == f"{name.lower()}_"


def _fits_pattern(name: str, symbol: str, names: Names) -> bool:
    return fnmatchcase(names.short, name)
