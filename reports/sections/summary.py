"""The lines on the whole run, and their export."""

from dataclasses import asdict

from profile_codelet.profiler.model.diagnosis import LEAST_ADVISED_SAMPLES
from profile_codelet.profiler.model.profile import Run
from profile_codelet.profiler.model.summary import ElapsedSplit, FlopRate, Summary, VectorShare
from profile_codelet.reports.sections.python import python_facts
from profile_codelet.reports.text import counted, format_rate, format_share

LEAST_NAMED_PCT = 0.5
LEAST_REMARKED_PCT = 3.0


def summary_facts(run: Run) -> list[tuple[str, str]]:
    if not (summary := run.summary):
        return []
    facts = [
        ("Elapsed", summary.elapsed and _elapsed_text(run, summary.elapsed, summary)),
        *python_facts(run),
        ("Vectors", summary.vectors and _vectors_text(summary.vectors)),
        ("Rate", _rate_text(summary.rate) if summary.rate else _no_rate_text(run)),
        ("Gain", _gain_text(run)),
    ]
    return [(label, text) for label, text in facts if text]


def summary_data(summary: Summary) -> dict[str, object]:
    elapsed, rate = summary.elapsed, summary.rate
    return {
        **asdict(summary),
        "elapsed": elapsed and {**asdict(elapsed), "waiting_pct": elapsed.waiting_pct},
        "rate": rate and {**asdict(rate), "peak_pct": rate.peak_pct},
    }


def _elapsed_text(run: Run, split: ElapsedSplit, summary: Summary) -> str:
    """The four main parts are always named, since a 0 among them is an answer too."""
    parts = [
        ("your loops", split.user_loops_pct, True),
        ("your other code", split.user_other_pct, False),
        ("Python", split.interpreter_pct, False),
        ("JIT compile", split.jit_compile_pct, False),
        ("libraries", split.libraries_pct, True),
        ("kernel", split.kernel_pct, True),
        ("unsampled", split.unsampled_pct, False),
        ("waiting", split.waiting_pct, True),
    ]
    text = ", ".join(
        f"{name} {pct:.0f}%" for name, pct, is_main in parts if is_main or pct > LEAST_NAMED_PCT
    )
    if run.preempted_s and run.idle_s:
        preempted_pct = split.idle_pct * run.preempted_s / run.idle_s
        part = f"{preempted_pct:.0f}% " * (split.waiting_pct - preempted_pct >= 1)
        text += f" ({part}for a core)" * (preempted_pct >= LEAST_REMARKED_PCT)
    if (summary.runtime_cpu_pct or 0) >= LEAST_REMARKED_PCT:
        text += f"; {summary.runtime_cpu_pct:.0f}% of the CPU time is inside OpenMP or MPI"
    return text


def _vectors_text(share: VectorShare) -> str:
    if share.vectorised_pct is None:
        text = "no floating-point loops were found"
    else:
        text = (
            f"floating-point loops take {format_share(share.floating_point_pct)} of the CPU time, "
            f"and {share.vectorised_pct:.0f}% of that is vectorised"
        )
    if share.unknown_pct >= LEAST_REMARKED_PCT:
        text += f"; loops with {share.unknown_pct:.0f}% of the time were not examined"
    return text


def _rate_text(rate: FlopRate) -> str:
    text = f"{format_rate(rate.gflops)} GFLOP/s a thread" if rate.gflops else "no FLOPs"
    if rate.peak_gflops and rate.peak_pct is not None:
        precision = f"FP{rate.element_bits}" if rate.element_bits else "mixed"
        peak = format_rate(rate.peak_gflops)
        text += f", {format_share(rate.peak_pct)} of the {precision} peak of {peak}"
    elif rate.gflops:
        text += "; the peak is unknown"
    if rate.counted_pct < 100 - LEAST_NAMED_PCT:
        text += f" (counted for {format_share(rate.counted_pct)} of the CPU time)"
    return text


def _no_rate_text(run: Run) -> str | None:
    is_measured = run.trace.recording.work is not None and run.samples
    return "unknown: too little of the work could be counted" if is_measured else None


def _gain_text(run: Run) -> str | None:
    diagnosis = run.diagnosis
    if not diagnosis.findings:
        if not (diagnosis.processor and run.samples):
            return None
        return "no findings" if run.samples >= LEAST_ADVISED_SAMPLES else "unknown: too few samples"
    findings = counted(len(diagnosis.findings), "finding")
    if diagnosis.combined_gain_pct is not None:
        together = " together" * (len(diagnosis.findings) > 1)
        gain = format_share(diagnosis.combined_gain_pct)
        return f"{findings}{together} could save an estimated {gain} of the elapsed time"
    largest = format_share(max(it.estimated_gain_pct for it in diagnosis.findings))
    return f"{findings}; the largest could save an estimated {largest} of the elapsed time"
