"""What stands above the tree: what ran, how fast, how it was sampled, and its summary."""

from profile_codelet.profiler.model.profile import CodeletRun, Profile, Run
from profile_codelet.reports.blocks import Block, Facts
from profile_codelet.reports.sections.comparison import comparison_blocks
from profile_codelet.reports.sections.summary import summary_facts
from profile_codelet.reports.text import counted, format_seconds

LEAST_SPLIT_IDLE_S = 1e-3


def profile_title(profile: Profile) -> str:
    if not profile.runs:
        return f"Loops of {profile.rows[0].module}" if profile.rows else "No loops"
    titles = {run.trace.subject.title for run in profile.runs}
    return titles.pop() if len(titles) == 1 else f"Comparison of {len(profile.runs)} runs"


def heading_blocks(profile: Profile) -> list[Block]:
    if len(profile.runs) > 1:
        last = profile.runs[-1]
        facts = [(f"{label}, {last.name}", text) for label, text in summary_facts(last)]
        return comparison_blocks(profile) + [Facts(facts)] * bool(facts)
    return [Facts(_run_facts(run) + summary_facts(run)) for run in profile.runs]


def _run_facts(run: Run) -> list[tuple[str, str]]:
    subject = run.trace.subject
    facts = _codelet_facts(subject.codelet) if subject.codelet else []
    if subject.exit_status:
        facts.append(("Exit status", str(subject.exit_status)))
    facts.append(("Time", _time_text(run)))
    if sum(thread.samples > 0 for thread in run.threads) > 1 and run.serial_pct is not None:
        facts.append(("Serial", f"one thread worked alone for {run.serial_pct:.1f}% of the time"))
    facts.append(("Sampler", _sampler_text(run)))
    if run.unfollowed_pct is not None:
        facts.append(("Stacks", f"{run.unfollowed_pct:.1f}% of the time could not be followed"))
    quota = f"; a CPU quota of {subject.cpu_quota:g}" if subject.cpu_quota else ""
    facts.append(("Machine", subject.cpu + quota))
    return facts


def _codelet_facts(codelet: CodeletRun) -> list[tuple[str, str]]:
    facts = [(label[:1].upper() + label[1:], value) for label, value in codelet.facts.items()]
    low_s, high_s = codelet.quartiles_s
    timing = (
        f"median {format_seconds(codelet.median_s)} over "
        f"{counted(codelet.repetitions, 'repetition')}, "
        f"quartiles {format_seconds(low_s)} to {format_seconds(high_s)}"
    )
    rate = "" if codelet.gflops is None else f"{codelet.gflops:.{2 if codelet.gflops < 10 else 1}f}"
    return [
        *facts,
        ("Speed", f"{rate} GFLOP/s; {timing}" if rate else timing),
        ("Check", _check_text(codelet)),
        ("Counters", _counters_text(codelet)),
    ]


def _check_text(codelet: CodeletRun) -> str:
    if not codelet.checked:
        return "none: this codelet has no check"
    if not codelet.relative_error:
        return "passed"
    return f"passed; the largest error is {codelet.relative_error:.1e} of the largest value"


def _counters_text(codelet: CodeletRun) -> str:
    if codelet.ipc is None and 0 < len(codelet.worker_tids) < codelet.threads:
        return "not read, since the kernel starts its own threads"
    if codelet.ipc is None:
        return "no hardware counters here, so no cycles, instructions or IPC"
    return (
        f"{codelet.cycles:,} cycles, {codelet.instructions:,} instructions, IPC {codelet.ipc:.2f}"
    )


def _time_text(run: Run) -> str:
    recording, subject = run.trace.recording, run.trace.subject
    busy = sum(thread.cpu_s > 0 for thread in run.threads)
    text = f"{format_seconds(recording.wall_s)} wall, {format_seconds(run.cpu_s)} CPU"
    if not subject.codelet:
        text += f" on {counted(busy, 'thread')}"
    if subject.ranks:
        text += f" of {counted(subject.ranks, 'rank')}"
    if len(run.trace.repeat_slices) > 1:
        text += f" in {len(run.trace.repeat_slices)} runs"
    if recording.delay_s:
        text += f", from {recording.delay_s:.2f} to {recording.delay_s + recording.wall_s:.2f} s"
    if busy > 1 or run.idle_s >= 0.02 * recording.wall_s:
        text += f"; no thread ran for {format_seconds(run.idle_s)}"
        is_worth_splitting = run.idle_s >= LEAST_SPLIT_IDLE_S
        if is_worth_splitting and run.preempted_s is not None and run.blocked_s is not None:
            preempted, blocked = map(format_seconds, (run.preempted_s, run.blocked_s))
            text += f" ({preempted} preempted, {blocked} blocked)"
    return text


def _sampler_text(run: Run) -> str:
    recording = run.trace.recording
    return (
        f"{recording.sampler} ({recording.event}, {recording.frequency_hz:g} Hz): "
        f"{counted(run.samples, 'sample')}, {recording.lost:,} lost, "
        f"{recording.throttled:,} throttled"
    )
