"""Slow programs, each with the finding that it must get and the build that mends it."""

import platform
from pathlib import Path
from typing import NamedTuple

from tests.support import programs
from tests.support.mpi import MPICH
from tests.support.tools import FIXTURES

NUMBA_KERNELS = FIXTURES / "findings" / "kernels.py"
NUMBA_KINDS = ("reduction", "divide", "stride")
HAS_AVX2 = platform.machine() == "x86_64" and " avx2" in Path("/proc/cpuinfo").read_text()
AVX2 = "-march=x86-64-v3" if HAS_AVX2 else ""


class Mend(NamedTuple):
    kind: str
    source: str
    slow_flags: str
    mended_flags: str
    needs_avx2: bool = False
    threaded: bool = False
    compiler: str | None = None
    needs_work: bool = False  # It rests on counts, which take perf's rate of samples.
    needs_ceilings: bool = False

    def command(self, mended, seconds):
        """The program prints the time that its work took."""
        flags = (self.mended_flags if mended else self.slow_flags).split()
        compiler, launcher = self.compiler, []
        if self.kind == "mpi_wait":
            compiler, launcher = MPICH.compiler(), MPICH.launcher(2)
        program = programs.build(f"findings/{self.source}", "-g", *flags, "-lm", compiler=compiler)
        return [*launcher, program, seconds]


def _by_macro(kind, source, flags, **options):
    return Mend(kind, source, flags, f"{flags} -DMENDED", **options)


MENDS = (
    Mend("reduction", "reduction.c", f"-O3 {AVX2}", f"-O3 {AVX2} -ffast-math"),
    Mend(
        "accumulators",
        "reduction.c",
        f"-O3 {AVX2} -ffast-math",
        f"-O3 {AVX2} -ffast-math -DPARTS=64",
        True,
    ),
    Mend("scalar", "polynomial.c", "-O2 -fno-tree-vectorize", f"-O3 {AVX2}"),
    Mend("narrow_vectors", "polynomial.c", "-O3", f"-O3 {AVX2}", needs_avx2=True),
    Mend("unoptimised", "polynomial.c", "-O0", "-O2"),
    Mend("spills", "spills.c", f"-O2 {AVX2} -DROWS=24", f"-O2 {AVX2} -DROWS=12", needs_avx2=True),
    Mend("scalar_math", "exponential.c", "-O2", f"-O3 {AVX2} -ffast-math", needs_avx2=True),
    _by_macro("divide", "divide.c", f"-O3 {AVX2}"),
    _by_macro("stride", "stride.c", f"-O3 {AVX2}"),
    _by_macro("stride", "product.c", "-O2"),
    _by_macro("gather", "gather.c", f"-O3 {AVX2} -mtune=skylake", needs_avx2=True),
    Mend("tiny_call", "helper.c", "-O2 -fno-inline", "-O2"),
    _by_macro("allocation", "temporaries.c", "-O2"),
    _by_macro("pointer_chase", "chase.c", "-O2"),
    _by_macro("promotion", "promotion.c", f"-O3 {AVX2}"),
    _by_macro("recurrence", "smoothing.c", "-O2"),
    _by_macro("page_faults", "faults.c", "-O2", needs_work=True),
    _by_macro("search", "search.c", "-O2", needs_work=True),
    _by_macro("branches", "coin.c", "-O2", needs_work=True),
    _by_macro("outer_loop", "sweeps.c", "-O2", needs_work=True),
    _by_macro("outer_loop", "pairs.c", f"-O3 {AVX2}", compiler="clang", needs_work=True),
    _by_macro("few_trips", "rows.c", f"-O3 {AVX2}", compiler="clang", needs_work=True),
    _by_macro("memory_bandwidth", "triad.c", f"-O3 {AVX2}", needs_ceilings=True),
    _by_macro("cache_misses", "lookups.c", "-O2", needs_ceilings=True),
    _by_macro("imbalance", "imbalance.c", "-O2 -fopenmp", threaded=True),
    # GCC would vectorise the serial loop but not its parallel form, which cancels the gain.
    _by_macro("serial", "serial.c", "-O2 -fopenmp -fno-tree-vectorize", threaded=True),
    _by_macro("openmp_spin", "spin.c", "-O2 -fopenmp", threaded=True),
    _by_macro("mpi_wait", "messages.c", "-O2", threaded=True),
)


def uncached_kernels(folder):
    """A copy of the Numba kernels that compiles them in every run."""
    copy = folder / "uncached.py"
    copy.write_text(NUMBA_KERNELS.read_text().replace("cache=True", "cache=False"))
    return copy
