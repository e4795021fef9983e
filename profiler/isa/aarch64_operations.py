"""Turns aarch64 instructions into operations, from capstone's operands.

The length of SVE vectors is not in the code: they count as 128 bits, the least that they can be.
"""

import functools
import re
from collections.abc import Sequence

from capstone import CS_ARCH_ARM64, CS_MODE_ARM, Cs, CsInsn, arm64_const
from capstone.arm64 import Arm64Op
from capstone.arm64_const import (
    ARM64_OP_IMM,
    ARM64_OP_MEM,
    ARM64_OP_REG,
    ARM64_REG_NZCV,
    ARM64_SFT_ASR,
    ARM64_SFT_INVALID,
    ARM64_SFT_LSL,
)

from profile_codelet.profiler.isa.branches import Branch, Code
from profile_codelet.profiler.isa.operation import (
    FLAGS,
    FRAME_POINTER,
    MEMORY,
    REMEMBERED_OPERATIONS,
    STACK_POINTER,
    Access,
    Formula,
    Kind,
    Operation,
    Variant,
    branch_operation,
    constant,
    product,
    scaled,
    variable,
)

_KINDS: tuple[tuple[str, Kind], ...] = (
    (r"fadd[pav]?|fsubr?|fabd|fcadd", "add"),
    (r"fn?mulx?|frecpe|frsqrte", "multiply"),
    (r"fn?m(la|ls|add|sub|ad|sb)|b?fml[as]l[2bt]?|fcmla|b?fmmla|bfdot|frecps|frsqrts", "fma"),
    (r"fdivr?", "divide"),
    (r"fsqrt", "sqrt"),
    (r"f(max|min).*", "min_max"),
    (r"fcvt.*|[su]cvtf|frint.*|fc?cmpe?", "convert"),
    (r"(ld|st|swp|cas).*|f?mov[iknz]?|movprfx|[su]xt[bhw]", "move"),
    (r"dup|ins|ext|zip.|uzp.|trn.|tb[lx]|[su]mov", "shuffle"),
    (r"[su]?(mul[lh]?|maddl?|msubl?)", "integer_multiply"),
    (r"[su]divr?", "integer_divide"),
    (r"nop|udf|hint|bti|prfu?m|prf[bhwd]", "nop"),
)
_VECTOR_VARIANTS: tuple[tuple[str, Variant], ...] = (
    (r"and|or[rn]|eor|bic|b(sl|i[ft])|mvn|not|fneg|fabs", "logic"),
    (r"[su]?(mul[lh]?|ml[as]l?)2?|[su]dot", "vector_multiply"),
    (r"fcvt[ln]2?", "resize"),
    (r"fcm(eq|g[et]|l[et])", "min_max"),
)
_SCALAR_VARIANTS: tuple[tuple[str, Variant], ...] = (
    (r"ls[lr]|asr|ror", "shift"),
    (r"[su]xt[bhw]|movk", "integer"),
    (r"fc?cmpe?|[su]mov", "transfer"),
)
# capstone 5 has wrong access flags for these, and none for SVE.
_COMPARES = re.compile(r"f?c?cm[pn]e?|tst|ptest|cterm..|setf\d+|rmif|msr")
_SETS_FLAGS = re.compile(
    r"while..|cmp..|n?match|p(first|next)|fjcvtzs"
    r"|(ptrue|brk.*|rdffr|n?and|bic|eor|no[rt]|or[nr]|mov|adc|sbc|n[eg][gc])s"
)
_ACCUMULATES = re.compile(
    r"f[ncm]?m(la|ls|ad|sb)|ml[as]|[fsu]ml[as]l[2bt]?|[su]dot"
    r"|movk|ins|bf.*|b(sl|i[ft])|(inc|dec).*"
)
_ADDS_TO_FIRST = re.compile(r"ml[as]|dot")
_ATOMIC = re.compile(r"(ld|st)(add|clr|eor|set|[su]m(ax|in))\w*|swp\w*|cas\w*")
_EXCLUSIVE_STORE = re.compile(r"stl?x[rp][bh]?")
_TRANSFERS = ("ld", "st", "swp", "cas")
_VECTOR_SUMS = ("fadda", "faddv")
_BITS = {"b": 8, "h": 16, "s": 32, "w": 32, "d": 64, "x": 64, "q": 128, "v": 128, "z": 128, "p": 16}
LEAST_SVE_BYTES = 16
_NO_LANE = -1
_NO_REGISTER = ("", "")
_Operands = Sequence[Arm64Op]
_CALL_CLOBBERS = frozenset(
    {*(f"x{n}" for n in range(19)), *(f"v{n}" for n in range(32) if not 8 <= n < 16)}
)

REGISTERS = {
    getattr(arm64_const, f"ARM64_REG_{bank.upper()}{number}"): (bank, f"{family}{number}")
    for banks, family, count in (("xw", "x", 31), ("bhsdqvz", "v", 32), ("p", "p", 16))
    for bank in banks
    for number in range(count)
} | {
    getattr(arm64_const, f"ARM64_REG_{register}"): (bank, name)
    for name, registers in (
        (FRAME_POINTER, ("X29", "W29")),
        (STACK_POINTER, ("SP", "WSP")),
        ("", ("XZR", "WZR")),
    )
    for bank, register in zip("xw", registers, strict=True)
}
"""The letter that tells a register's width, and the name that all its widths share."""
_ARRANGEMENTS = {
    value: (int(found[1]), _BITS[found[2].lower()])
    for name, value in vars(arm64_const).items()
    if (found := re.fullmatch(r"ARM64_VAS_(\d+)(\w)", name))
}
"""A vector's lanes, and the bits of each."""
DISASSEMBLER = Cs(CS_ARCH_ARM64, CS_MODE_ARM)
DISASSEMBLER.detail = True


@functools.lru_cache(maxsize=REMEMBERED_OPERATIONS)
def decode(instruction: Code, branch: Branch | None) -> Operation:
    if branch:
        return branch_operation(branch, "b .", "b.ne .", _CALL_CLOBBERS)
    raw = next(DISASSEMBLER.disasm(instruction.data, instruction.address), None)
    return operation_of(raw) if raw else Operation(instruction.address, 4, "nop", "nop")


def operation_of(raw: CsInsn) -> Operation:
    """Of any instruction but a branch."""
    if not raw.operands or _kind(raw.mnemonic) == "nop":
        return Operation(raw.address, 4, "nop", "nop")
    mnemonic, operands, kind = raw.mnemonic, raw.operands, _kind(raw.mnemonic)
    if mnemonic.startswith(_TRANSFERS):
        return _memory_operation(raw)
    reads, writes = _registers(raw)
    vector_bits, element_bits = _widths(raw)
    formula = None if vector_bits else _result(mnemonic, operands)
    if vector_bits and kind in ("integer", "integer_multiply"):
        kind = "vector_integer"
    addend = operands[0] if _ADDS_TO_FIRST.search(mnemonic) else operands[-1]
    text = f"{mnemonic} {raw.op_str}"
    if mnemonic in ("adr", "adrp"):
        text = f"mov {raw.reg_name(operands[0].reg)}, #0"
    return Operation(
        raw.address,
        4,
        text,
        kind,
        reads,
        writes,
        assigns=tuple((name, formula) for name in writes - {FLAGS}) if formula else (),
        variant=_variant(mnemonic, vector_bits > 0),
        vector_bits=vector_bits,
        element_bits=element_bits,
        addend=next(iter(_names([addend])), None) if kind == "fma" else None,
        masks=mnemonic == "and",
        divisor=next(iter(_names(operands[-1:])), None) if kind.endswith("divide") else None,
    )


@functools.cache
def _kind(mnemonic: str) -> Kind:
    return next((kind for pattern, kind in _KINDS if re.fullmatch(pattern, mnemonic)), "integer")


@functools.cache
def _variant(mnemonic: str, is_vector: bool) -> Variant | None:
    patterns = _VECTOR_VARIANTS if is_vector else _SCALAR_VARIANTS
    return next((it for pattern, it in patterns if re.fullmatch(pattern, mnemonic)), None)


def register_of(operand: Arm64Op) -> tuple[str, str]:
    """The bank and name of a register or of an address's base, both empty for other operands."""
    if operand.type == ARM64_OP_MEM:
        return REGISTERS.get(operand.mem.base, _NO_REGISTER)
    return (
        REGISTERS.get(operand.reg, _NO_REGISTER) if operand.type == ARM64_OP_REG else _NO_REGISTER
    )


def _names(operands: Sequence[Arm64Op]) -> list[str]:
    return [name for _, name in map(register_of, operands) if name]


def _widths(raw: CsInsn) -> tuple[int, int]:
    """The bits of the first operand's vector, 0 for a scalar, and of its elements."""
    if raw.mnemonic in _VECTOR_SUMS:
        return 128, _BITS[raw.op_str[0]]
    # These add several products of narrow factors into each lane.
    at = 1 if raw.mnemonic in ("bfdot", "bfmmla") else 0
    first = raw.operands[at]
    bank, _ = register_of(first)
    if bank not in ("v", "z"):
        return (128, 0) if bank == "q" else (0, _BITS.get(bank, 64))
    # For most SVE instructions, capstone 5 gives the element's size only in the text.
    suffix = re.match(r"\w+\.([bhsdq])", raw.op_str.split(", ")[at])
    lanes, element_bits = _ARRANGEMENTS.get(first.vas) or (1, _BITS[suffix[1] if suffix else bank])
    if bank == "z":
        return (128, element_bits) if first.vas or suffix else (0, element_bits)
    return (0 if _moves_one_lane(raw) else lanes * element_bits), element_bits


def _moves_one_lane(raw: CsInsn) -> bool:
    """Of a list of registers, only the last carries the lane's index."""
    targets = raw.operands if raw.mnemonic.startswith(("ld", "st")) else raw.operands[:1]
    return any(operand.vector_index != _NO_LANE for operand in targets)


def _registers(raw: CsInsn) -> tuple[frozenset[str], frozenset[str]]:
    first, reads = frozenset(_names(raw.operands[:1])), frozenset(_names(raw.operands[1:]))
    if ARM64_REG_NZCV in raw.regs_read:
        reads |= {FLAGS}
    if _COMPARES.fullmatch(raw.mnemonic):
        return reads | first, frozenset({FLAGS})
    if _ACCUMULATES.fullmatch(raw.mnemonic) or _moves_one_lane(raw):
        reads |= first
    sets_flags = raw.update_flags or _SETS_FLAGS.fullmatch(raw.mnemonic)
    return reads, first | {FLAGS} if sets_flags else first


def _value(operand: Arm64Op) -> Formula | None:
    """A register or an immediate, with its shift. None unless that is to the left."""
    if operand.shift.type not in (ARM64_SFT_INVALID, ARM64_SFT_LSL):
        return None
    if operand.type == ARM64_OP_IMM:
        return constant(operand.imm << operand.shift.value)
    return scaled(_contents(register_of(operand)[1]), 1 << operand.shift.value)


def _contents(name: str) -> Formula:
    return variable(name) if name else constant(0)


def _result(mnemonic: str, operands: Sequence[Arm64Op]) -> Formula | None:
    values, last = [_value(operand) or () for operand in operands], operands[-1]
    if re.fullmatch(r"inc[bhwd]", mnemonic) and len(operands) == 1:
        return values[0] + constant(128 // _BITS[mnemonic[-1]])
    if mnemonic in ("mov", "sxtw", "uxtw") and len(operands) > 1:
        return values[1]
    if len(operands) < 3:
        return None
    if mnemonic == "and" and (last.shift.type, last.shift.value) == (ARM64_SFT_ASR, 63):
        return constant(0)
    if mnemonic == "asr" and values[2] == constant(63):
        return constant(0)
    if mnemonic == "addvl":
        return values[1] + scaled(values[2], LEAST_SVE_BYTES)
    if re.fullmatch(r"(add|sub)s?", mnemonic) and values[2]:
        return values[1] + scaled(values[2], 1 if mnemonic[0] == "a" else -1)
    if mnemonic in ("lsl", "sbfiz", "ubfiz") and operands[2].type == ARM64_OP_IMM:
        return scaled(values[1], 1 << operands[2].imm)
    if re.fullmatch(r"[su]?(mull?|maddl?)", mnemonic):
        return product(values[1], values[2]) + (values[3] if len(values) > 3 else ())
    return None


def _memory_operation(raw: CsInsn) -> Operation:
    mnemonic, operands, text = raw.mnemonic, raw.operands, f"{raw.mnemonic} {raw.op_str}"
    # Without a memory operand it loads a literal, or takes a vector of addresses.
    at = next((n for n, operand in enumerate(operands) if operand.type == ARM64_OP_MEM), None)
    if at is None:
        at = max(n for n, one in enumerate(operands) if one.type in (ARM64_OP_REG, ARM64_OP_IMM))
    if operands[at].type == ARM64_OP_IMM:
        text = f"{mnemonic} {raw.reg_name(operands[0].reg)}, [sp]"
    data = [one for one in operands[:at] if register_of(one)[0] != "p"] or operands[:1]
    loads, is_atomic = mnemonic.startswith("ld"), bool(_ATOMIC.fullmatch(mnemonic))
    moved, sources, targets = _roles(mnemonic, data)
    names, (vector_bits, element_bits) = _names(data), _widths(raw)
    each_bytes = _size_bytes(mnemonic, register_of(moved[0])[0], vector_bits, element_bits)
    size_bytes, address = each_bytes * len(moved), _address(raw, operands[at], each_bytes)
    access = Access(address, size_bytes, loads or is_atomic, is_atomic or not loads)
    assigns: list[tuple[str, Formula]] = []
    if len(names) == 1 and not is_atomic:
        assigns.append((names[0], variable(MEMORY)) if loads else (MEMORY, variable(names[0])))
    stepped = _names([operands[at]]) if raw.writeback else []
    # A list of lanes steps by its own size, which capstone leaves out.
    step = next(map(_value, operands[at + 1 :]), constant(size_bytes)) if raw.post_index else ()
    assigns += ((base, access.address + (step or ())) for base in stepped)
    return Operation(
        raw.address,
        4,
        text,
        "gather" if any(name.startswith("v") for name in access.registers) else "move",
        reads=frozenset(names if _moves_one_lane(raw) else _names(sources)),
        writes=frozenset(_names(targets)),
        access=access,
        assigns=tuple(assigns),
        updates=frozenset(stepped),
        vector_bits=vector_bits,
        element_bits=element_bits,
    )


def _roles(mnemonic: str, data: _Operands) -> tuple[_Operands, _Operands, _Operands]:
    """Of the registers before an address: those as wide as the access, read, and written."""
    if mnemonic.startswith("cas"):
        expected = data[: len(data) // 2]
        return expected, data, expected
    if _ATOMIC.fullmatch(mnemonic):
        return data[:1], data[:1], data[1:]
    if _EXCLUSIVE_STORE.fullmatch(mnemonic):
        return data[1:], data[1:], data[:1]
    return (data, (), data) if mnemonic.startswith("ld") else (data, data, ())


def counts_in_vectors(raw: CsInsn) -> bool:
    """Whether an access's size and offset grow with SVE's vectors. Not so where lanes repeat."""
    return register_of(raw.operands[0])[0] in ("z", "p") and not raw.mnemonic.startswith("ld1r")


def _address(raw: CsInsn, operand: Arm64Op, each_bytes: int) -> Formula:
    if operand.type != ARM64_OP_MEM:
        return _value(operand) or ()
    (_, base), (_, index) = register_of(operand), REGISTERS.get(operand.mem.index, _NO_REGISTER)
    if index:
        return _contents(base) + scaled(variable(index), 1 << operand.shift.value)
    unit_bytes = each_bytes if "mul vl" in raw.op_str else 1
    return _contents(base) + constant(operand.mem.disp * unit_bytes)


def _size_bytes(mnemonic: str, bank: str, vector_bits: int, element_bits: int) -> int:
    """Of the memory behind one register."""
    if bank in ("x", "w"):
        is_narrow = mnemonic[-1] in "bhw" and mnemonic != "ldrab"
        return _BITS[mnemonic[-1] if is_narrow else bank] // 8
    if bank == "z" and mnemonic[-1] in "bhwd":
        # An element may be narrower in memory than in its lane.
        in_memory_bytes = _BITS[mnemonic[-1]] // 8
        is_one = re.fullmatch(r"ld1rs?.", mnemonic)
        return in_memory_bytes * (1 if is_one else vector_bits // element_bits)
    if re.fullmatch(r"ld\dr", mnemonic):
        return element_bits // 8
    return (vector_bits or element_bits) // 8
