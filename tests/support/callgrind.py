"""Exact iterations, FLOPs and bytes of x86-64 loops, from callgrind's counts and objdump's text.

It takes the loops' addresses from the profiler, and nothing else. callgrind cannot run AVX-512.
"""

import os
import platform
import re
import subprocess
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.tools import require

_OPTIONS = [
    "--tool=callgrind",
    "--dump-instr=yes",
    "--dump-line=no",
    "--collect-jumps=yes",
    "--compress-pos=no",
    "--compress-strings=no",
    "--skip-plt=no",  # Otherwise a stub's instructions count as executions of the call.
]
_OPERAND_BYTES = {
    "BYTE": 1,
    "WORD": 2,
    "DWORD": 4,
    "QWORD": 8,
    "TBYTE": 10,
    "OWORD": 16,
    "XMMWORD": 16,
    "YMMWORD": 32,
}
_VECTOR_BYTES = {"xmm": 16, "ymm": 32}
_PREFIXES = re.compile(r"^((lock|rep\w*|bnd|notrack|data16|addr32|[c-gs]s|rex[.\w]*) +)+")
_ARITHMETIC = re.compile(
    r"v?(?:add|sub|mul|div|sqrt|rcp|rsqrt|hadd|hsub|addsub|(?P<fused>fn?m(?:add|sub)+\d*))"
    r"(?P<shape>[sp])(?P<precision>[sd])"
)
_X87_ARITHMETIC = re.compile(r"fi?(add|subr?|mul|divr?)p?|fsqrt")
_GATHER = re.compile(r"vp?gather(?P<index>[dq])\w+")
# The last are the string instructions, whose operands objdump prints although they are implicit.
_UNCOUNTED_ACCESS = re.compile(r"nop|prefetch\w*|push|pop|call|movs|stos|lods|scas|cmps")
_READ_MODIFY_WRITE = re.compile(
    r"add|adc|sub|sbb|and|or|xor|not|neg|inc|dec|s[ah][lr]|sh[lr]d|r[oc][lr]|bt[src]"
    r"|xadd|xchg|cmpxchg\w*"
)


@dataclass(frozen=True)
class Instruction:
    mnemonic: str
    operands: str  # In Intel's syntax, so the destination comes first.
    size: int = 0

    @classmethod
    def parse(cls, text, size=0):
        mnemonic, _, operands = _PREFIXES.sub("", text.strip()).partition(" ")
        return cls(mnemonic, re.split("[#<]", operands)[0].strip(), size)

    @property
    def flops(self):
        if _X87_ARITHMETIC.fullmatch(self.mnemonic):
            return 1
        match = _ARITHMETIC.fullmatch(self.mnemonic)
        if not match:
            return 0
        lane_bytes = 4 if match["precision"] == "s" else 8
        lanes = _VECTOR_BYTES[self.operands[:3]] // lane_bytes if match["shape"] == "p" else 1
        return lanes * (2 if match["fused"] else 1)

    @property
    def bytes(self):
        """Loaded and stored through its explicit memory operand. A mask takes nothing off."""
        access = re.search(r"(\w+) PTR ([^,]*)", self.operands)
        if not access or _UNCOUNTED_ACCESS.fullmatch(self.mnemonic):
            return 0
        size = _OPERAND_BYTES[access[1]]
        if gather := _GATHER.fullmatch(self.mnemonic):
            index_register = re.search("[xy]mm", access[2])[0]
            indices = _VECTOR_BYTES[index_register] // (4 if gather["index"] == "d" else 8)
            return min(indices * size, _VECTOR_BYTES[self.operands[:3]])
        is_updated = access.start() == 0 and _READ_MODIFY_WRITE.fullmatch(self.mnemonic)
        return 2 * size if is_updated else size


@dataclass(frozen=True)
class ExactWork:
    """Inner loops included, callees not. A function has no iterations and no entries."""

    flops: int
    bytes: int
    iterations: int | None = None
    entries: int | None = None

    @property
    def trips(self):
        return self.iterations / self.entries if self.entries else None


class ExactCounts:
    """What one binary did in one run, over all threads. Addresses are those of the file."""

    def __init__(self, binary, callgrind_output):
        self.binary = Path(binary).resolve()
        self._instructions = _disassemble(binary)
        self._executions, self._transfers = _read_counts(callgrind_output, self.binary)
        if not self._executions:
            raise ValueError(f"{callgrind_output} has no counts for {binary}")

    def of_loop(self, loop):
        body = self._executed(span for each in loop.walk() for span in each.ranges)
        flops, moved = self._sums(body)
        return ExactWork(flops, moved, self._executions[loop.header], self._entries(body))

    def of_function(self, function):
        return ExactWork(*self._sums(self._executed(function.ranges)))

    def _executed(self, ranges):
        return {at for start, end in ranges for at in range(start, end) if at in self._executions}

    def _sums(self, addresses):
        executed = [(self._executions[at], self._instructions[at]) for at in addresses]
        return (
            sum(count * instruction.flops for count, instruction in executed),
            sum(count * instruction.bytes for count, instruction in executed),
        )

    def _entries(self, body):
        """Executions that no edge inside the body explains, so irreducible loops count too."""
        from_inside = Counter()
        for address in body:
            from_inside.update(self._successors(address))
        # After a call that never returned, an instruction ran less often than its edge says.
        return sum(max(0, self._executions[at] - from_inside[at]) for at in body)

    def _successors(self, address):
        instruction = self._instructions[address]
        jumps = Counter() if instruction.mnemonic == "call" else self._transfers[address]
        if instruction.mnemonic in ("jmp", "ret"):
            return jumps
        falls_through = self._executions[address] - sum(jumps.values())
        return jumps + Counter({address + instruction.size: falls_through})


def run_callgrind(command, output, cwd=None, env=None):
    """Writes `output` only if the program ran to its end, whatever its exit status."""
    if platform.machine() != "x86_64":
        pytest.skip("the oracle reads x86-64 only")
    partial = Path(f"{output}.{os.getpid()}.partial").absolute()
    words = [require("valgrind"), *_OPTIONS, f"--callgrind-out-file={partial}", *map(str, command)]
    environment = {**os.environ, **(env or {})}
    try:
        done = subprocess.run(
            words, cwd=cwd, env=environment, capture_output=True, text=True, errors="replace"
        )
        if done.returncode < 0 or not partial.exists() or not partial.stat().st_size:
            raise RuntimeError(f"callgrind failed on {command[0]}:\n{done.stderr[-2000:]}")
        partial.replace(output)
    finally:
        partial.unlink(missing_ok=True)


def count_exactly(folder, binary, *arguments, env=None):
    """For tests: runs a small program, some 50 times slower than alone."""
    output = Path(folder, "callgrind.out")
    run_callgrind([binary, *arguments], output, env=env)
    return ExactCounts(binary, output)


def _disassemble(binary):
    command = [require("objdump"), "-d", "-z", "-M", "intel", "--insn-width=15", binary]
    listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return {
        int(address, 16): Instruction.parse(text, size=len(code.split()))
        for address, code, text in re.findall(r"^ *([0-9a-f]+):\t(.*)\t(.*)", listing, re.M)
    }


def _read_counts(callgrind_output, binary):
    """Executions by address, and jumps and calls by source and target.

    A jump to a symbol, such as a function's cold part, is written as a call.
    """
    executions, transfers = Counter(), defaultdict(Counter)
    in_binary = False
    with open(callgrind_output, errors="replace") as lines:
        for line in lines:
            if line.startswith("ob="):
                in_binary = Path(line[3:].rstrip("\n")) == binary
            elif in_binary and line.startswith("0x"):
                address, count = line.split()
                executions[int(address, 16)] += int(count)
            elif in_binary and (edge := re.match(r"(jump|jcnd|calls)=(\d+)\S* (\w+)", line)):
                taken, target = int(edge[2]), int(edge[3], 16)
                source = int(next(lines).split()[0], 16)
                if source == target:  # Each round of a `rep` prefix counts as an execution.
                    executions[source] -= taken
                else:
                    transfers[source][target] += taken
    return executions, transfers
