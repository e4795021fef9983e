"""Recognises the jump tables that gcc, clang and rustc make for x86-64.

The table's address is often loaded long before the jump, outside the loop. The last address
that the code before the jump put in the register is taken for it.
"""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence

from iced_x86 import FlowControl, Instruction, Mnemonic, OpKind, Register, RegisterExt

from profile_codelet.profiler.isa.protocol import JumpTable

_WINDOW = 16
_LOADS = {Mnemonic.MOV, Mnemonic.MOVSXD, Mnemonic.MOVZX, Mnemonic.MOVSX, Mnemonic.LEA}
_ADDRESS_LOADS = (Mnemonic.LEA, Mnemonic.MOV)
_ENTRIES_BEYOND_LIMIT = {Mnemonic.JA: 1, Mnemonic.JAE: 0}


def constant_loaded(instruction: Instruction) -> int | None:
    if instruction.mnemonic == Mnemonic.LEA and instruction.is_ip_rel_memory_operand:
        return instruction.ip_rel_memory_address
    if instruction.op1_kind == OpKind.IMMEDIATE64:
        return instruction.immediate64
    return None


def find_jump_tables(instructions: Iterable[Instruction]) -> dict[int, JumpTable]:
    tables = {}
    constants: dict[int, int] = {}
    recent: deque[Instruction] = deque(maxlen=_WINDOW)
    for instruction in instructions:
        recent.appendleft(instruction)
        mnemonic = instruction.mnemonic
        if mnemonic in _ADDRESS_LOADS:
            if (value := constant_loaded(instruction)) is not None:
                constants[instruction.op0_register] = value
        elif mnemonic == Mnemonic.JMP and instruction.flow_control == FlowControl.INDIRECT_BRANCH:
            if table := _table_behind(list(recent), constants):
                tables[instruction.ip] = table
            recent.clear()
    return tables


def _table_behind(
    backwards: Sequence[Instruction], constants: Mapping[int, int]
) -> JumpTable | None:
    """`backwards` starts with the jump. Follows its operand back to the load of an entry."""
    wanted = {backwards[0].op0_register}
    relative = False
    for age, instruction in enumerate(backwards):
        if age and (instruction.op0_kind != OpKind.REGISTER or _written(instruction) not in wanted):
            continue
        if instruction.mnemonic == Mnemonic.ADD and instruction.op1_kind == OpKind.REGISTER:
            relative = True
            wanted.add(instruction.op1_register)
        elif instruction.mnemonic == Mnemonic.LEA:
            if instruction.memory_index != Register.NONE:
                relative = True
                wanted |= {instruction.memory_base, instruction.memory_index}
        elif instruction.memory_index != Register.NONE:
            return _table_read_by(instruction, relative, backwards[age + 1 :], constants)
        elif instruction.memory_base != Register.NONE:
            return None
    return None


def _table_read_by(
    load: Instruction, relative: bool, earlier: Sequence[Instruction], constants: Mapping[int, int]
) -> JumpTable | None:
    base, index = load.memory_base, load.memory_index
    if load.memory_index_scale == 1 and base not in constants:
        base, index = index, base
    if base != Register.NONE and base not in constants:
        return None
    address = (constants.get(base, 0) + load.memory_displacement) % (1 << 64)
    count = _checked_count(index, earlier)
    if not relative:
        return JumpTable(address, 8, False, 0, 1, count)
    return JumpTable(address, 8 if load.memory_index_scale == 8 else 4, True, address, 1, count)


def _checked_count(index: int, backwards: Sequence[Instruction]) -> int | None:
    """The number of entries, from the `cmp index, limit` and `ja default` before the jump."""
    copies = {index}
    guard = None
    for instruction in backwards:
        if instruction.flow_control != FlowControl.NEXT:
            if guard is not None or instruction.mnemonic not in _ENTRIES_BEYOND_LIMIT:
                return None
            guard = _ENTRIES_BEYOND_LIMIT[instruction.mnemonic]
        elif instruction.mnemonic == Mnemonic.CMP and guard is not None:
            compares_limit = instruction.op1_kind not in (OpKind.REGISTER, OpKind.MEMORY)
            if compares_limit and _written(instruction) in copies:
                return instruction.immediate(1) + guard
            return None
        elif instruction.mnemonic in _LOADS and _written(instruction) in copies:
            # A load from memory adds Register.NONE, as a comparison with memory has it.
            copies.add(RegisterExt.full_register(instruction.op1_register))
    return None


def _written(instruction: Instruction) -> int:
    return RegisterExt.full_register(instruction.op0_register)
