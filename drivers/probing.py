"""Joins each kind of probe to its inference and its report."""

import contextlib
from pathlib import Path

from profile_codelet.drivers.progress import progress
from profile_codelet.profiler.machine.ceilings import ceilings_of
from profile_codelet.profiler.machine.cuda.latency import gpu_access_trace, sweep_gpu
from profile_codelet.profiler.machine.levels import infer_levels
from profile_codelet.profiler.machine.logs.columns import Hints
from profile_codelet.profiler.machine.logs.reader import read_log
from profile_codelet.profiler.machine.misses import infer_misses
from profile_codelet.profiler.machine.quick.guard import NoProbeError
from profile_codelet.profiler.machine.quick.store import save_quick_probe
from profile_codelet.profiler.machine.store import require_readable_machine, save_machine
from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.model.latency import AccessTrace, Sweep
from profile_codelet.profiler.model.machine import Machine
from profile_codelet.profiler.system.affinity import usable_cores
from profile_codelet.reports.blocks import Document, Paragraph
from profile_codelet.reports.documents.access_trace import trace_document
from profile_codelet.reports.documents.probe import machine_document, sweep_document

_DEFAULT_STRIDE_BYTES = 8
_LONGEST_STRIDE_BYTES = 4096


def probe_and_keep() -> tuple[Machine, Paragraph]:
    """The machine, and a line on where it was kept. A folder that can't be written is no error."""
    from profile_codelet.profiler.machine.probe import probe_machine

    with progress("Probing the machine", 1) as advance:
        machine = probe_machine(advance=advance)
    try:
        return machine, Paragraph(f"Kept for the analysis in {save_machine(machine)}.", "quiet")
    except OSError as error:
        return machine, Paragraph(
            f"The result could not be kept for the analysis ({error.strerror}); set "
            "XDG_CACHE_HOME to a folder that can be written.",
            "warning",
        )


def cpu_document() -> Document:
    machine, kept = probe_and_keep()
    return machine_document(machine, [*_probe_all_cores(machine), kept])


def _probe_all_cores(machine: Machine) -> list[Paragraph]:
    """Ranks and running programs take no probe of their own, and need this one."""
    from profile_codelet.profiler.machine.quick.probe import probe_together

    cores = len(usable_cores())
    if cores == 1:
        return []
    try:
        ceilings = probe_together(cores, ceilings_of(machine))
    except NoProbeError as refusal:
        return [Paragraph(f"All {cores} cores at once were not measured: {refusal}.", "quiet")]
    with contextlib.suppress(OSError):  # Keeping the probe itself has failed too, and says so.
        save_quick_probe(ceilings)
    each_gb_per_s = ceilings.levels[-1].gb_per_s
    return [
        Paragraph(f"With all {cores} cores at once, each reads memory at {each_gb_per_s:.1f} GB/s.")
    ]


def kept_document() -> Document:
    machine = require_readable_machine()
    if machine is None:
        raise UserError("no probe of this CPU has been kept; run `profile-codelet probe`")
    return machine_document(machine)


def gpu_sweep_document() -> Document:
    with progress("Probing the GPU", 1) as advance:
        return _analysed(sweep_gpu(advance))


def access_trace_document(on_gpu: bool, stride_bytes: int | None) -> Document:
    stride_bytes = stride_bytes or _DEFAULT_STRIDE_BYTES
    if stride_bytes > _LONGEST_STRIDE_BYTES:
        raise UserError(f"--stride is at most {_LONGEST_STRIDE_BYTES} bytes; use a shorter one")
    if on_gpu:
        return _analysed(gpu_access_trace(stride_bytes))
    from profile_codelet.profiler.machine.probe import cpu_access_trace

    return _analysed(cpu_access_trace(stride_bytes))


def log_document(path: Path, hints: Hints) -> Document:
    return _analysed(read_log(path, hints))


def _analysed(measured: Sweep | AccessTrace) -> Document:
    if isinstance(measured, Sweep):
        return sweep_document(measured, infer_levels(measured.curve))
    return trace_document(measured, infer_misses(measured))
