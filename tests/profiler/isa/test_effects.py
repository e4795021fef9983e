"""Instructions' effects, held against an emulator and against the manuals."""

import re

import pytest
from msgspec.structs import replace

from profile_codelet.profiler.isa.branches import CALLS, Code
from profile_codelet.profiler.isa.effects import MemoryUse, Store, Write
from tests.support.assembly import assemble
from tests.support.binaries import binary_at
from tests.support.effect_claims import false_claims
from tests.support.emulated_runs import TOOLCHAINS
from tests.support.emulator import isa_of
from tests.support.single_steps import Stepper, special_instructions

SVE_TEXT = re.compile(r"\b[zp]\d|^(cnt|(.q)?(inc|dec))[bhwd]|^(add|rd)[vp]l")
SYNTAX = {"x86_64": ".intel_syntax noprefix;", "aarch64": ""}


def effect_of(isa, code):
    (effect,) = isa.effects(code)
    return effect


def assert_effects_hold(stepper, instructions, steps_each):
    faults, never_run = {}, []
    for data, text in instructions.items():
        code = stepper.place(data)
        effect, steps = effect_of(stepper.isa, code), list(stepper.steps(code, steps_each))
        if claims := {it for step in steps for it in false_claims(stepper, effect, step)}:
            faults[text] = claims
        if not steps:
            never_run.append(text)
    assert faults == {}
    # A return or a gather may fault on every random address.
    assert len(never_run) < 0.03 * len(instructions), never_run


def emitted_instructions(architecture):
    """One of each shape, whatever its numbers. A call's effect claims nothing."""
    by_shape = {}
    for toolchain in (it for it in TOOLCHAINS if it.architecture == architecture):
        binary = binary_at(toolchain.build("induction/loops.c"))
        for span in (span for function in binary.functions() for span in function.ranges):
            code = binary.code(*span)
            calls = {it.address for it in binary.isa.branches(code) if it.flow in CALLS}
            for address, size, text in binary.isa.disassemble(code, lambda _: None):
                if address not in calls:
                    data = bytes(code.cut(address, address + size).data)
                    by_shape[re.sub(r"0x\w+|\d+|(?<=\b[re])[a-d]x|[sd]i\b", "", text)] = data, text
    return dict(by_shape.values())


@pytest.mark.parametrize("architecture", ["x86_64", "aarch64"])
def test_special_instructions_do_what_their_effects_say(architecture):
    assert_effects_hold(Stepper(architecture), special_instructions(architecture), steps_each=10)


def test_sve_instructions_do_so_with_longer_vectors():
    instructions = special_instructions("aarch64")
    of_sve = {data: text for data, text in instructions.items() if SVE_TEXT.search(text)}
    assert len(of_sve) > 60
    assert_effects_hold(Stepper("aarch64", sve_bytes=64), of_sve, steps_each=6)


@pytest.mark.parametrize("architecture", ["x86_64", "aarch64"])
def test_compilers_instructions_do_what_their_effects_say(architecture):
    instructions = emitted_instructions(architecture)
    assert len(instructions) > 150
    assert_effects_hold(Stepper(architecture, sve_bytes=32), instructions, steps_each=3)


@pytest.mark.parametrize(
    ("architecture", "text", "mistake", "complaint"),
    [
        ("x86_64", "mov rax, rbx", {"writes": ()}, "rax changes"),
        ("x86_64", "mov eax, ebx", {"writes": (Write("rax", "rbx"),)}, "rax is not"),
        ("x86_64", "bswap rax", {"writes": (Write("rax", None, 32),)}, "keeps its upper half"),
        ("x86_64", "ucomisd xmm1, xmm2", {"clobbers": ()}, "flags changes"),
        ("x86_64", "jl top", {"condition": "b"}, "not taken on b"),
        ("x86_64", "mov [rbx], rax", {"stores": ()}, "stores elsewhere"),
        ("aarch64", "str x1, [x2]", {"stores": (Store("x2", 8, "x2"),)}, "does not store"),
        ("aarch64", "ldr q1, [x2]", {"memory": MemoryUse("x2", 8, True, False)}, "does not touch"),
        ("aarch64", "fmov d1, #1.0", {"writes": (), "clobbers": ()}, "v1 changes"),
        (
            "aarch64",
            "cmp x1, x2",
            {"writes": (Write("flags", ("compare", "x2", "x1")),)},
            "lt is not as after",
        ),
    ],
)
def test_a_wrong_effect_is_caught(architecture, text, mistake, complaint):
    stepper = Stepper(architecture)
    (instruction,) = assemble(SYNTAX[architecture] + text, architecture)
    code = stepper.place(instruction.code)
    wrong = replace(effect_of(stepper.isa, code), **mistake)
    claims = [it for step in stepper.steps(code, 10) for it in false_claims(stepper, wrong, step)]
    assert any(complaint in it for it in claims), claims


def decoded(texts, architecture, sve_bytes):
    isa = isa_of(architecture, sve_bytes)
    instructions = assemble(SYNTAX[architecture] + ";".join(texts), architecture)
    effects = (effect_of(isa, Code(it.address, it.code)) for it in instructions)
    return dict(zip(texts, effects, strict=True))


# FLOPs, the bits of an element, the bits of the vector, and whether it is slow.
X86_ARITHMETIC = {
    "addsd xmm1, xmm2": (1, 64, 0, False),
    "mulss xmm1, [rax]": (1, 32, 0, False),
    "subps xmm1, xmm2": (4, 32, 128, False),
    "addsubpd xmm1, xmm2": (2, 64, 128, False),
    "vhaddps ymm1, ymm2, ymm3": (8, 32, 256, False),
    "vmulpd ymm1, ymm2, [rax]": (4, 64, 256, False),
    "vfmadd231sd xmm1, xmm2, xmm3": (2, 64, 0, False),
    "vfnmsub132ps ymm1, ymm2, ymm3": (16, 32, 256, False),
    "vfmaddsub213pd ymm1, ymm2, ymm3": (8, 64, 256, False),
    "vaddpd zmm1, zmm2, zmm30": (8, 64, 512, False),
    "vaddpd xmm17, xmm18, xmm19": (2, 64, 128, False),
    "vfmadd231ps zmm1, zmm2, dword ptr [rax]{1to16}": (32, 32, 512, False),
    "vmulpd zmm1 {k1}, zmm2, zmm3": (8, 64, 512, False),
    "vaddph zmm1, zmm2, zmm3": (32, 16, 512, False),
    "vrcp14pd zmm1, zmm2": (8, 64, 512, False),
    "divsd xmm1, xmm2": (1, 64, 0, True),
    "vsqrtps zmm1, zmm2": (16, 32, 512, True),
    "dppd xmm1, xmm2, 0x31": (4, 64, 128, False),
    "vdpps ymm1, ymm2, ymm3, 0xf1": (16, 32, 256, False),
    "vdpbf16ps zmm1, zmm2, zmm3": (64, 16, 512, False),
    "faddp st(1), st": (1, 64, 0, False),
    "fdiv qword ptr [rax]": (1, 64, 0, True),
    "vmaxpd ymm1, ymm2, ymm3": None,
    "vxorpd ymm1, ymm2, ymm3": None,
    "vpaddd zmm1, zmm2, zmm3": None,
    "vpmulld ymm1, ymm2, ymm3": None,
    "cvtsi2sd xmm1, rax": None,
    "ucomisd xmm1, xmm2": None,
    "imul rax, rbx": None,
    "div rbx": None,
}
# With SVE vectors of 256 bits.
AARCH64_ARITHMETIC = {
    "fadd d1, d2, d3": (1, 64, 0, False),
    "fnmul s1, s2, s3": (1, 32, 0, False),
    "fmadd d1, d2, d3, d4": (2, 64, 0, False),
    "fnmsub s1, s2, s3, s4": (2, 32, 0, False),
    "fsub v1.2s, v2.2s, v3.2s": (2, 32, 64, False),
    "fabd v1.4s, v2.4s, v3.4s": (4, 32, 128, False),
    "fmla v1.2d, v2.2d, v3.2d": (4, 64, 128, False),
    "fmla v1.4s, v2.4s, v3.s[1]": (8, 32, 128, False),
    "fmla d1, d2, v3.d[1]": (2, 64, 0, False),
    "fmul v1.2d, v2.2d, v3.d[0]": (2, 64, 128, False),
    "fmul v1.8h, v2.8h, v3.8h": (8, 16, 128, False),
    "faddp d1, v2.2d": (1, 64, 0, False),
    "faddp v1.4s, v2.4s, v3.4s": (4, 32, 128, False),
    "fdiv v1.2d, v2.2d, v3.2d": (2, 64, 128, True),
    "fsqrt s1, s2": (1, 32, 0, True),
    "fadd z1.d, z2.d, z3.d": (4, 64, 256, False),
    "fmul z1.s, p0/m, z1.s, #2.0": (8, 32, 256, False),
    "fmla z1.d, p0/m, z2.d, z3.d": (8, 64, 256, False),
    "fmla z1.s, z2.s, z3.s[1]": (16, 32, 256, False),
    "fnmsb z1.s, p0/m, z2.s, z3.s": (16, 32, 256, False),
    "fcmla z1.d, p0/m, z2.d, z3.d, #90": (8, 64, 256, False),
    "fdivr z1.d, p0/m, z1.d, z2.d": (4, 64, 256, True),
    "fadda d1, p0, d1, z2.d": (4, 64, 256, False),
    "faddv s1, p0, z2.s": (7, 32, 256, False),
    "bfdot v1.4s, v2.8h, v3.8h": (16, 16, 128, False),
    "bfmmla v1.4s, v2.8h, v3.8h": (32, 16, 128, False),
    "bfmlalb v1.4s, v2.8h, v3.8h": (8, 32, 128, False),
    "bfdot z1.s, z2.h, z3.h": (32, 16, 256, False),
    "fmmla z1.s, z2.s, z3.s": (32, 32, 256, False),
    "fmlal v1.4s, v2.4h, v3.4h": (8, 32, 128, False),
    "fmax d1, d2, d3": None,
    "fneg v1.2d, v2.2d": None,
    "fcmp d1, d2": None,
    "scvtf d1, x2": None,
    "mla v1.4s, v2.4s, v3.4s": None,
    "add z1.d, z2.d, z3.d": None,
    "madd x1, x2, x3, x4": None,
    "sdiv x1, x2, x3": None,
}
# Bytes, the places that they lie at, and whether they are loaded or stored.
X86_MEMORY = {
    "movzx eax, byte ptr [rbx]": (1, 1, "load"),
    "add dword ptr [rbx], 1": (4, 1, "load store"),
    "cmp qword ptr [rbx], 1": (8, 1, "load"),
    "mov rax, qword ptr fs:[40]": (8, 1, "load"),
    "addsd xmm1, [rax]": (8, 1, "load"),
    "movhps [rax], xmm1": (8, 1, "store"),
    "vcvtps2pd ymm1, [rax]": (16, 1, "load"),
    "vmovupd [rax], ymm1": (32, 1, "store"),
    "vmaskmovpd [rax], ymm1, ymm2": (32, 1, "store"),
    "vmovntpd [rax], zmm1": (64, 1, "store"),
    "vmovups zmm1 {k1} {z}, [rax]": (64, 1, "load"),
    "vmovupd [rax] {k1}, zmm1": (64, 1, "store"),
    "vbroadcastsd zmm1, qword ptr [rax]": (8, 1, "load"),
    "vaddps zmm1, zmm2, [rax]": (64, 1, "load"),
    "vaddps zmm1, zmm2, dword ptr [rax]{1to16}": (4, 1, "load"),
    "vpmovqd [rax], zmm1": (32, 1, "store"),
    "vgatherdpd ymm1, [rax+xmm2*8], ymm3": (32, 4, "load"),
    "vgatherdpd xmm1, [rax+xmm2*8], xmm3": (16, 2, "load"),
    "vgatherqps xmm1, [rax+ymm2*4], xmm3": (16, 4, "load"),
    "vgatherdps zmm1 {k1}, [rax+zmm2*4]": (64, 16, "load"),
    "vscatterqpd [rax+zmm2*8] {k1}, zmm1": (64, 8, "store"),
    "lea rax, [rbx+8]": None,
    "prefetcht0 [rax]": None,
    "nop dword ptr [rax]": None,
}
AARCH64_MEMORY = {
    "ldrsh x1, [x2]": (2, 1, "load"),
    "ldpsw x1, x3, [x2]": (8, 1, "load"),
    "stp q1, q2, [x2]": (32, 1, "store"),
    "ldadd w1, w3, [x2]": (4, 1, "load store"),
    "ld1r {v1.4s}, [x2]": (4, 1, "load"),
    "ld1 {v1.d}[1], [x2]": (8, 1, "load"),
    "ld3 {v1.2d, v2.2d, v3.2d}, [x2]": (48, 1, "load"),
    "ld1d {z1.d}, p0/z, [x2, x3, lsl #3]": (32, 1, "load"),
    "ld1sw {z1.d}, p0/z, [x2]": (16, 1, "load"),
    "ld1b {z1.s}, p0/z, [x2, x3]": (8, 1, "load"),
    "ldff1w {z1.s}, p0/z, [x2, x3, lsl #2]": (32, 1, "load"),
    "ldnt1d {z1.d}, p0/z, [x2]": (32, 1, "load"),
    "ld2d {z1.d, z2.d}, p0/z, [x2]": (64, 1, "load"),
    "ld1rw {z1.s}, p0/z, [x2]": (4, 1, "load"),
    "ld1rqw {z1.s}, p0/z, [x2]": (16, 1, "load"),
    "ldr z1, [x2]": (32, 1, "load"),
    "str p1, [x2]": (4, 1, "store"),
    "st1w {z1.s}, p0, [x2]": (32, 1, "store"),
    "ld1d {z1.d}, p0/z, [x2, z3.d, lsl #3]": (32, 4, "load"),
    "ld1w {z1.s}, p0/z, [x2, z3.s, sxtw #2]": (32, 8, "load"),
    "ld1w {z1.d}, p0/z, [z3.d]": (16, 4, "load"),
    "st1d {z1.d}, p0, [x2, z3.d, lsl #3]": (32, 4, "store"),
    "prfm pldl1keep, [x2]": None,
    "prfd pldl1keep, p0, [x2]": None,
    "adr x1, top": None,
}


@pytest.mark.parametrize(
    ("architecture", "table"), [("x86_64", X86_ARITHMETIC), ("aarch64", AARCH64_ARITHMETIC)]
)
def test_flops_and_widths_are_those_of_the_manuals(architecture, table):
    effects = decoded(table, architecture, sve_bytes=32)
    assert {text: effect.arithmetic for text, effect in effects.items()} == table


@pytest.mark.parametrize(
    ("architecture", "table"), [("x86_64", X86_MEMORY), ("aarch64", AARCH64_MEMORY)]
)
def test_bytes_and_lanes_are_those_of_the_manuals(architecture, table):
    def described(use):
        directions = ["load"] * use.loads + ["store"] * use.stores
        return use.size_bytes, use.lanes, " ".join(directions)

    effects = decoded(table, architecture, sve_bytes=32)
    assert {text: it.memory and described(it.memory) for text, it in effects.items()} == table
