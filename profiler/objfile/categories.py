"""What kind of work a function does, from the names of its library and its symbol."""

import os
import re
from functools import cache

from profile_codelet.profiler.model.code import Function
from profile_codelet.profiler.model.recording import Module
from profile_codelet.profiler.objfile.elf import ElfFile
from profile_codelet.profiler.objfile.library_sources import is_library_source, is_own_file

_Rules = tuple[tuple[str, str], ...]

_BY_KIND = {"kernel": "System", "vdso": "System", "jit": "Exe", "compiler": "JIT compile"}

# Matched at the start of the file's name. Wheels add prefixes and hashes to what they bundle.
PARALLEL_RUNTIME_LIBRARIES: _Rules = (
    ("OMP", r"lib(gomp|omp|iomp5|omptarget|nvomp|tbb)\b|(omppool|tbbpool|workqueue)\.cpython"),
    ("MPI", r"lib(mpi(ch|fort|cxx|_\w+)?\w*|open-(pal|rte)|pmi\w*|uc[mpst]|fabric|psm2?)\b|mca_"),
)
C_LIBRARY = r"libc(\.so|-\d|\.musl)|ld-musl"
PTHREAD_LIBRARY = r"libpthread\b"
_BY_LIBRARY: _Rules = (
    ("JIT compile", r"libllvmlite"),
    ("Python", r"(lib)?(python|pypy)[\d.]*[dmt]*(\.so|-c|$)|_dispatcher\.cpython"),
    *PARALLEL_RUNTIME_LIBRARIES,
    (
        "Math",
        r"lib(m|mvec|quadmath|imf|svml|amdlibm|alm|sleef\w*|gsl\w*|dnnl|mkl\w*|fftw\w*|armpl\w*"
        r"|\w*blas\w*|\w*lapack\w*|blis\w*|flame|[st]?atlas)\b",
    ),
    ("Pthread", PTHREAD_LIBRARY),
    ("Memory", r"lib(jemalloc|tcmalloc\w*|mimalloc|tbbmalloc\w*)\b|_nrt_python\."),
    ("IO", r"lib(hdf5\w*|netcdf\w*|aio|uring)\b"),
    ("System", r"ld-(linux|musl|\d)|lib(dl|rt|gcc_s)\b"),
)
_LANGUAGE_RUNTIME = r"lib(stdc\+\+|c\+\+(abi)?|gfortran)[.-]"

# Each alternative is plain text up to any `[`: symbol tables are searched for those prefixes.
PARALLEL_RUNTIME_SYMBOLS: _Rules = (
    ("OMP", r"GOMP_|gomp_|__kmp_|__kmpc_|omp_get_|omp_set_"),
    ("MPI", r"MPI[A-Z]*_|PMPI[A-Z]*_|ompi_|opal_"),
)
# Names that only a runtime uses, so they hold wherever it is linked in.
_BY_RESERVED_NAME: _Rules = (
    ("Math", r"numba_(c?pow|c?exp|c?log|c?sqrt|l?gamma|erf|ldexp|frexp|fmod|xx|ez_|raw_)"),
    *PARALLEL_RUNTIME_SYMBOLS,
    (
        "Math",
        r"cblas_|LAPACKE_|mkl_|fftw[fl]?_|__svml_|_ZGV[a-z][NM]|_gfortran_matmul|"
        r"[sdcz](gemm|gemv|trsm|trmm|dot|axpy|scal)_(kernel|[io][nt]copy|beta|[nt]{1,2}\b|k\b)",
    ),
    ("Memory", r"_Z(n[wa]m|d[la]Pv)|__rust_(de|re)?alloc|_intel_fast_mem"),
    ("IO", r"_gfortran_(st|transfer)_|_ZNK?S(o|i|t\d+(basic_(filebuf|[io]?f?stream)|num_[gp]))"),
    ("String", r"_gfortran_(string_|compare_string|concat_string)"),
)

# Matched against the C library's names, without their decorations.
_C_DECORATIONS = (
    r"^(_*(GI|libc|new|ieee754)_)*_*|(64)?(_nocancel|_unlocked|_chk|_internal)?(@plt)?$"
)
_BY_C_NAME: _Rules = (
    ("IO", r"IO_|(isoc\d+_)?v?[fd]?w?(printf|scanf)(_|$)|printf_|mpn_|(over|under|u)flow$"),
    (
        "IO",
        r"(p?(read|write)v?|open(at|dir)?|close|lseek|[fl]?stat(at)?|f(data)?sync|ioctl|fcntl"
        r"|f(open|close|read|write|flush|seeko?|tello?|[gp][eu]t[cs])|puts|(get|put)(c|char)"
        r"|get(line|delim|dents)|readdir|(send|recv)(to|from|msg|file)?|p?poll|p?select|epoll_\w+)$",
    ),
    (
        "Memory",
        r"w?mem(p?cpy|move|set|cmp|r?chr|align)|rawmemchr|b(zero|copy|cmp)|(explicit_)bzero"
        r"|(int_|sys)?(malloc|c?free|calloc|realloc|memalign)(_|$)|posix_memalign|aligned_alloc"
        r"|tcache_|unlink_chunk|arena_|alloc_perturb|(m(un|re)?map|s?brk|madvise|mprotect)$",
    ),
    (
        "String",
        r"(str|stp|wcs|wcp)(n?(len|cpy|cat|(case)?cmp)|r?chr|(case)?str|c?spn|pbrk|to|n?dup|coll|sep)"
        r"|memmem|v?(sn?|as)printf|(isoc\d+_)?v?sscanf|ato(f|i|ll?)$|r?index$|to(low|upp)er|mbr?to"
        r"|reg(comp|exec)|re_",
    ),
    ("Pthread", r"pthread_|lll_|futex_|sem_|nptl_|start_thread|(mtx|cnd|thrd)_"),
    (
        "Math",
        r"(a?(sin|cos|tan)h?|sincos|atan2|exp(2|10|m1)?|log(2|10|1p)?|pow|sqrt|cbrt|hypot|erfc?"
        r"|[lt]gamma|fmod|floor|ceil|l*round|l*rint|trunc|ldexp|frexp|modf|scalbn|branred)[fl]?"
        r"(_(fma4?|avx2?|sse\w+|finite|r|c))?$|s?rand(om)?(_r)?$|[dejlmn]rand48",
    ),
)
_INSTALLED = (
    r"^/(usr/)?(local/)?lib|/(site|dist)-packages/|/(envs/[^/]+|\w*(conda|forge|mamba)\d?)/lib/"
)


def categorise(module: Module, elf: ElfFile | None, function: Function) -> str:
    """`elf` is None for a module that could not be read."""
    if module.kind == "jit" and function.symbol.startswith("NRT_"):
        return "Memory"
    if module.kind == "anonymous" and os.path.isabs(function.file or ""):
        return "Others" if is_library_source(function.file or "") else "Exe"
    if module.kind != "file":
        return _BY_KIND.get(module.kind, "Others")
    name, symbol = os.path.basename(module.path), function.symbol
    if re.match(C_LIBRARY, name):
        return _of_c_function(symbol) or "System"
    if category := _first_match(_BY_LIBRARY, name):
        return category
    if "/lib-dynload/" in module.path:
        return "Python"
    installed = re.search(_INSTALLED, module.path) or re.match(_LANGUAGE_RUNTIME, name)
    is_installed = installed or _is_in_conda_environment(module.path)
    is_users = not is_installed or is_own_file(module.path) or (elf is not None and elf.is_program)
    if is_users and function.file and not is_library_source(function.file):
        return "Exe"
    category = _first_match(_BY_RESERVED_NAME, symbol)
    if category is None and elf is not None and elf.is_static_program:
        category = _of_c_function(symbol)
    return category or ("Exe" if is_users else "Others")


@cache
def _is_in_conda_environment(path: str) -> bool:
    prefix, found, _ = path.rpartition("/lib/")
    return bool(found) and os.path.isdir(f"{prefix}/conda-meta")


def _of_c_function(symbol: str) -> str | None:
    return _first_match(_BY_C_NAME, re.sub(_C_DECORATIONS, "", symbol.partition(".")[0]))


def _first_match(rules: _Rules, text: str) -> str | None:
    return next((category for category, pattern in rules if re.match(pattern, text)), None)
