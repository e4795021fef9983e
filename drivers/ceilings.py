"""Gives a run the ceilings of its machine, and decides whether a quick probe may be taken."""

import os
import platform
import time
from dataclasses import replace

from profile_codelet.profiler.analysis.bounds.demand import has_hot_work, threads_at_once
from profile_codelet.profiler.machine.ceilings import (
    are_complete_for,
    are_for,
    kept_ceilings,
    probe_and_keep_ceilings,
)
from profile_codelet.profiler.machine.quick.guard import NoProbeError
from profile_codelet.profiler.model.profile import Subject, Trace
from profile_codelet.profiler.sampling.process.ranks import find_rank
from profile_codelet.profiler.system import procfs
from profile_codelet.profiler.system.cpu import describe_cpu

SWITCH_VARIABLE = "PROFILE_CODELET_QUICK_PROBE"
_NOTE_START = "The machine's ceilings"
_WATCH_S = 0.02
_RUNNING_SHARE = 0.25


def with_ceilings(trace: Trace, obstacle: str | None = None) -> Trace:
    """For a run just recorded here. `obstacle` is the caller's reason against a probe now."""
    subject = trace.subject
    if subject.ceilings or _other_notes(subject) != subject.notes:
        return _settled(trace)
    rank = find_rank(os.environ)
    if rank and not rank.alone:
        return _with_kept(trace, rank.most_on_node)
    threads = min(threads_at_once(trace), os.cpu_count() or 1)
    is_wanted = subject.complete and may_take_quick_probe()
    is_kept = are_complete_for(kept_ceilings(threads), threads)
    if not is_wanted or is_kept or not has_hot_work(trace):
        return _with_kept(trace, 1)
    obstacle = obstacle or _still_running(trace) or _probe(threads)
    trace = _with_kept(trace, 1)
    if obstacle is None:
        return trace
    which = f" for {threads} threads" if trace.subject.ceilings else ""
    if are_for(trace.subject.ceilings, threads):
        which = " are kept, but its instructions' timings"
    note = (
        f"{_NOTE_START}{which} were not measured: {obstacle}. "
        "To have them, run `profile-codelet probe` once while it is idle."
    )
    return replace(trace, subject=replace(trace.subject, notes=(*subject.notes, note)))


def may_take_quick_probe() -> bool:
    return os.environ.get(SWITCH_VARIABLE) != "0"


def with_kept_ceilings(trace: Trace) -> Trace:
    """For a run from a file. Its own ceilings stand; ours are only for the same CPU."""
    subject = trace.subject
    if subject.ceilings or not ran_on_this_cpu(subject):
        return trace
    ranks = {thread.rank for thread in trace.recording.threads}
    is_among_ranks = bool(subject.ranks) or (len(ranks) == 1 and None not in ranks)
    return _with_kept(trace, None if is_among_ranks else 1)


def ran_on_this_cpu(subject: Subject) -> bool:
    """A name without a model's number is a hypervisor's, which gives it to many kinds of CPU."""
    names_a_model = any(letter.isdigit() for letter in subject.cpu)
    return subject.cpu == describe_cpu().name and (names_a_model or subject.host == platform.node())


def _with_kept(trace: Trace, ranks_on_node: int | None) -> Trace:
    ceilings = kept_ceilings(ranks_on_node and ranks_on_node * threads_at_once(trace))
    if ceilings is None:
        return trace
    ceilings = replace(ceilings, ranks_on_node=ranks_on_node)
    subject = replace(trace.subject, ceilings=ceilings, notes=_other_notes(trace.subject))
    return replace(trace, subject=subject)


def _settled(trace: Trace) -> Trace:
    """Each repeat of a codelet has had its chance of a probe, and only the last one's counts."""
    subject, others = trace.subject, _other_notes(trace.subject)
    refusals = [note for note in subject.notes if note not in others]
    if refusals and are_complete_for(subject.ceilings, threads_at_once(trace)):
        refusals = []
    return replace(trace, subject=replace(subject, notes=(*others, *refusals[-1:])))


def _other_notes(subject: Subject) -> tuple[str, ...]:
    return tuple(note for note in subject.notes if not note.startswith(_NOTE_START))


def _still_running(trace: Trace) -> str | None:
    """A program that called `profile()` waits for its result, but its other threads may not."""
    pids = {thread.pid for thread in trace.recording.threads} - {os.getpid()}
    before = {pid: used for pid in pids if (used := procfs.process_cpu_ns(pid)) is not None}
    if not before:
        return None
    time.sleep(_WATCH_S)
    used_ns = sum((procfs.process_cpu_ns(pid) or then) - then for pid, then in before.items())
    return "the program was still running" if used_ns > _RUNNING_SHARE * _WATCH_S * 1e9 else None


def _probe(threads: int) -> str | None:
    try:
        probe_and_keep_ceilings(threads)
    except NoProbeError as refusal:
        return str(refusal)
    return None
