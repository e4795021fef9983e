"""Tries out what the commands need of this machine."""

import os
import shutil
import tempfile
from importlib.util import find_spec
from pathlib import Path

from profile_codelet.codelets.host import supported_isas
from profile_codelet.drivers.bench.errors import PeerError
from profile_codelet.drivers.bench.peers import find_ncnn, find_onednn
from profile_codelet.drivers.ceilings import SWITCH_VARIABLE, may_take_quick_probe
from profile_codelet.profiler.analysis.cost.mca import PROGRAM_VARIABLE, find_mca, why_not_found
from profile_codelet.profiler.machine.ceilings import kept_ceilings
from profile_codelet.profiler.machine.store import require_readable_machine
from profile_codelet.profiler.model.check import Check
from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.sampling.sources.support import check_samplers
from profile_codelet.profiler.system.cache import cache_folder, cache_path
from profile_codelet.profiler.system.cpu import cpu_quota, describe_cpu
from profile_codelet.reports.text import counted

HUGE_PAGES = Path("/sys/kernel/mm/transparent_hugepage/enabled")


def checkup() -> list[Check]:
    # The peers come before Numba: oneDNN must be loaded before NumPy is.
    peers = _peers()
    return [
        *check_samplers(),
        _cpu(),
        _numba(),
        _mca(),
        _ceilings(),
        _probe(),
        _huge_pages(),
        _cache(),
        *peers,
        _cuda(),
    ]


def _cpu() -> Check:
    cpu = describe_cpu()
    cpus = counted(cpu.cores, "usable CPU")
    if quota := cpu_quota():
        cpus += f" with a CPU quota of {quota:g}"
    detail = f"{cpu.name}, {cpus}; --isa {', '.join(supported_isas())}"
    return Check("C codelets", True, detail)


def _numba() -> Check:
    try:
        import numba
    except ImportError as error:
        return Check("Numba codelets", False, str(error), "pip install --upgrade numba")
    if os.environ.get("NUMBA_DISABLE_JIT", "0") != "0":
        return Check("Numba codelets", False, "the JIT is turned off", "unset NUMBA_DISABLE_JIT")
    return Check("Numba codelets", True, f"Numba {numba.__version__}")


def _mca() -> Check:
    if program := find_mca():
        return Check("llvm-mca", True, program)
    return Check(
        "llvm-mca",
        False,
        f"no second opinion on loops' cycles: {why_not_found()}",
        f"unset {PROGRAM_VARIABLE}" if PROGRAM_VARIABLE in os.environ else "install one of them",
    )


def _ceilings() -> Check:
    if ceilings := kept_ceilings(None):
        most = "up to " * (ceilings.threads > 1) + counted(ceilings.threads, "thread")
        detail = f"kept for {most}, for bounds and the roofline"
        if ceilings.timings is None:
            detail += "; the next probe, quick or full, adds the instructions' timings"
        return Check("Ceilings", True, detail)
    if may_take_quick_probe():
        return Check("Ceilings", True, "none are kept yet; a run with hot loops will measure them")
    detail = f"none are kept, and {SWITCH_VARIABLE}=0 turns the quick probe off"
    return Check("Ceilings", False, detail, "run `profile-codelet probe`")


def _probe() -> Check:
    try:
        if require_readable_machine():
            return Check("Machine probe", True, "kept, and used for the ceilings")
        detail = "none is kept for this CPU; the quick probe goes by the reported cache sizes"
    except UserError as error:
        detail = str(error)
    return Check("Machine probe", False, detail, "run `profile-codelet probe`")


def _huge_pages() -> Check:
    try:
        granted = "[never]" not in HUGE_PAGES.read_text()
    except OSError:
        granted = False
    if granted:
        return Check("Huge pages", True, "granted on request")
    remedy = f"as root, echo madvise > {HUGE_PAGES}"
    return Check("Huge pages", False, "the probe's latencies include TLB misses", remedy)


def _cache() -> Check:
    folder = cache_path()
    try:
        tempfile.TemporaryFile(dir=cache_folder()).close()
    except OSError as error:
        detail = f"{folder}: {error.strerror}; the last run and tuned parameters are not kept"
        return Check("Cache folder", False, detail, "set XDG_CACHE_HOME to a folder you can write")
    return Check("Cache folder", True, str(folder))


def _peers() -> list[Check]:
    checks = []
    for name, find in (("oneDNN", find_onednn), ("ncnn", find_ncnn)):
        try:
            find()
        except PeerError as error:
            detail, _, remedy = str(error).rpartition("; ")
            checks.append(Check(name, False, f"{detail} (only `bench` uses it)", remedy))
        else:
            checks.append(Check(name, True, "`bench` runs it beside the codelets"))
    return checks


def _cuda() -> Check:
    if not shutil.which("nvidia-smi"):
        return Check("CUDA probe", False, "no NVIDIA driver is installed")
    if not find_spec("cupy"):
        return Check(
            "CUDA probe", False, "CuPy is missing", "in the checkout, pip install '.[cuda]'"
        )
    return Check("CUDA probe", True, "an NVIDIA driver and CuPy are installed")
