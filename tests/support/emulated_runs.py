"""Builds programs without libraries for either architecture, and samples emulated runs of them."""

import os
import struct
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

from unicorn import UC_HOOK_BLOCK, UC_HOOK_CODE

from profile_codelet.profiler.isa.branches import CALLS
from profile_codelet.profiler.model.states import FrameState, Site, ThreadState
from profile_codelet.profiler.objfile.elf import PT_LOAD
from tests.support.binaries import binary_at
from tests.support.emulator import MASK, MEMORY_BYTES, Processor
from tests.support.programs import build
from tests.support.tools import require_decoder

LOAD_BIAS, FREE_MEMORY = 0x10000, 1 << 20
_STACK_TOP, _RETURN_ADDRESS = MEMORY_BYTES - 0x1000, 0x100
_MOST_INSTRUCTIONS = 10**7
_ARGUMENTS = {
    "x86_64": ("rdi", "rsi", "rdx", "rcx", "r8"),
    "aarch64": ("x0", "x1", "x2", "x3", "x4"),
}
_FREESTANDING = ("-g", "-nostdlib", "-ffreestanding", "-fno-stack-protector", "-Wl,-e,0")


class Toolchain(NamedTuple):
    """With `sve_bytes` the code uses SVE, and is run with vectors of that length."""

    architecture: str
    compiler: str
    flags: str
    sve_bytes: int | None = None

    def __str__(self):
        return f"{self.architecture} {self.compiler} {self.flags}" + " SVE" * bool(self.sve_bytes)

    def build(self, fixture):
        require_decoder(self.architecture)
        compiler, flags = self.compiler, [*self.flags.split(), *_FREESTANDING, "-fPIE", "-pie"]
        if compiler == "clang":
            flags += f"--target={self.architecture}-linux-gnu", "-fuse-ld=lld"
        elif self.architecture != os.uname().machine:
            compiler = f"{self.architecture}-linux-gnu-gcc"
        if self.architecture == "x86_64":
            flags.insert(0, "-mno-red-zone")  # Samples hold nothing below the stack pointer.
        if self.sve_bytes:
            flags.append("-march=armv8.2-a+sve")
        return build(fixture, *flags, compiler=compiler)


TOOLCHAINS = [
    *(
        Toolchain(architecture, compiler, level)
        for architecture in ("x86_64", "aarch64")
        for compiler, levels in (("gcc", ("-O0", "-O2", "-O3")), ("clang", ("-O0", "-O3")))
        for level in levels
    ),
    Toolchain("aarch64", "gcc", "-O3", sve_bytes=32),
    Toolchain("aarch64", "clang", "-O3", sve_bytes=16),
]


class ExactCounts(NamedTuple):
    """Loops go by the address of their header."""

    instructions: int
    iterations: Counter[int]
    entries: Counter[int]


def _addresses(spans):
    return {address for span in spans for address in range(*span)}


class EmulatedProgram:
    """Its one module has the number 0. Addresses are those of the file, unless in a register."""

    def __init__(self, toolchain, fixture):
        self.path = toolchain.build(fixture)
        self.processor = Processor(toolchain.architecture, toolchain.sve_bytes or 16)
        self.binary = binary_at(self.path)
        self.binary.isa = self.processor.isa
        self.functions = {it.name: it for it in self.binary.functions()}
        self.sites = {}
        self._segments = [it for it in self.binary.elf.segments if it.type == PT_LOAD]
        self._calls = {}  # The calls under way, outermost first, with the registers before each.
        content = self.path.read_bytes()
        for it in self._segments:
            self.write(LOAD_BIAS + it.address, content[it.offset : it.offset + it.size])
        for function in self.functions.values():
            self._watch_calls(function)

    @property
    def address(self):
        """Of the next instruction. None once the function has returned."""
        counter = self.processor["pc"]
        return None if counter == _RETURN_ADDRESS else counter - LOAD_BIAS

    def write(self, address, data):
        self.processor.engine.mem_write(address, data)

    def start(self, name, *arguments):
        """The other registers hold rubbish, as in a real program."""
        processor = self.processor
        processor.write(
            {it: 0x0123456789ABCDEF * (n + 3) for n, it in enumerate(processor.general)}
        )
        processor.write(dict(zip(_ARGUMENTS[processor.architecture], arguments, strict=False)))
        processor.write({"pc": LOAD_BIAS + self.functions[name].ranges[0][0], "sp": _STACK_TOP})
        if processor.architecture == "aarch64":
            processor["x30"] = _RETURN_ADDRESS
        else:
            processor["sp"] -= 8
            self.write(processor["sp"], struct.pack("<Q", _RETURN_ADDRESS))
        self._calls.clear()

    def run(self, instructions):
        self.processor.engine.emu_start(self.processor["pc"], _RETURN_ADDRESS, count=instructions)

    def count_to_end(self):
        moves, iterations, entries = self._moves_to_end(), Counter(), Counter()
        for function in self.functions.values():
            for loop in function.all_loops():
                inside = _addresses(span for it in loop.walk() for span in it.ranges)
                around = _addresses(function.ranges) - inside  # A callee's return is no entry.
                for (source, target), times in moves.items():
                    is_entry = target in inside and source in around
                    if is_entry or target == loop.header:
                        iterations[loop.header] += times
                        entries[loop.header] += times * is_entry
        return ExactCounts(moves.total(), iterations, entries)

    def sample(self, time_s=0.0, gap_s=1.0):
        """As the samplers give it: the callers' registers unwound, and nothing below the stack."""
        processor = self.processor
        registers, address = processor.read(processor.general), self.address
        frames = [self._frame(address, registers)]
        for call, before in reversed(self._calls.items()):
            if address not in (call.address, call.end):
                preserved = {it: before[it] for it in processor.isa.convention.preserved}
                frames.append(self._frame(call.end - 1, registers | preserved))
        stack = processor.engine.mem_read(registers["sp"], _STACK_TOP + 8 - registers["sp"])
        return ThreadState(time_s, gap_s, gap_s, tuple(frames), bytes(stack))

    def _moves_to_end(self):
        """How often each instruction follows each other one. Hooking them all would be slow."""
        engine, path = self.processor.engine, []

        def note_block(_engine, address, size_bytes, _data):
            path.append((address - LOAD_BIAS, address - LOAD_BIAS + size_bytes))

        hook = engine.hook_add(UC_HOOK_BLOCK, note_block)
        engine.ctl_flush_tb()  # Earlier translations lack the hook.
        self.run(_MOST_INSTRUCTIONS)
        engine.hook_del(hook)
        assert self.address is None
        starts = {span: self.binary.isa.starts(self.binary.code(*span)) for span in set(path)}
        moves = Counter()
        for (earlier, span), times in Counter(pairwise([path[-1], *path])).items():
            moves.update(dict.fromkeys(pairwise([starts[earlier][-1], *starts[span]]), times))
        return moves

    def _frame(self, address, registers):
        segment = next(it for it in self._segments if 0 <= address - it.address < it.size)
        site = Site(0, address - segment.address + segment.offset)
        words = (*registers.values(), (address + LOAD_BIAS) & MASK)
        number = self.sites.setdefault(site, len(self.sites))
        return FrameState(number, struct.pack(f"={len(words)}Q", *words))

    def _watch_calls(self, function):
        for span in function.ranges:
            for branch in self.binary.isa.branches(self.binary.code(*span)):
                if branch.flow in CALLS:
                    self._hook(branch.address, self._note_call, branch)
                    self._hook(branch.end, self._note_return, branch)

    def _hook(self, address, callback, call):
        at = LOAD_BIAS + address
        self.processor.engine.hook_add(UC_HOOK_CODE, lambda *_: callback(call), None, at, at)

    def _note_call(self, call):
        self._calls[call] = self.processor.read(self.processor.general)

    def _note_return(self, call):
        self._calls.pop(call, None)
