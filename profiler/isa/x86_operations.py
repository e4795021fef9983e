"""Turns x86-64 instructions into operations."""

import functools
import re
from typing import TYPE_CHECKING

import iced_x86 as iced
from iced_x86 import EncodingKind, OpAccess, OpKind, Register, RegisterExt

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

if TYPE_CHECKING:
    from iced_x86._iced_x86_py import Register as _Register

_KINDS: tuple[tuple[str, Kind], ...] = (
    (r"v?(h?add|h?sub|addsub)[ps][sdh]|fi?(add|subr?)p?", "add"),
    (r"v?(mul|rcp\d*|rsqrt\d*)[ps][sdh]|fi?mulp?", "multiply"),
    (r"vfn?m(add|sub)+\d*[ps][sdh]|v?dp(bf16)?p[sd]", "fma"),
    (r"v?div[ps][sdh]|fi?divr?p?", "divide"),
    (r"v?sqrt[ps][sdh]|fsqrt", "sqrt"),
    (r"v?(min|max)[ps][sdh]", "min_max"),
    (r"v?(cvt|round|rndscale|u?comis).*", "convert"),
    (r"vp?(gather|scatter).*", "gather"),
    (r"v?p?(shuf|unpck|perm|insert|insr|extr|blend|align|pack).*", "shuffle"),
    (r"v?(movhl|movlh|pmov[sz]x).*", "shuffle"),
    (r"(v|k|vp?mask)?mov.*|vp?broadcast.*|v?lddqu|push|pop|fld|fstp?|fxch", "move"),
    (r"i?mul|mulx", "integer_multiply"),
    (r"i?div", "integer_divide"),
    (r"nop|reservednop|invalid|endbr64|prefetch.*|vzeroupper", "nop"),
    (r"popcnt|pdep|pext|pause", "integer"),
    (r"v?p.*|v?(andn?|x?or|cmp)[ps][sd]", "vector_integer"),
)
_VARIANTS: tuple[tuple[str, Variant], ...] = (
    (r"v?(andn?|x?or)p[sd]|v?p(andn?|x?or|ternlog)[dq]?", "logic"),
    (r"v?pmull[dq]", "vector_multiply"),
    (r"v?p(mul|madd|dp).*", "multiply"),
    (r"v?cmp[ps][sd]", "min_max"),
    (r"v?p?blend.*", "vector_integer"),
    (r"vperm([bwdq]|p[sd]|[it]2.*)|vp?(compress|expand).*", "permute"),
    (r"v?ps(ll|rl|ra).*", "shuffle"),
    (r"v?cvtt?(p[sh]2pd|pd2(ps|u?dq)|u?dq2pd|ss2sd|sd2ss|ph2ps|ps2ph)", "resize"),
    (r"v?u?comis[sd]", "transfer"),
    (r"(sh[lr]|sa[lr]|ro[lr])x?", "shift"),
)
# From memory these are plain loads.
_REGISTER_VARIANTS: tuple[tuple[str, Variant], ...] = (
    (r"vp?broadcast.*|v?mov(s[lh]|d)dup", "shuffle"),
    (r"movsxd?|movzx", "integer"),
)
_FLOAT_SUFFIX = re.compile(r"[ps][sdh]$")
_FLOAT_BITS = {"h": 16, "s": 32, "d": 64}
_INTEGER_BITS = {"b": 8, "w": 16, "d": 32, "q": 64}
_SCALAR_FORMS = re.compile(r"v?(mov[dq]|mov[lh]p[sd]|p?(ins|extr).*|cvt.*2si|(?!broad|p).*s[sdh])")
_COPIES = re.compile(r"mov|cmovns|movsxd?|movzx|v?mov[dq]")
_SIGNED = {"add": 1, "sub": -1}
_STEPS = {"inc": 1, "dec": -1}
IMMEDIATES = {value for name, value in vars(OpKind).items() if name.startswith("IMMEDIATE")}
_READS = {OpAccess.READ, OpAccess.COND_READ, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE}
_WRITES = {OpAccess.WRITE, OpAccess.COND_WRITE, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE}
_CALL_CLOBBERS = frozenset(
    {"rax", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", *(f"zmm{n}" for n in range(32))}
)

MNEMONICS = {value: name.lower() for name, value in vars(iced.Mnemonic).items() if name.isupper()}
REGISTERS = {value: name.lower() for name, value in vars(Register).items() if name.isupper()}
REGISTERS |= {Register.RSP: STACK_POINTER, Register.RBP: FRAME_POINTER}
_INFO = iced.InstructionInfoFactory()
_FORMATTER = iced.Formatter(iced.FormatterSyntax.GAS)
_FORMATTER.rip_relative_addresses = True


@functools.lru_cache(maxsize=REMEMBERED_OPERATIONS)
def decode(instruction: Code, branch: Branch | None) -> Operation:
    if branch:
        return branch_operation(branch, "jmp .", "jne .", _CALL_CLOBBERS)
    address, size = instruction.address, len(instruction.data)
    raw = iced.Decoder(64, instruction.data, ip=address).decode()
    mnemonic = MNEMONICS[raw.mnemonic]
    kind = _kind(mnemonic)
    if kind == "nop":
        return Operation(address, size, "nop", kind)
    access = _access(raw, mnemonic)
    reads, writes = _registers(raw, access)
    vector_bits = _vector_bits(raw, mnemonic)
    return Operation(
        address,
        size,
        _FORMATTER.format(raw),
        kind,
        reads,
        writes,
        access,
        _assignments(raw, mnemonic),
        variant=_variant(mnemonic, access is not None),
        vector_bits=vector_bits,
        element_bits=_element_bits(raw, mnemonic, kind),
        legacy_sse=vector_bits > 0 and raw.encoding == EncodingKind.LEGACY,
        addend=_addend(raw, mnemonic) if kind == "fma" else None,
        masks=mnemonic == "and",
        divisor=_divisor(raw) if kind in ("divide", "integer_divide") else None,
    )


@functools.cache
def _kind(mnemonic: str) -> Kind:
    return next((kind for pattern, kind in _KINDS if re.fullmatch(pattern, mnemonic)), "integer")


@functools.cache
def _variant(mnemonic: str, has_access: bool) -> Variant | None:
    patterns = _VARIANTS if has_access else _VARIANTS + _REGISTER_VARIANTS
    return next((it for pattern, it in patterns if re.fullmatch(pattern, mnemonic)), None)


def _name(register: "_Register") -> str:
    return REGISTERS[RegisterExt.full_register(register)]


def _operand_registers(raw: iced.Instruction) -> list["_Register"]:
    return [raw.op_register(n) for n in range(raw.op_count) if raw.op_kind(n) == OpKind.REGISTER]


def _address(raw: iced.Instruction) -> Formula:
    if raw.is_ip_rel_memory_operand:
        return constant(raw.ip_rel_memory_address)
    formula = constant(raw.memory_displacement)
    if raw.memory_base != Register.NONE:
        formula += variable(_name(raw.memory_base))
    if raw.memory_index != Register.NONE:
        formula += scaled(variable(_name(raw.memory_index)), raw.memory_index_scale)
    return formula


def _access(raw: iced.Instruction, mnemonic: str) -> Access | None:
    operand = next((n for n in range(raw.op_count) if raw.op_kind(n) == OpKind.MEMORY), None)
    if operand is None or mnemonic == "lea":
        return None
    use = _INFO.info(raw).op_access(operand)
    size_bytes = iced.MemorySizeExt.size(raw.memory_size)
    if raw.is_vsib:
        index_bytes = 8 if raw.vsib else 4
        data_bytes = max(RegisterExt.size(register) for register in _operand_registers(raw))
        lanes = min(RegisterExt.size(raw.memory_index) // index_bytes, data_bytes // size_bytes)
        size_bytes *= lanes
    return Access(_address(raw), size_bytes, use in _READS, use in _WRITES)


def _registers(
    raw: iced.Instruction, access: Access | None
) -> tuple[frozenset[str], frozenset[str]]:
    reads, writes = set(), set()
    for used in _INFO.info(raw).used_registers():
        if used.access in _READS or used.access == OpAccess.COND_WRITE:
            reads.add(_name(used.register))
        if used.access in _WRITES:
            writes.add(_name(used.register))
    if access:
        operands = {_name(register) for register in _operand_registers(raw)}
        reads -= access.registers - (operands if access.stores else set())
    if raw.rflags_read:
        reads.add(FLAGS)
    if raw.rflags_modified:
        writes.add(FLAGS)
    # Pushes and pops around a call cancel out, and the stack engine hides their steps.
    return frozenset(reads), frozenset(writes - {STACK_POINTER})


def _vector_bits(raw: iced.Instruction, mnemonic: str) -> int:
    sizes = [
        RegisterExt.size(register)
        for register in _operand_registers(raw)
        if RegisterExt.is_vector_register(register)
    ]
    return 0 if not sizes or _SCALAR_FORMS.fullmatch(mnemonic) else 8 * max(sizes)


def _element_bits(raw: iced.Instruction, mnemonic: str, kind: Kind) -> int:
    if kind in ("integer_divide", "integer_multiply"):
        registers = _operand_registers(raw)
        if registers:
            return 8 * RegisterExt.size(registers[0])
        return 8 * iced.MemorySizeExt.size(raw.memory_size)
    if mnemonic.startswith(("p", "vp")) and kind != "integer":
        return _INTEGER_BITS.get(mnemonic[-1], 0)
    if mnemonic == "vdpbf16ps":
        return 16  # Two products go into each sum of 32 bits.
    if _FLOAT_SUFFIX.search(mnemonic):
        return _FLOAT_BITS[mnemonic[-1]]
    return 64 if mnemonic.startswith("f") else 0


def _addend(raw: iced.Instruction, mnemonic: str) -> str | None:
    if mnemonic == "vdpbf16ps":
        return _name(raw.op0_register)
    order = re.search(r"\d\d(\d)", mnemonic)
    operand = int(order[1]) - 1 if order else raw.op_count - 1
    return _name(raw.op_register(operand)) if raw.op_kind(operand) == OpKind.REGISTER else None


def _divisor(raw: iced.Instruction) -> str:
    last = raw.op_count - 1
    return _name(raw.op_register(last)) if raw.op_kind(last) == OpKind.REGISTER else MEMORY


def _operand(raw: iced.Instruction, index: int) -> Formula:
    kind = raw.op_kind(index)
    if kind in IMMEDIATES:
        value = raw.immediate(index)
        # A 32-bit immediate comes unsigned, and `add $-4, %eax` must still step backwards.
        return constant(value - 2**32 if kind == OpKind.IMMEDIATE32 and value >= 2**31 else value)
    return variable(_name(raw.op_register(index)) if kind == OpKind.REGISTER else MEMORY)


def _assignments(raw: iced.Instruction, mnemonic: str) -> tuple[tuple[str, Formula], ...]:
    if mnemonic == "cdqe":
        return (("rax", variable("rax")),)
    formula = _result(raw, mnemonic) if raw.op_count else None
    if formula is None:
        return ()
    destination = _name(raw.op0_register) if raw.op0_kind == OpKind.REGISTER else MEMORY
    return ((destination, formula),)


def _result(raw: iced.Instruction, mnemonic: str) -> Formula | None:
    last = raw.op_count - 1
    if mnemonic == "lea":
        return _address(raw)
    if mnemonic == "cmovs":
        return _operand(raw, 0)
    if mnemonic == "xor" and _operand(raw, 0) == _operand(raw, last):
        return constant(0)
    if mnemonic == "sar" and _operand(raw, last) in (constant(31), constant(63)):
        return constant(0)
    if _COPIES.fullmatch(mnemonic):
        return _operand(raw, last)
    if mnemonic in _SIGNED:
        return _operand(raw, 0) + scaled(_operand(raw, last), _SIGNED[mnemonic])
    if mnemonic in _STEPS:
        return _operand(raw, 0) + constant(_STEPS[mnemonic])
    if mnemonic == "neg":
        return scaled(_operand(raw, 0), -1)
    if mnemonic == "imul" and last:
        return product(_operand(raw, last - 1), _operand(raw, last))
    if mnemonic in ("shl", "sal", "or") and raw.op_kind(last) in IMMEDIATES:
        value = raw.immediate(last)
        # Compilers use `or` to add a small offset to an index whose low bits are clear.
        if mnemonic == "or":
            return _operand(raw, 0) + constant(value)
        return scaled(_operand(raw, 0), 1 << (value & 63))
    return None
