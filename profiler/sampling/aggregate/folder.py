"""Takes events in order of time and gives a Capture of them, at any moment."""

from collections.abc import Iterable

from profile_codelet.profiler.model.recording import NO_THREAD, Capture
from profile_codelet.profiler.sampling import events as stream
from profile_codelet.profiler.sampling.aggregate.assembly import Folded, assemble
from profile_codelet.profiler.sampling.aggregate.elapsed import ElapsedSweep
from profile_codelet.profiler.sampling.aggregate.frames import FrameTable
from profile_codelet.profiler.sampling.events import Event, Hit, Method
from profile_codelet.profiler.sampling.process.address_space import AddressSpace, Region
from profile_codelet.profiler.sampling.process.code_files import ModuleStore
from profile_codelet.profiler.sampling.process.ranks import rank_of_process
from profile_codelet.profiler.sampling.settings import JitLookup
from profile_codelet.profiler.sampling.unwinding.stacks import StackFolder

# A hit that follows the thread's last within this many times its weight continues its stint.
_TIMER_JITTER = 1.1
_NOT_YET_NS = 1 << 62


class Folder:
    """Until `begin`, events only tell it what is mapped where and which threads there are.

    With `live` False the events come from a file, and their processes are gone.
    """

    def __init__(
        self, method: Method, live: bool = True, jit_objects: JitLookup | None = None
    ) -> None:
        self.method = method
        self._live = live
        self._store = ModuleStore(live)
        self._folded = Folded(FrameTable(self._store))
        self.threads = self._folded.threads
        self._sweep = ElapsedSweep(self._folded.timeline, 1e9 / method.frequency_hz)
        self._spaces: dict[int, AddressSpace] = {}
        self._start_ns = _NOT_YET_NS
        self._stacks = (
            StackFolder(self._folded.frames, jit_objects, live) if method.stacks else None
        )

    def begin(self, start_ns: int, started_unix_s: float, delay_s: float = 0.0) -> None:
        """Clocks read up to `start_ns` are the baseline; hits count from then on."""
        for thread in self.threads.all:
            thread.started_ns += self._start_ns - start_ns
        self._start_ns = start_ns
        self._folded.started_unix_s, self._folded.delay_s = started_unix_s, delay_s

    def feed(self, events: Iterable[Event]) -> None:
        event = None
        for event in events:
            if isinstance(event, Hit):
                self._hit(event)
            else:
                self._other(event, event.time_ns - self._start_ns)
        if event is not None:
            self._sweep.advance(event.time_ns - self._start_ns)
            self._folded.timeline.limit_cells()

    def capture(self, end_ns: int) -> Capture:
        self._sweep.flush()
        return assemble(self._folded, self.method, max(1, end_ns - self._start_ns))

    def close(self) -> None:
        """The images of the captures cannot be read after this."""
        self._store.close()

    def _hit(self, hit: Hit) -> None:
        time_ns, pid, tid, address, weight_ns, _, stack = hit
        time_ns -= self._start_ns
        if time_ns < 0:
            return
        thread = self.threads.latest.get(tid)
        if thread is None or thread.pid != pid:
            thread = self.threads.add(pid, tid, "", time_ns)
        space = self._spaces.get(pid) or self._space(pid)
        frames = self._folded.frames
        if self._stacks is not None:
            frame = self._stacks.fold(space, tid, address, stack)
        elif (frame := space.frames.get(address, -1)) < 0:
            file, offset = space.locate(address)
            frame = space.frames[address] = frames.frame(frames.module(file, space), offset)
        continues = 0 <= time_ns - thread.last_hit_ns < weight_ns * _TIMER_JITTER
        start_ns = thread.last_hit_ns if continues else time_ns - weight_ns
        self._sweep.add(start_ns, time_ns, (thread.index, frame), weight_ns, frames.waits[frame])
        thread.last_hit_ns = time_ns
        thread.account.sampled_ns += weight_ns

    def _other(self, event: Event, time_ns: int) -> None:
        match event:
            case stream.ThreadClock(_, tid, cpu_ns, system_ns) if tid in self.threads.latest:
                self._read_clock(self.threads.latest[tid].index, time_ns, cpu_ns, system_ns)
            case stream.ProgramClock(_, cpu_ns, system_ns, is_complete):
                self._folded.program_is_complete = is_complete
                self._read_clock(NO_THREAD, time_ns, cpu_ns, system_ns)
            case stream.Map(_, pid, start, end, offset) if start < end:
                self._space(pid).map(Region(start, end, start - offset, self._store.file_of(event)))
            case stream.Fork():
                self._fork(event, time_ns)
            case stream.Name(_, pid, tid, name, age_ns):
                self.threads.find_or_add(pid, tid, time_ns - age_ns).name = name
            case stream.Exec(_, pid, name):
                self._exec(pid, name, time_ns)
            case stream.Exit(_, pid, tid):
                self.threads.end(pid, tid, time_ns)
                if not self.threads.is_living(pid):
                    self._spaces.pop(pid, None)
            case stream.Lost(_, records) if time_ns >= 0:
                self._folded.lost += records
            case stream.Throttle() if time_ns >= 0:
                self._folded.throttled += 1

    def _read_clock(self, thread: int, time_ns: int, cpu_ns: int, system_ns: int) -> None:
        account = self._folded.program if thread == NO_THREAD else self.threads.all[thread].account
        since_ns = account.read_at_ns
        if gained_ns := account.read(time_ns, cpu_ns, system_ns):
            self._folded.timeline.account(thread, since_ns, time_ns, gained_ns)

    def _fork(self, fork: stream.Fork, time_ns: int) -> None:
        if self.threads.is_living(fork.pid, fork.tid):
            return
        parent = self.threads.latest.get(fork.parent_tid)
        thread = self.threads.add(fork.pid, fork.tid, "", time_ns)
        if parent is not None:
            thread.name, thread.rank = parent.name, parent.rank
        if fork.pid != fork.parent_pid and fork.parent_pid in self._spaces:
            self._spaces[fork.pid] = self._spaces[fork.parent_pid].forked(fork.pid)

    def _exec(self, pid: int, name: str, time_ns: int) -> None:
        """Whichever thread called exec goes on alone, under the process's id."""
        for thread in self.threads.of_process(pid):
            self.threads.end(pid, thread.tid, time_ns)
        leader = self.threads.find_or_add(pid, pid, time_ns)
        leader.name = name
        leader.rank = rank_of_process(pid) if self._live else None
        self.threads.revive(leader)
        self._spaces.pop(pid, None)

    def _space(self, pid: int) -> AddressSpace:
        if pid not in self._spaces:
            self._spaces[pid] = AddressSpace(pid)
        return self._spaces[pid]
