"""CPU time, elapsed time and serial time: the samples, held against the system's clocks."""

from array import array
from dataclasses import replace
from itertools import compress, repeat

from profile_codelet.profiler.model.recording import (
    KERNEL,
    NO_THREAD,
    UNSAMPLED,
    Recording,
    SampleGroup,
)
from profile_codelet.profiler.sampling.aggregate import clock_gaps
from profile_codelet.profiler.sampling.aggregate._timeline import ElapsedSweep, Timeline
from profile_codelet.profiler.sampling.aggregate.accounting import (
    MOST_LATENESS_NS,
    Account,
    settle_program,
    settle_thread,
)
from profile_codelet.profiler.sampling.aggregate.protocol import Aggregator
from profile_codelet.profiler.sampling.aggregate.slices import (
    MOST_CELLS,
    Slice,
    amounts,
    time_slices,
)
from profile_codelet.profiler.sampling.batch import LocatedSamples
from profile_codelet.profiler.sampling.events import (
    Event,
    Exec,
    Fork,
    Name,
    ProgramClock,
    ThreadClock,
)
from profile_codelet.profiler.sampling.process.threads import ThreadState
from profile_codelet.profiler.sampling.process.tree import ProcessTree
from profile_codelet.profiler.sampling.settings import Method

# How far back a sample's share of the elapsed time may reach, unless two periods are longer. The
# fallback's samples are that heavy only when it is starved. The sweep must stay as far behind.
_LONGEST_SAMPLE_NS = 100e6
_MOST_DELAY_PERIODS = 4
_STAND_INS = {clock_gaps.KERNEL_FRAME: KERNEL, clock_gaps.UNSAMPLED_FRAME: UNSAMPLED}


class CpuTime(Aggregator):
    def __init__(self, method: Method, processes: ProcessTree) -> None:
        self._estimated_weights, self._processes = method.estimated_weights, processes
        self._cells, self._serial = Timeline(MOST_CELLS), Timeline(MOST_CELLS)
        self._cpu_of_event = method.cpu_of_event
        period_ns = 1e9 * method.timers / method.frequency_hz
        longest_ns, delay_ns = (
            max(_LONGEST_SAMPLE_NS, 2 * period_ns),
            _MOST_DELAY_PERIODS * period_ns,
        )
        self._sweep = ElapsedSweep(self._cells, self._serial, longest_ns, delay_ns, method.timers)
        self._waiting_frames: set[int] = set()
        self._accounts: dict[int, Account] = {}  # By thread, for those whose clock was read.
        self._threaded: set[int] = set()  # Processes.
        self._program = Account()
        self._program_is_complete = False
        self._last_sample_ns = 0

    def add(self, located: LocatedSamples) -> None:
        samples, threads, frames, waits, _ = located
        start_ns = self._processes.start_ns
        cpus = array("i", map(self._cpu_of_event.get, samples.event_id, repeat(-1)))
        self._sweep.add(start_ns, samples.time_ns, threads, frames, samples.weight_ns, waits, cpus)
        self._last_sample_ns = samples.time_ns[-1] - start_ns
        self._waiting_frames.update(compress(frames, waits))

    def observe(self, event: Event) -> None:
        start_ns, threads = self._processes.start_ns, self._processes.threads.latest
        match event:
            case ThreadClock(time_ns, tid, cpu_ns, system_ns) if tid in threads:
                index, born_ns = threads[tid].index, max(0, threads[tid].started_ns - start_ns)
                account = self._accounts.setdefault(index, Account([(born_ns, 0)]))
                # The fallback may never see a thread that calls exec at once.
                account.is_another_clock |= account.is_ahead_of(cpu_ns)
                account.read(time_ns - start_ns, cpu_ns, system_ns, self._sweep.sampled_ns(index))
            case Fork(_, pid, tid) | Name(_, pid, tid) if pid != tid:
                self._threaded.add(pid)
            case Exec(_, pid) if pid in self._threaded:
                self._threaded.remove(pid)
                self._forget_clock(threads[pid])
            case ProgramClock(time_ns, cpu_ns, system_ns, is_complete):
                self._program_is_complete = is_complete
                self._program.read(time_ns - start_ns, cpu_ns, system_ns, 0.0)

    def contribute(self, recording: Recording, wall_ns: int) -> Recording:
        self._sweep.flush()
        slices = time_slices(self._cells, wall_ns)
        slice_ns = wall_ns / len(slices)
        self._settle(slices, slice_ns, samples_lost=bool(recording.lost or recording.throttled))
        serial_ns = [
            clock_gaps.share_elapsed(*each, self._waiting_frames)
            for each in zip(slices, clock_gaps.slice_lengths_ns(slices, slice_ns), strict=True)
        ]
        for amount in amounts(self._serial, wall_ns, len(slices)):
            serial_ns[amount.slice] += amount.value
        frames = {}
        for stand_in in sorted({f for cells in slices for _, f in cells if f < 0}, reverse=True):
            recording, frames[stand_in] = recording.with_stand_in(_STAND_INS[stand_in])
        groups = (
            SampleGroup(t, n, frames.get(f, f), it.hits, it.cpu_ns / 1e9, it.elapsed_ns / 1e9)
            for n, cells in enumerate(slices)
            for (t, f), it in cells.items()
        )
        return replace(
            recording,
            slice_s=slice_ns / 1e9,
            serial_s=tuple(max(0.0, each) / 1e9 for each in serial_ns),
            samples=tuple(sorted(groups)),
        )

    def _forget_clock(self, leader: ThreadState) -> None:
        """A thread that calls exec takes over the first one's id, and brings its own clock along.

        The last reading may already be of that one. What no sample saw is left to the program's.
        """
        born_ns = max(0, leader.started_ns - self._processes.start_ns)
        self._accounts[leader.index] = Account([(born_ns, 0)], is_another_clock=True)

    def _settle(self, slices: list[Slice], slice_ns: float, samples_lost: bool) -> None:
        threads, never_read = self._processes.threads.all, Account()
        sampled_ns = {it.index: self._sweep.sampled_ns(it.index) for it in threads}
        settled = {
            index: settle_thread(
                self._accounts.get(index, never_read), ns, self._estimated_weights, samples_lost
            )
            for index, ns in sampled_ns.items()
        }
        clocks = {n: it.cpu_by_slice_ns(slice_ns, len(slices)) for n, it in self._accounts.items()}
        clock_gaps.apply_settlements(slices, settled, clocks)
        is_up_to_date = self._last_sample_ns - self._program.readings[-1][0] < MOST_LATENESS_NS
        remainder = settle_program(
            self._program,
            sampled_ns=sum(ns * settled[index].scale for index, ns in sampled_ns.items()),
            kernel_ns=sum(settlement.kernel_ns for settlement in settled.values()),
            unsampled_ns=sum(settlement.unsampled_ns for settlement in settled.values()),
            is_exact=self._program_is_complete and self._program.cpu_ns > 0 and is_up_to_date,
        )
        alive = [it.index for it in threads if not it.ended_by(self._processes.start_ns)]
        clock = self._program.cpu_by_slice_ns(slice_ns, len(slices))
        clock_gaps.apply_remainder(
            slices, remainder, clock, alive[0] if len(alive) == 1 else NO_THREAD
        )
