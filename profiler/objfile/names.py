"""Readable names for symbols of C, C++, Fortran, Rust, Go and Numba."""

import re
from typing import NamedTuple

NAMELESS, NAMELESS_GENERATED = "sub_", "jit_"
"""What stands before the address of a function without a name, or before a hash of its code."""
_NAMELESS = re.compile(rf"{NAMELESS}[\da-f]{{3,}}|{NAMELESS_GENERATED}[\da-f]{{8}}(\.\d+)?")
_MAX_MANGLED_LENGTH = 4096
_GCC_REGION = re.compile(r"\._omp_fn\.(\d+)")
_CLANG_REGION = re.compile(r"\.?omp_outlined(?:_debug__|\.)*\.?(\d*)")
_CLANG_TASK = re.compile(r"\.omp_task_entry\.+(\d*)")
# What compilers add to the symbol of a function's copy or part, which shares the function's row.
_COMPILERS_SUFFIX = re.compile(
    r"""(
    \.(cold|part|isra|constprop|clone|lto_priv|localalias|llvm|__uniq|specialized|argprom|argelim
      |__part|_omp_fn|_omp_cpyfn|extracted|internalized)(\.\d+)*
    | \.?\.omp_(outlined|task_entry)[\w.]*
    | (?<=^cache_block_conv_[a-z]{2})\.\d+x\d+(dot)?  # The tiles of our own codelets.
    | ((?<=^nchw_multiply)|(?<=^nchw_multiply_dots))\.\dx\d
    )+$""",
    re.VERBOSE,
)
_SERIAL_NUMBER = re.compile(r"([^.]+)(\.\d+)")  # Of a nested function, or of LLVM's namesakes.
_COROUTINE_PARTS = (".resume", ".destroy", ".cleanup")
_GCC_COROUTINE = re.compile(r"_Z.*E\d+(_Z\w+|[a-z_A-Z]\w*)\.[fF]rame\.(actor|destroy)")
_GFORTRAN_MODULE = re.compile(r"__(\w+?)_MOD_(\w+)")
_INTEL_FORTRAN_MODULE = re.compile(r"([a-z]\w*?)_mp_(\w+)_")
_FLANG_MODULE = re.compile(r"_QM([a-z0-9_]+)P([a-z0-9_]+)")
_JULIA = re.compile(r"(?:julia|japi\d)_(.+)_\d+")
_WITH_SCRIPT = re.compile(r"(\w+:\S*) (?:.*/)?([^/]+:\d+(?::\d+)?)")  # V8's `JS:*f /a/b.js:1:2`.
_RUST_SYMBOL = re.compile(r"_ZN.*17h[0-9a-f]{16}E")
_RUST_HASH = re.compile(r"::h[0-9a-f]{16}$")
_RUST_ESCAPE = re.compile(r"\$(\w+)\$")
_RUST_ESCAPES = dict(SP="@", BP="*", RF="&", LT="<", GT=">", LP="(", RP=")", C=",")  # noqa: C408
_NUMBA_TAG = re.compile(r"\[abi:v\d+\]")
_NUMBA_ESCAPE = re.compile(r"_(3c|3e|24|2e|2d|20)")
_ABI_TAG = re.compile(r"\[abi:[^\]]*\]")
_OPERATOR = re.compile(
    r"\boperator(\(\)|\[\]|<=>|<<=?|>>=?|->\*?|[<>]=?| (?:new|delete)(?:\[\])?| [\w:]+(?: \w+)*)"
)
_LAMBDA = re.compile(r"'lambda\d*'|\$_\d+")
_INLINE_NAMESPACE = re.compile(r"(?<=std::)(__cxx11|__1)::|\(anonymous namespace\)::")
_QUALIFIERS = re.compile(r"( const| volatile| &&?)+(?=::|$)")
_BRACKETS = re.compile(r"([<>()])")


class Names(NamedTuple):
    short: str
    full: str


def is_nameless(symbol: str) -> bool:
    return bool(_NAMELESS.fullmatch(symbol))


def is_anonymous_region(symbol: str) -> bool:
    """Older clang names an OpenMP body without the function that it was taken from."""
    return symbol.startswith((".omp_outlined", ".omp_task_entry"))


def is_openmp_body(symbol: str) -> bool:
    return _region(symbol) is not None


def without_region(name: str) -> str:
    """From the name of an OpenMP body, that of the function that it was taken from."""
    return name.partition(" [OpenMP ")[0]


def names_of(symbol: str, enclosing_symbol: str | None = None) -> Names:
    """`enclosing_symbol` is for anonymous regions."""
    if symbol.endswith("@plt"):
        short, full = names_of(symbol.removesuffix("@plt"))
        return Names(f"{short}@plt", f"{full}@plt")
    base, suffix = _split_suffix(symbol)
    short, full = _demangle(base or enclosing_symbol or "")
    if region := _region(suffix):
        return Names(f"{short} {region}".lstrip(), f"{full} {region}".lstrip())
    return Names(short, full) if base else Names(symbol, symbol)


def go_names(symbol: str) -> Names:
    """Every dot is a part of the name. The short one has no folders before its package."""
    return Names(re.sub(r"^[^\[(]*/", "", symbol), symbol)


def generated_names(symbol: str) -> Names:
    """For a JIT compiler's name, whose numbers and dots are its own."""
    if julia := _JULIA.fullmatch(symbol):
        return Names(julia[1], symbol)
    if script := _WITH_SCRIPT.fullmatch(symbol):
        is_nameless = not script[1][-1].isalnum()
        return Names(f"{script[1]} {script[2]}" if is_nameless else script[1], symbol)
    return _demangle(symbol) if symbol.startswith(("_Z", "_R")) else Names(symbol, symbol)


def _split_suffix(symbol: str) -> tuple[str, str]:
    # Rust's older mangling writes `::` as `..`, and ends in a hash.
    if rust := _RUST_SYMBOL.match(symbol):
        return rust[0], symbol[rust.end() :]
    if symbol.startswith(("cfunc._ZN", "cpython._ZN")) or len(symbol) > _MAX_MANGLED_LENGTH:
        return symbol, ""
    known = _COMPILERS_SUFFIX.search(symbol)
    base = symbol[: known.start()] if known else symbol
    if numbered := _SERIAL_NUMBER.fullmatch(base):
        base = numbered[1]
    return base, symbol[len(base) :]


def _region(suffix: str) -> str | None:
    if found := _GCC_REGION.search(suffix) or _CLANG_REGION.search(suffix):
        return f"[OpenMP region {found[1] or 0}]"
    if found := _CLANG_TASK.search(suffix):
        return f"[OpenMP task {found[1] or 0}]"
    return None


def _demangle(symbol: str) -> Names:
    if symbol.startswith(("cfunc._ZN", "cpython._ZN")):
        wrapped = _demangle(symbol.partition(".")[2])
        return Names(f"{wrapped.short} [wrapper]", f"{wrapped.full} [wrapper]")
    if coroutine := _GCC_COROUTINE.fullmatch(symbol):
        return _demangle(coroutine[1])
    mangled, dot, variant = symbol.partition(".")
    if dot and not _RUST_SYMBOL.match(symbol) and (names := _demangle(mangled)).full != mangled:
        # A version for one CPU, such as `.avx2`, or a suffix that is new to us.
        tag = "" if dot + variant in _COROUTINE_PARTS else dot + variant
        return Names(names.short + tag, names.full + tag)
    for pattern in (_GFORTRAN_MODULE, _FLANG_MODULE, _INTEL_FORTRAN_MODULE):
        if found := pattern.fullmatch(symbol):
            return Names(*[f"{found[1]}::{found[2]}"] * 2)
    full = _library_demangle(symbol)
    if full is None:
        # A name from DWARF is not mangled, but has its template arguments.
        return Names(_shorten_cxx(symbol) if "<" in symbol[1:] else symbol, symbol)
    if symbol.startswith("_R") or _RUST_HASH.search(full):
        full = _unescape_rust(_RUST_HASH.sub("", full))
        return Names(_shorten_rust(full), full)
    if _NUMBA_TAG.search(full):
        return _numba_names(full)
    return Names(_shorten_cxx(full) or full, full)


def _library_demangle(symbol: str) -> str | None:
    if not symbol.startswith(("_Z", "_R")) or len(symbol) > _MAX_MANGLED_LENGTH:
        return None
    import pycxxfilt

    try:
        demangled: str | None = pycxxfilt.demangle(symbol)
    except ValueError:
        return None
    return demangled


def _shorten_cxx(full: str) -> str:
    """Without return type, parameters and template arguments."""
    text = _INLINE_NAMESPACE.sub("", _ABI_TAG.sub("", full))
    # Operators hold brackets that close nothing and spaces that part nothing.
    masks = str.maketrans("<>() ", "\1\2\3\4\5")
    text = _OPERATOR.sub(lambda found: found[0].translate(masks), text).replace("->", "")
    text = _QUALIFIERS.sub("", _outside_brackets(text)).rstrip()
    if "thunk to " not in text:
        text = text.rpartition(" ")[2].lstrip("*&")
    text = text.translate({mask: plain for plain, mask in masks.items()})
    return _LAMBDA.sub("{lambda}", text).replace("{lambda}::operator()", "{lambda}")


def _outside_brackets(text: str) -> str:
    kept, angles, parentheses = [], 0, 0
    for token in _BRACKETS.split(text):
        if token in ("(", ")"):
            parentheses += 1 if token == "(" else -1
        elif parentheses:
            continue
        elif token in ("<", ">"):
            angles += 1 if token == "<" else -1
        elif not angles:
            kept.append(token)
    return "".join(kept)


def _unescape_rust(path: str) -> str:
    def character(found: re.Match[str]) -> str:
        if re.fullmatch(r"u[0-9a-f]{2,4}", found[1]):
            return chr(int(found[1][1:], 16)).encode(errors="replace").decode()
        return _RUST_ESCAPES.get(found[1], found[0])

    return _RUST_ESCAPE.sub(character, re.sub(r"(^|(?<=::))_\$", "$", path)).replace("..", "::")


def _shorten_rust(full: str) -> str:
    """`<a::B<T> as c::D>::e::<U>` becomes `a::B::e`."""
    text = full.replace("->", "")
    if text.startswith("<"):
        depth = 0
        for index, character in enumerate(text):
            depth += (character == "<") - (character == ">")
            if depth == 0:
                text = text[1:index].partition(" as ")[0] + text[index + 1 :]
                break
    count = 1
    while count:
        text, count = re.subn(r"(::)?<[^<>]*>", "", text)
    return text or full


def _numba_names(demangled: str) -> Names:
    qualified, bracket, parameters = _ABI_TAG.sub("", demangled).partition("(")
    parts = [
        _NUMBA_ESCAPE.sub(lambda found: chr(int(found[1], 16)), part)
        for part in qualified.split("::")
    ]
    is_wrapper = parts[0] == "cpython"
    tag = " [wrapper]" if is_wrapper else ""
    return Names(parts[-1] + tag, ".".join(parts[is_wrapper:]) + bracket + parameters + tag)
