"""Runs single instructions on random registers and memory, and tells what they did."""

import random
from typing import NamedTuple

from unicorn import UC_HOOK_MEM_READ, UC_HOOK_MEM_WRITE, UC_MEM_WRITE, UcError

from profile_codelet.profiler.isa.branches import Code
from profile_codelet.profiler.isa.effects import LOAD_BIAS
from tests.support.assembly import assemble
from tests.support.emulator import MASK, MEMORY_BYTES, Processor
from tests.support.tools import FIXTURES

_CODE_START, _CODE_BYTES_EACH, _LOAD_BIAS = 3 << 20, 32, 1 << 20
_ATTEMPTS_PER_STEP = 6
_EDGES = (0, 1, 2, 0x7F, 0x81, 0xFF, 0x7FFF, 0xFFFF, 0x7FFFFFFF, 0x80000001, 0xFFFFFFFF, MASK >> 1)
_FLAG_BITS = {"aarch64": 0xF0000000, "x86_64": 0x8C1}


class Step(NamedTuple):
    """`before` has the load bias as one more register. Accesses are sets of bytes' addresses."""

    before: dict[str, int]
    after: dict[str, int]
    read: set[int]
    written: dict[int, int]  # With what each byte became.
    has_jumped: bool


def special_instructions(architecture):
    """Each with its text. Compilers seldom emit them, or they are easy to misread."""
    lines = (FIXTURES / "induction" / f"special_{architecture}.s").read_text().splitlines()
    text = "\n".join(line for line in lines if not line.startswith("//"))
    return {it.code: it.text for it in assemble(text, architecture)}


class Stepper:
    """Every step finds the same `memory`. All lanes of SVE's predicates are active."""

    def __init__(self, architecture, sve_bytes=16):
        self.processor = processor = Processor(architecture, sve_bytes)
        self.isa, self._random = processor.isa, random.Random(0)
        self.memory = bytearray(self._random.randbytes(MEMORY_BYTES))
        processor.engine.mem_write(0, bytes(self.memory))
        processor.engine.hook_add(UC_HOOK_MEM_READ | UC_HOOK_MEM_WRITE, self._note_access)
        self._next_address = _CODE_START
        self._read, self._written = set(), set()
        self._trap, self._prologue = b"\xcc", None
        if architecture == "aarch64":
            self._trap = b"\0"
            text = ";".join(f"ptrue p{number}.b" for number in range(8))
            self._prologue = self.place(b"".join(it.code for it in assemble(text, architecture)))

    def load(self, address, size_bytes):
        return int.from_bytes(self.memory[address : address + size_bytes], "little")

    def place(self, data):
        address, self._next_address = self._next_address, self._next_address + _CODE_BYTES_EACH
        padded = data.ljust(_CODE_BYTES_EACH, self._trap)
        self.memory[address : address + len(padded)] = padded
        self.processor.engine.mem_write(address, padded)
        # An earlier jump to here may have had the emulator translate what lay here then.
        self.processor.engine.ctl_remove_cache(address, address + len(padded))
        return Code(address - _LOAD_BIAS, data)

    def steps(self, code, count, number=None):
        """Of placed code, up to `count`: those that fault are left out. `number` draws a value."""
        operation = self.isa.operation(code)
        pointers = {"sp", *(operation.access.registers if operation.access else ())}
        for _ in range(count * _ATTEMPTS_PER_STEP):
            before = self._random_registers(pointers, number or self._number)
            if step := self._step(code, before):
                yield step
                if not (count := count - 1):
                    return

    def _random_registers(self, pointers, number):
        processor, generator = self.processor, self._random
        # Few distinct values make registers equal often enough.
        pool = [number(generator) & MASK for _ in range(5)]
        names = (*processor.general, *processor.vectors)
        values = dict(zip(names, generator.choices(pool, k=len(names)), strict=True))
        values |= {name: self._pointer() for name in sorted(pointers) if name in values}
        values["flags"] = generator.getrandbits(32) & _FLAG_BITS[processor.architecture]
        return values

    @staticmethod
    def _number(generator):
        edge, wide = generator.choice(_EDGES), generator.getrandbits(64)
        return generator.choice((edge, -edge, wide, wide << 32 | edge, wide % 70))

    def _pointer(self):
        """Or an index: a negative one, or one whose upper half the instruction must ignore."""
        near = 16 * self._random.randrange(0x800, 0x1000)
        return self._random.choice((*[near] * 7, -16 & MASK, -16 & MASK >> 32, 5 << 32 | near))

    def _step(self, code, values):
        processor, address = self.processor, code.address + _LOAD_BIAS
        if self._prologue:
            processor.run(self._prologue.address + _LOAD_BIAS, len(self._prologue.data) // 4)
        processor.write(values)
        values["flags"] = processor["flags"]
        self._read, self._written = set(), set()
        try:
            processor.run(address, 1)
        except UcError:
            return None
        finally:
            written = {at: processor.load(at, 1) for at in self._written if at < MEMORY_BYTES}
            for at in written:
                processor.engine.mem_write(at, bytes(self.memory[at : at + 1]))
        before = values | {LOAD_BIAS: _LOAD_BIAS}
        has_jumped = processor["pc"] != address + len(code.data)
        return Step(before, processor.read(values), self._read, written, has_jumped)

    def _note_access(self, _engine, access, address, size_bytes, _value, _data):
        noted = self._written if access == UC_MEM_WRITE else self._read
        noted.update(range(address, address + size_bytes))
