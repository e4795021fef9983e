"""Traces written by hand, so that a test knows every right figure."""

from profile_codelet.profiler.model.code import (
    CodeMap,
    Function,
    Loop,
    Place,
    SampledFunction,
    SourceFile,
    SourceRange,
)
from profile_codelet.profiler.model.profile import Subject, Trace
from profile_codelet.profiler.model.recording import (
    NO_STACK,
    OUTERMOST,
    UNFOLLOWED,
    Frame,
    Module,
    Recording,
    SampleGroup,
    Thread,
)

HZ = 1000


def loop(loop_id, line, last=None, *children, file="/src/k.c", scattered=False, inlined_from=None):
    source = SourceRange(file, line, line, last or line, scattered, inlined_from) if line else None
    return Loop(loop_id, 0x1000 + 16 * loop_id, (), children, source)


class TraceBuilder:
    """A place in the code is a function's name, or a pair of that and a loop's id."""

    def __init__(self, wall_s=1.0, slices=1, module="app", started_unix_s=0.0):
        self.wall_s, self.slices, self.started_unix_s = wall_s, slices, started_unix_s
        self.module = module
        self.modules, self.functions, self.frames = {}, {}, {}
        self.threads, self.samples, self.sources = [], [], {}
        self.serial_s = [0.0] * slices

    def function(self, name, *loops, category="Exe", module=None, kind="file", line=1, symbol=None):
        module = Module(module or self.module, f"/bin/{module or self.module}", kind)
        index = self.modules.setdefault(module, len(self.modules))
        function = Function(
            name, name, symbol or name, ((0x1000, 0x2000),), loops, "/src/k.c", line, "GNU C17 -O2"
        )
        self.functions[name] = SampledFunction(index, function, category)
        return self

    def source(self, text, file="/src/k.c"):
        self.sources[file] = SourceFile(dict(enumerate(text.split("\n"), 1)))
        return self

    def thread(self, tid, pid=100, name="app", started_s=0.0, rank=None):
        self.threads.append(Thread(pid, tid, name, started_s, self.wall_s, rank))
        return self

    def spend(self, seconds, *stack, thread=0, at=0, elapsed_s=None, hits=None, followed=True):
        """A stack goes from the outermost caller to the sampled place."""
        caller = UNFOLLOWED if not followed else OUTERMOST if len(stack) > 1 else NO_STACK
        for place in stack:
            key = ((place, None) if isinstance(place, str) else place, caller)
            caller = self.frames.setdefault(key, len(self.frames))
        hits = round(seconds * HZ) if hits is None else hits
        elapsed_s = seconds if elapsed_s is None else elapsed_s
        self.samples.append(SampleGroup(thread, at, caller, hits, seconds, elapsed_s))
        return self

    def build(self, **subject):
        indices = {name: index for index, name in enumerate(self.functions)}
        recording = Recording(
            sampler="perf",
            event="cpu-clock",
            frequency_hz=HZ,
            started_unix_s=self.started_unix_s,
            wall_s=self.wall_s,
            slice_s=self.wall_s / self.slices,
            serial_s=tuple(self.serial_s),
            modules=tuple(self.modules),
            threads=tuple(self.threads or [Thread(100, 100, "app", 0.0, self.wall_s)]),
            frames=tuple(
                Frame(self.functions[name].module, 0, by) for (name, _), by in self.frames
            ),
            samples=tuple(self.samples),
            has_stacks=any(caller != NO_STACK for _, caller in self.frames),
        )
        places = tuple(Place(indices[name], 0x1000, loop) for (name, loop), _ in self.frames)
        code = CodeMap(tuple(self.functions.values()), places, self.sources)
        return Trace(Subject("./app", "host", "Test CPU", **subject), recording, code)


def nest_trace(name="solve", module="app"):
    """One second: 60% in an inner loop, 20% in its outer loop, and the rest around them."""
    return (
        TraceBuilder(module=module)
        .function(name, loop(0, 10, 20, loop(1, 12, 14), scattered=True), loop(2, 30, 31))
        .function("main")
        .spend(0.6, (name, 1))
        .spend(0.2, (name, 0))
        .spend(0.002, (name, 2))
        .spend(0.098, name)
        .spend(0.1, "main")
        .build()
    )


def row_named(profile, name, function=None):
    (row,) = [r for r in profile.rows if r.name == name and function in (None, r.function)]
    return row


def figures(profile, name, run=0):
    return row_named(profile, name).runs[run]


def many_rows_trace(rows):
    """Functions of three loops each, all sampled, over 50 slices."""
    builder = TraceBuilder(wall_s=50, slices=50)
    for index in range(rows // 4):
        name, first = f"function_{index}", 3 * index
        builder.function(name, loop(first, 5, 9, loop(first + 1, 6)), loop(first + 2, 12))
        for part in range(3):
            builder.spend(0.001 + 5 / (index + 10), (name, first + part), at=(index + part) % 50)
    return builder.build()
