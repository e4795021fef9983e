"""Bounds by time that a loop causes and its row does not show: page faults, and callees."""

from profile_codelet.profiler.analysis.bounds.wording import Verdict, counted, figure
from profile_codelet.profiler.model.profile import RowRun, Run
from profile_codelet.profiler.model.recording import PAGE_FAULTS

_DEAREST_FAULT_S = 8e-6  # In a virtual machine, with the freeing of the page.
_HUGE_PAGE_BYTES, _SLOWEST_CLEARING_BYTES_PER_S = 2 << 20, 2e9
_LARGE_PART = 0.4
_LEAST_CALLS = 0.25
_MOST_INSTRUCTIONS_PER_CALL = 30  # Few callees, with the call and the saved registers, cost less.
_MOST_INSTRUCTIONS_PER_CHEAP_CALL = 10  # The calling alone is then much of the loop's own time.


class FaultCosts:
    """The kernel's time, shared out by faults as far as faults can have taken it."""

    def __init__(self, run: Run) -> None:
        recording = run.trace.recording
        faults = sum(amount.value for amount in recording.amounts.get(PAGE_FAULTS, ()))
        in_kernel = [recording.modules[frame.module].kind == "kernel" for frame in recording.frames]
        kernel_s = sum(it.cpu_s for it in recording.samples if in_kernel[it.frame]) if faults else 0
        self._fault_s, self._cpu_s = kernel_s / faults if faults else 0.0, run.cpu_s

    def share_pct(self, figures: RowRun) -> float:
        """Of the run's CPU time. The kernel's time may be that of system calls instead."""
        faults = figures.page_faults or 0.0
        footprint_bytes = (figures.work and figures.work.footprint_bytes) or 0
        cleared_bytes = min(faults * _HUGE_PAGE_BYTES, footprint_bytes)
        most_s = faults * _DEAREST_FAULT_S + cleared_bytes / _SLOWEST_CLEARING_BYTES_PER_S
        return 100 * min(faults * self._fault_s, most_s) / self._cpu_s if self._cpu_s else 0.0

    def verdict(self, figures: RowRun) -> Verdict | None:
        share_pct = self.share_pct(figures)
        if share_pct <= _LARGE_PART * (share_pct + figures.inclusive_pct):
            return None
        kernel_ms, own_ms = (10 * pct * self._cpu_s for pct in (share_pct, figures.inclusive_pct))
        reason = (
            f"Its {figures.page_faults:,.0f} page faults take about {figure(kernel_ms)} ms in the "
            f"kernel, beside its own {figure(own_ms)} ms."
        )
        return Verdict("page_faults", reason)


def measured_calls(figures: RowRun) -> Verdict | None:
    """With stacks, the callees' time is known."""
    whole_pct = figures.with_calls_pct
    if not whole_pct or whole_pct - figures.inclusive_pct <= _LARGE_PART * whole_pct:
        return None
    share = 1 - figures.inclusive_pct / whole_pct
    return Verdict("calls", f"The functions that it calls take {share:.0%} of its time with them.")


def frequent_calls(figures: RowRun) -> Verdict | None:
    """A loop that does little but call."""
    body = figures.work.body if figures.work else None
    has_stacks = figures.with_calls_pct is not None
    most = _MOST_INSTRUCTIONS_PER_CHEAP_CALL if has_stacks else _MOST_INSTRUCTIONS_PER_CALL
    if body is None or body.calls < _LEAST_CALLS or body.instructions > most * body.calls:
        return None
    calls, instructions = counted(body.calls, "call"), counted(body.instructions, "instruction")
    hint = "" if has_stacks else "; --calls measures their time"
    return Verdict("calls", f"An iteration makes {calls} in {instructions}{hint}.")
