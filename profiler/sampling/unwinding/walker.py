"""Walks the copied stacks of one process."""

import struct
from array import array
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from profile_codelet.profiler.sampling.architecture import X86_64, Architecture
from profile_codelet.profiler.sampling.events import StackCopy
from profile_codelet.profiler.sampling.process.address_space import AddressSpace
from profile_codelet.profiler.sampling.unwinding import _climb
from profile_codelet.profiler.sampling.unwinding.sites import Site, SiteFinder

_MOST_FRAMES = 4096
_SEARCHED_WORDS = 48
_FRAMES_THAT_CONFIRM = 4
_INDIRECT_CALL_LENGTHS = (2, 3, 4, 6, 7)
_JUMP_THROUGH_GOT = b"\xff\x25"


class Walk(NamedTuple):
    """`sites` start at the leaf. `ran_out`: the stack goes on beyond what was copied."""

    sites: list[Site]
    is_complete: bool
    ran_out: bool = False


class _Memory:
    def __init__(self, stack: StackCopy) -> None:
        self.start, self.content = stack.sp, stack.memory
        self.words = memoryview(stack.memory)[: len(stack.memory) & ~7].cast("Q")

    def load(self, address: int) -> int:
        if address < self.start:
            raise IndexError(address)
        return self.words[(address - self.start) >> 3]


class Walker:
    """Valid until the process's map changes, which `generation` tells."""

    def __init__(self, space: AddressSpace, finder: SiteFinder, architecture: Architecture) -> None:
        self.generation = space.generation
        self._space, self._finder, self._architecture = space, finder, architecture
        self._sites: dict[int, Site] = {}
        self._follows_call: dict[int, bool] = {}

    def walk(self, address: int, stack: StackCopy | None) -> Walk:
        leaf = self._site(address) or Site(None, address)
        if stack is None:
            return Walk([leaf], False)
        memory = _Memory(stack)
        walk = self._follow(leaf, stack.registers, memory)
        if len(walk.sites) > 1 or walk.is_complete or walk.ran_out:
            return walk
        return self._search(leaf, stack.registers, memory) or walk

    def _site(self, address: int) -> Site | None:
        site = self._sites.get(address) or self._finder.find(self._space, address)
        # A JIT object may be reported a moment after its code first ran.
        if site is not None and (site.file or site.step):
            self._sites[address] = site
        return site

    def _follow(self, site: Site, first_registers: Sequence[int], memory: _Memory) -> Walk:
        _, stack_pointer, _, return_address, address_mask = self._architecture
        sites, registers = [site], array("Q", first_registers)
        fixed = (memory.content, memory.start, stack_pointer, return_address, address_mask)
        while len(sites) < _MOST_FRAMES:
            _climb.climb(sites, self._sites, registers, *fixed)
            step, sp = sites[-1].step, registers[stack_pointer]
            if step is None or step.is_outermost:
                return Walk(sites, step is not None)
            try:
                cfa = step.apply(registers, memory.load, memory.start)
            except LookupError:
                return Walk(sites, False, ran_out=True)
            # Only a leaf can have no frame. Anything else that fails to climb is garbage.
            if not sp + (len(sites) > 1) <= cfa <= memory.start + len(memory.content):
                break
            registers[stack_pointer] = cfa
            if step.is_signal_frame:
                address = registers[-1]
            else:
                address = (registers[return_address] & address_mask) - 1
            caller = self._site(address)
            if caller is None:
                return Walk(sites, address == -1 and len(sites) > 1)
            sites.append(caller)
        return Walk(sites, False)

    def _search(self, leaf: Site, registers: Sequence[int], memory: _Memory) -> Walk | None:
        """Finds the caller of hand-written code without unwind rules, such as BLAS kernels.

        A guess counts only if the rules of the callers then lead to the thread's first frame.
        """
        for address, caller_sp in self._candidates(registers, memory):
            site = self._site(address - 1)
            if site is None:
                continue
            guessed = list(registers)
            guessed[self._architecture.stack_pointer] = caller_sp
            walk = self._follow(site, guessed, memory)
            if walk.is_complete or (walk.ran_out and len(walk.sites) >= _FRAMES_THAT_CONFIRM):
                return walk._replace(sites=[leaf, *walk.sites])
        return None

    def _candidates(self, registers: Sequence[int], memory: _Memory) -> Iterator[tuple[int, int]]:
        """Return addresses, each with the stack pointer that its caller would have.

        Code that moves the stack pointer far keeps the old one in a register.
        """
        if self._architecture is not X86_64:
            link = registers[self._architecture.return_address]
            for words in range(0, _SEARCHED_WORDS, 2):
                yield link & self._architecture.code_address_mask, memory.start + 8 * words
            return
        pointers = {(value - memory.start) >> 3 for value in registers}
        searched = 0
        for first in sorted(index for index in pointers if 0 <= index < len(memory.words)):
            first, searched = max(first, searched), first + _SEARCHED_WORDS
            for index, word in enumerate(memory.words[first:searched].tolist(), first):
                if self._space.holds_code_at(word) and self._is_return_address(word):
                    yield word, memory.start + 8 * (index + 1)

    def _is_return_address(self, address: int) -> bool:
        if address not in self._follows_call:
            self._follows_call[address] = self._follows_call_to_code_without_rules(address)
        return self._follows_call[address]

    def _follows_call_to_code_without_rules(self, address: int) -> bool:
        """Old return addresses litter a stack; most follow calls to ordinary functions."""
        file, offset = self._space.locate(address)
        if file is None:
            site = self._site(address - 1)
            return site is not None and site.step is not None
        code = file.read_at(offset - 7, 7).rjust(7, b"\0")
        if any(code[-n] == 0xFF and code[1 - n] & 0x38 == 0x10 for n in _INDIRECT_CALL_LENGTHS):
            return True
        target = self._site(address + struct.unpack("<i", code[3:])[0]) if code[2] == 0xE8 else None
        if target is None or target.file is None:
            return False
        return target.step is None or _JUMP_THROUGH_GOT in target.file.read_at(target.offset, 7)
