"""aarch64. Branches are told by their fixed bits, which is far quicker than capstone."""

import struct
from collections.abc import Iterator, Sequence

import capstone

from profile_codelet.profiler.isa import aarch64_effects
from profile_codelet.profiler.isa.aarch64_operations import LEAST_SVE_BYTES, decode
from profile_codelet.profiler.isa.aarch64_tables import (
    RegisterConstants,
    bits,
    find_jump_tables,
    signed_bits,
)
from profile_codelet.profiler.isa.branches import FALLING_THROUGH, Branch, Code, Flow, Stretch
from profile_codelet.profiler.isa.effects import Effect
from profile_codelet.profiler.isa.operation import Operation
from profile_codelet.profiler.isa.protocol import JumpTable, NameOf
from profile_codelet.profiler.system import procfs

_NOP, _BTI_C = 0xD503201F, 0xD503245F
_SVE_LENGTH = "/proc/sys/abi/sve_default_vector_length"
_STACK_REGISTERS = (29, 31)
_REGISTER_FLOWS = {0: Flow.INDIRECT_JUMP, 1: Flow.INDIRECT_CALL, 2: Flow.RETURN}
_MOVE_PATTERNS = (
    (0x7FE0FFE0, 0x2A0003E0),  # mov between general registers
    (0x1F800000, 0x12800000),  # movz, movn, movk
    (0x1F000000, 0x10000000),  # adr, adrp
    (0xBFE0FC00, 0x0EA01C00),  # mov between vector registers
    (0xFF3FFC00, 0x1E204000),  # fmov
    (0x9FF80400, 0x0F000400),  # movi
    (0xFC000000, 0x14000000),  # b
    (0xFFFFFFFF, _NOP),
)


def _words(code: Code) -> Iterator[tuple[int, int]]:
    words = struct.unpack_from(f"<{len(code.data) // 4}I", code.data)
    return zip(range(code.address, code.end, 4), words, strict=False)


class AArch64:
    """The length of SVE vectors is not in the code. Unless given, it is this machine's default."""

    convention = aarch64_effects.CONVENTION
    instruction_alignment = 4
    trap = bytes.fromhex("000020d4")

    def __init__(self, sve_bytes: int | None = None) -> None:
        self._sve_bytes = sve_bytes or int(procfs.read(_SVE_LENGTH) or LEAST_SVE_BYTES)
        self._capstone = capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)
        self._capstone.skipdata = True

    def branches(self, code: Code) -> Iterator[Branch]:
        for address, word in _words(code):
            if word & 0x1C000000 == 0x14000000 and (branch := _branch(address, word)):
                yield branch

    def stretch(self, code: Code, start: int) -> Stretch:
        branches: list[Branch] = []
        for address in range(start, code.end - 3, 4):
            (word,) = struct.unpack_from("<I", code.data, address - code.address)
            if word & 0x9E000000 == 0:  # The reserved encodings, zeros among them.
                return Stretch(start, address, branches, False)
            if branch := _branch(address, word):
                branches.append(branch)
                if branch.flow not in FALLING_THROUGH:
                    return Stretch(start, branch.end, branches, True)
        return Stretch(start, code.end, branches, start + 4 <= code.end)

    def shape(self, code: Code) -> bytes:
        def without_address(address: int, word: int) -> int:
            if word & 0x7C000000 == 0x14000000:  # b, bl
                is_inside = code.address <= _target(address, word, 0, 26) < code.end
                return word if is_inside else word & 0xFC000000
            is_part = word & 0x9F000000 == 0x90000000 or word & 0xFF800000 == 0xF2800000
            return word & 0x9F00001F if is_part else word  # adrp, movk

        words = [without_address(*each) for each in _words(code)]
        return struct.pack(f"<{len(words)}I", *words)

    def starts(self, code: Code) -> Sequence[int]:
        return range(code.address, code.end, 4)

    def jump_tables(self, code: Code) -> dict[int, JumpTable]:
        return find_jump_tables(_words(code))

    def constants(self, code: Code) -> Iterator[int]:
        registers = RegisterConstants()
        for address, word in _words(code):
            if (value := registers.follow(address, word)) is not None:
                yield value

    def stub_slots(self, code: Code) -> Iterator[tuple[int, int]]:
        registers = RegisterConstants()
        for address, word in _words(code):
            registers.follow(address, word)
            if word & 0xFFC003FF == 0xF9400211 and 16 in registers.pages:  # ldr x17, [x16, #n]
                start = address - 4
                if code.cut(start - 4, start).data == _BTI_C.to_bytes(4, "little"):
                    start -= 4
                yield start, registers.pages[16] + 8 * bits(word, 10, 12)

    def skip_padding(self, code: Code) -> int:
        return next((address for address, word in _words(code) if word not in (_NOP, 0)), code.end)

    def only_moves(self, code: Code) -> bool:
        return all(_is_move(word) for _, word in _words(code))

    def disassemble(self, code: Code, name_of: NameOf) -> Iterator[tuple[int, int, str]]:
        words = dict(_words(code))
        whole = code.data[: 4 * len(words)]
        for address, size, mnemonic, operands in self._capstone.disasm_lite(whole, code.address):
            text = f"{mnemonic} {operands}".rstrip()
            if mnemonic == "bl" and (name := name_of(_target(address, words[address], 0, 26))):
                text += f" <{name}>"
            yield address, size, text

    def operation(self, instruction: Code) -> Operation:
        return decode(instruction, next(self.branches(instruction), None))

    def effects(self, code: Code) -> Iterator[Effect]:
        return aarch64_effects.effects(code, self._sve_bytes)


def _target(address: int, word: int, shift: int, width: int) -> int:
    return address + 4 * signed_bits(word, shift, width)


def _branch(address: int, word: int) -> Branch | None:
    end = address + 4
    if word & 0x7C000000 == 0x14000000:  # b, bl
        flow = Flow.CALL if word >> 31 else Flow.JUMP
        return Branch(address, end, flow, _target(address, word, 0, 26))
    if word & 0xFF000000 == 0x54000000 or word & 0x7E000000 == 0x34000000:  # b.cond, cbz, cbnz
        return Branch(address, end, Flow.CONDITIONAL, _target(address, word, 5, 19))
    if word & 0x7E000000 == 0x36000000:  # tbz, tbnz
        return Branch(address, end, Flow.CONDITIONAL, _target(address, word, 5, 14))
    if word & 0xFE000000 == 0xD6000000:  # br, blr, ret, and their authenticating forms
        return Branch(address, end, _REGISTER_FLOWS.get(bits(word, 21, 3), Flow.RETURN), None)
    if word & 0xFFE0001F == 0xD4200000:  # brk
        return Branch(address, end, Flow.TRAP, None)
    return None


def _is_move(word: int) -> bool:
    if word & 0x0A000000 == 0x08000000:  # loads and stores
        return bits(word, 5, 5) in _STACK_REGISTERS
    return any(word & mask == pattern for mask, pattern in _MOVE_PATTERNS)
