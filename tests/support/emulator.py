"""An emulated processor of either architecture, whose registers go by the profiler's names."""

from unicorn import (
    UC_ARCH_ARM64,
    UC_ARCH_X86,
    UC_MODE_64,
    UC_MODE_ARM,
    Uc,
    arm64_const,
    x86_const,
)

from profile_codelet.profiler.isa.aarch64 import AArch64
from profile_codelet.profiler.isa.instruction_sets import instruction_set
from tests.support.tools import require_decoder

MEMORY_BYTES = 4 << 20
MASK = (1 << 64) - 1

_X86_GENERAL = ("rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp")
_X86_NAMES = {"rbp": "fp", "rsp": "sp", "eflags": "flags", "rip": "pc"}
_AARCH64_NAMES = {"x29": "fp", "nzcv": "flags"}
# System registers, as op0, op1, CRn, CRm and op2.
_CPACR_EL1, _CPTR_EL3 = (3, 0, 1, 0, 2), (3, 6, 1, 1, 2)
_ZCR_OF_EACH_LEVEL = (3, 0, 1, 2, 0), (3, 4, 1, 2, 0), (3, 6, 1, 2, 0)


def isa_of(architecture, sve_bytes=16):
    require_decoder(architecture)
    return AArch64(sve_bytes) if architecture == "aarch64" else instruction_set(architecture)


class Processor:
    """Its memory starts at address 0. Of a vector register, only the low 128 bits are seen."""

    def __init__(self, architecture, sve_bytes=16):
        self.architecture, self.isa = architecture, isa_of(architecture, sve_bytes)
        if architecture == "aarch64":
            self.engine, self._numbers = _aarch64_engine(sve_bytes), _aarch64_numbers()
        else:
            self.engine, self._numbers = Uc(UC_ARCH_X86, UC_MODE_64), _x86_numbers()
        self.engine.mem_map(0, MEMORY_BYTES)
        self.general = self.isa.convention.registers
        self.vectors = [name for name in self._numbers if name[0] in "vz"]

    def __getitem__(self, register):
        return self.engine.reg_read(self._numbers[register])

    def __setitem__(self, register, value):
        self.engine.reg_write(self._numbers[register], value & MASK)

    def read(self, registers):
        return {register: self[register] for register in registers}

    def write(self, values):
        for register, value in values.items():
            self[register] = value

    def load(self, address, size_bytes):
        return int.from_bytes(self.engine.mem_read(address, size_bytes), "little")

    def run(self, address, instructions):
        self.engine.emu_start(address, MASK, count=instructions)


def condition_holds(architecture, condition, flags):
    """By the manuals' tables. On aarch64 a subtraction sets the carry if it does not borrow."""
    places = (31, 30, 29, 28) if architecture == "aarch64" else (7, 6, 0, 11)
    negative, zero, carry, overflow = (bool(flags >> place & 1) for place in places)
    below, less = carry != (architecture == "aarch64"), negative != overflow
    return {
        "eq": zero, "ne": not zero, "s": negative, "ns": not negative,
        "lt": less, "ge": not less, "le": less or zero, "gt": not (less or zero),
        "b": below, "ae": not below, "be": below or zero, "a": not (below or zero),
    }[condition]  # fmt: skip


def _aarch64_engine(sve_bytes):
    engine = Uc(UC_ARCH_ARM64, UC_MODE_ARM)
    engine.ctl_set_cpu_model(arm64_const.UC_CPU_ARM64_MAX)
    # Floating point and SVE trap until they are allowed.
    engine.cpr_write(*_CPACR_EL1, 0x330000)
    engine.cpr_write(*_CPTR_EL3, 0x100)
    for register in _ZCR_OF_EACH_LEVEL:
        engine.cpr_write(*register, sve_bytes // 16 - 1)
    return engine


def _aarch64_numbers():
    names = [*(f"x{n}" for n in range(31)), "sp", "nzcv", "pc", *(f"v{n}" for n in range(32))]
    return {
        _AARCH64_NAMES.get(name, name): getattr(arm64_const, f"UC_ARM64_REG_{name.upper()}")
        for name in names
    }


def _x86_numbers():
    names = [*_X86_GENERAL, *(f"r{n}" for n in range(8, 16)), "eflags", "rip"]
    return {
        _X86_NAMES.get(name, name): getattr(x86_const, f"UC_X86_REG_{name.upper()}")
        for name in names
    } | {f"zmm{n}": getattr(x86_const, f"UC_X86_REG_XMM{n}") for n in range(16)}
