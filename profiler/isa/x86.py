"""x86-64, decoded by iced-x86."""

from collections.abc import Iterator, Sequence

from iced_x86 import Code as Opcode
from iced_x86 import (
    Decoder,
    FlowControl,
    Formatter,
    FormatterSyntax,
    Instruction,
    MemorySizeOptions,
    Mnemonic,
    OpKind,
    Register,
)

from profile_codelet.profiler.isa import x86_effects
from profile_codelet.profiler.isa.branches import FALLING_THROUGH, Branch, Code, Flow, Stretch
from profile_codelet.profiler.isa.effects import Effect
from profile_codelet.profiler.isa.operation import Operation
from profile_codelet.profiler.isa.protocol import JumpTable, NameOf
from profile_codelet.profiler.isa.x86_operations import decode
from profile_codelet.profiler.isa.x86_tables import constant_loaded, find_jump_tables

_FLOWS = {
    FlowControl.UNCONDITIONAL_BRANCH: Flow.JUMP,
    FlowControl.CONDITIONAL_BRANCH: Flow.CONDITIONAL,
    FlowControl.INDIRECT_BRANCH: Flow.INDIRECT_JUMP,
    FlowControl.CALL: Flow.CALL,
    FlowControl.INDIRECT_CALL: Flow.INDIRECT_CALL,
    FlowControl.RETURN: Flow.RETURN,
}
_TRAPS = {Mnemonic.UD0, Mnemonic.UD1, Mnemonic.UD2, Mnemonic.INT3}
_FILLER = {Mnemonic.NOP, Mnemonic.INT3}
_MOVES = {
    getattr(Mnemonic, prefix + name)
    for name in ("MOVAPS", "MOVAPD", "MOVUPS", "MOVUPD", "MOVDQA", "MOVDQU", "MOVSS", "MOVSD")
    for prefix in ("", "V")
} | {
    Mnemonic.MOV,
    Mnemonic.MOVSXD,
    Mnemonic.MOVZX,
    Mnemonic.MOVD,
    Mnemonic.MOVQ,
    Mnemonic.VMOVD,
    Mnemonic.VMOVQ,
    Mnemonic.VMOVDQA64,
    Mnemonic.VMOVDQU64,
}
_XORS = {Mnemonic.XOR, Mnemonic.PXOR, Mnemonic.XORPS, Mnemonic.VPXOR, Mnemonic.VXORPS}
_ALWAYS_IDLE = {Mnemonic.NOP, Mnemonic.JMP, Mnemonic.LEA, Mnemonic.VZEROUPPER}
_NOT_DATA_BASES = {Register.RSP, Register.RBP, Register.RIP}
_ADDRESS_LOAD_BYTES = 10
# Zeros, and the input and output instructions that text and tables decode as.
_NOT_CODE = {Opcode.INVALID} | {
    code for name, code in vars(Opcode).items() if name.startswith(("IN_", "OUT_", "INSB", "OUTS"))
}
_ADDRESSES = range(1 << 32, 1 << 48)


def _decode(code: Code) -> Decoder:
    return Decoder(64, code.data, ip=code.address)


class X86:
    convention = x86_effects.CONVENTION
    instruction_alignment = 1
    trap = b"\xcc"

    def __init__(self) -> None:
        self._formatter = formatter = Formatter(FormatterSyntax.INTEL)
        formatter.hex_prefix, formatter.hex_suffix = "0x", ""
        formatter.uppercase_hex = False
        formatter.space_after_operand_separator = True
        formatter.branch_leading_zeros = False
        formatter.show_branch_size = False
        formatter.rip_relative_addresses = True
        formatter.memory_size_options = MemorySizeOptions.ALWAYS

    def branches(self, code: Code) -> Iterator[Branch]:
        straight = FlowControl.NEXT
        for instruction in _decode(code):
            if instruction.flow_control != straight and (branch := _branch(instruction, code)):
                yield branch

    def stretch(self, code: Code, start: int) -> Stretch:
        decoder = Decoder(64, code.data, ip=start)
        branches: list[Branch] = []
        decoder.position = start - code.address
        for instruction in decoder:
            opcode, address = instruction.code, instruction.ip
            if opcode in _NOT_CODE or code.data.startswith(b"\0\0", address - code.address):
                is_cut_off = opcode == Opcode.INVALID and not decoder.can_decode and address > start
                return Stretch(start, code.end if is_cut_off else address, branches, is_cut_off)
            if opcode == Opcode.HLT:
                return Stretch(start, instruction.next_ip, branches, True)
            if instruction.flow_control != FlowControl.NEXT and (it := _branch(instruction, code)):
                branches.append(it)
                if it.flow not in FALLING_THROUGH:
                    return Stretch(start, it.end, branches, True)
        return Stretch(start, code.end, branches, True)

    def shape(self, code: Code) -> bytes:
        data, decoder = bytearray(code.data), _decode(code)
        for instruction in decoder:
            end = instruction.next_ip - code.address
            if instruction.op1_kind == OpKind.IMMEDIATE64 and instruction.immediate64 in _ADDRESSES:
                data[end - 8 : end] = bytes(8)
            elif instruction.op0_kind == OpKind.NEAR_BRANCH64 and instruction.len > 4:
                if not code.address <= instruction.near_branch_target < code.end:
                    data[end - 4 : end] = bytes(4)
            elif instruction.is_ip_rel_memory_operand:
                end += decoder.get_constant_offsets(instruction).displacement_offset
                data[end - instruction.len : end - instruction.len + 4] = bytes(4)
        return bytes(data)

    def starts(self, code: Code) -> Sequence[int]:
        return [instruction.ip for instruction in _decode(code)]

    def jump_tables(self, code: Code) -> dict[int, JumpTable]:
        return find_jump_tables(_decode(code))

    def constants(self, code: Code) -> Iterator[int]:
        return filter(None, map(constant_loaded, _decode(code)))

    def stub_slots(self, code: Code) -> Iterator[tuple[int, int]]:
        for branch in self.branches(code):
            if branch.flow is Flow.INDIRECT_JUMP and branch.target is not None:
                # Stubs take 8 or 16 bytes, and at most an endbr64 precedes the jump.
                yield branch.address - (branch.address - code.address) % 8, branch.target

    def skip_padding(self, code: Code) -> int:
        for instruction in _decode(code):
            if instruction.mnemonic not in _FILLER:
                return instruction.ip
        return code.end

    def only_moves(self, code: Code) -> bool:
        return all(map(_is_move, _decode(code)))

    def disassemble(self, code: Code, name_of: NameOf) -> Iterator[tuple[int, int, str]]:
        for instruction in _decode(code):
            text = self._formatter.format(instruction)
            if instruction.is_call_near and (name := name_of(instruction.near_branch_target)):
                text += f" <{name}>"
            yield instruction.ip, instruction.len, text

    def operation(self, instruction: Code) -> Operation:
        return decode(instruction, next(self.branches(instruction), None))

    def effects(self, code: Code) -> Iterator[Effect]:
        return x86_effects.effects(code)


def _branch(instruction: Instruction, code: Code) -> Branch | None:
    start, end = instruction.ip, instruction.next_ip
    flow = _FLOWS.get(instruction.flow_control)
    if flow is None:
        return Branch(start, end, Flow.TRAP, None) if instruction.mnemonic in _TRAPS else None
    if instruction.op0_kind == OpKind.NEAR_BRANCH64:
        return Branch(start, end, flow, instruction.near_branch_target)
    if instruction.is_ip_rel_memory_operand:
        return Branch(start, end, flow, instruction.ip_rel_memory_address)
    if flow is Flow.INDIRECT_CALL and (target := _far_callee(instruction, code)):
        return Branch(start, end, Flow.CALL, target)
    return Branch(start, end, flow, None)


def _far_callee(call: Instruction, code: Code) -> int | None:
    """The large code model, which JIT compilers use, calls by `movabs rax, f` and `call rax`."""
    if call.op0_kind != OpKind.REGISTER or call.ip - code.address < _ADDRESS_LOAD_BYTES:
        return None
    load = _decode(code.cut(call.ip - _ADDRESS_LOAD_BYTES, call.ip)).decode()
    if load.op1_kind == OpKind.IMMEDIATE64 and load.op0_register == call.op0_register:
        return load.immediate64
    return None


def _is_move(instruction: Instruction) -> bool:
    mnemonic = instruction.mnemonic
    if mnemonic in _XORS:
        return instruction.op0_register == instruction.op1_register
    if mnemonic not in _MOVES:
        return mnemonic in _ALWAYS_IDLE
    if OpKind.MEMORY not in (instruction.op0_kind, instruction.op1_kind):
        return True
    return instruction.memory_base in _NOT_DATA_BASES and instruction.memory_index == Register.NONE
