"""Puts a Capture together from what has been folded, which it leaves unchanged."""

from dataclasses import dataclass, field

from profile_codelet.profiler.model.recording import (
    NO_THREAD,
    Capture,
    Frame,
    Module,
    ModuleImage,
    Recording,
    SampleGroup,
    Thread,
)
from profile_codelet.profiler.sampling.aggregate import unseen
from profile_codelet.profiler.sampling.aggregate.accounting import (
    Account,
    settle_program,
    settle_thread,
)
from profile_codelet.profiler.sampling.aggregate.frames import FrameTable
from profile_codelet.profiler.sampling.aggregate.timeline import Slice, Timeline
from profile_codelet.profiler.sampling.events import Method
from profile_codelet.profiler.sampling.process.threads import ThreadState, ThreadTable

_STAND_INS = {
    unseen.KERNEL_FRAME: Module("[kernel]", "", "kernel"),
    unseen.UNSAMPLED_FRAME: Module("[unsampled]", "", "unsampled"),
}


@dataclass
class Folded:
    frames: FrameTable
    threads: ThreadTable = field(default_factory=ThreadTable)
    timeline: Timeline = field(default_factory=Timeline)
    program: Account = field(default_factory=Account)
    program_is_complete: bool = False
    lost: int = 0
    throttled: int = 0
    started_unix_s: float = 0.0
    delay_s: float = 0.0


def assemble(folded: Folded, method: Method, wall_ns: int) -> Capture:
    threads = [t for t in folded.threads.all if t.ended_ns is None or t.ended_ns > 0]
    slices = _settled_slices(folded, method, threads, wall_ns)
    modules = [file.module for file in folded.frames.files]
    frames = list(folded.frames.frames)
    stand_ins = {}
    for stand_in in sorted({f for part in slices for _, f in part.cells if f < 0}, reverse=True):
        stand_ins[stand_in] = len(frames)
        frames.append(Frame(len(modules), 0))
        modules.append(_STAND_INS[stand_in])
    numbers = {NO_THREAD: NO_THREAD} | {thread.index: n for n, thread in enumerate(threads)}
    samples = sorted(
        SampleGroup(numbers[t], n, stand_ins.get(f, f), c.hits, c.cpu_ns / 1e9, c.elapsed_ns / 1e9)
        for n, part in enumerate(slices)
        for (t, f), c in part.cells.items()
    )
    images, warnings = _images(folded.frames)
    recording = Recording(
        sampler=method.sampler,
        event=method.event,
        frequency_hz=method.frequency_hz,
        started_unix_s=folded.started_unix_s,
        wall_s=wall_ns / 1e9,
        slice_s=wall_ns / len(slices) / 1e9,
        serial_s=tuple(part.serial_ns / 1e9 for part in slices),
        modules=tuple(modules),
        threads=tuple(_thread(thread, wall_ns) for thread in threads),
        frames=tuple(frames),
        samples=tuple(samples),
        has_stacks=method.stacks,
        delay_s=folded.delay_s,
        lost=folded.lost,
        throttled=folded.throttled,
        warnings=(*method.warnings, *warnings),
    )
    return Capture(recording, images)


def _settled_slices(
    folded: Folded, method: Method, threads: list[ThreadState], wall_ns: int
) -> list[Slice]:
    slices = folded.timeline.resliced(wall_ns)
    hits_missing = bool(folded.lost or folded.throttled)
    settled = {
        thread.index: settle_thread(thread.account, method.estimated_weights, hits_missing)
        for thread in threads
    }
    unseen.apply_settlements(slices, settled)
    remainder = settle_program(
        folded.program,
        sampled_ns=sum(t.account.sampled_ns * settled[t.index].scale for t in threads),
        kernel_ns=sum(settlement.kernel_ns for settlement in settled.values()),
        unsampled_ns=sum(settlement.unsampled_ns for settlement in settled.values()),
        is_exact=folded.program_is_complete and folded.program.cpu_ns > 0,
    )
    unseen.apply_remainder(slices, remainder, threads[0].index if len(threads) == 1 else NO_THREAD)
    for part in slices:
        unseen.share_elapsed(part, wall_ns / len(slices), folded.frames.waits.__getitem__)
    return slices


def _images(frames: FrameTable) -> tuple[dict[int, ModuleImage], list[str]]:
    images, warnings = {}, []
    for number, file in enumerate(frames.files):
        if image := file.image():
            images[number] = image
        elif file.module.kind == "file":
            warnings.append(
                f"{file.module.path} was deleted or changed before it could be read, or is not "
                "readable: its time is shown without functions or loops."
            )
    return images, warnings


def _thread(thread: ThreadState, wall_ns: int) -> Thread:
    ended_ns = wall_ns if thread.ended_ns is None else min(thread.ended_ns, wall_ns)
    started_ns = min(thread.started_ns, ended_ns)
    started_s, ended_s = started_ns / 1e9, ended_ns / 1e9
    return Thread(thread.pid, thread.tid, thread.name, started_s, ended_s, thread.rank)
