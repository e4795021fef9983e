"""Loop recovery and the cost model must mean the same by a branch."""

import pytest

from profile_codelet.profiler.isa.branches import Code, Flow, next_addresses
from profile_codelet.profiler.isa.instruction_sets import instruction_set
from tests.support.assembly import assemble


@pytest.mark.parametrize(
    ("architecture", "text", "flow", "kind", "ways"),
    [
        ("x86_64", "jmp top", Flow.JUMP, "branch", ["top"]),
        ("x86_64", "jne top", Flow.CONDITIONAL, "branch", ["next", "top"]),
        ("x86_64", "loop top", Flow.CONDITIONAL, "branch", ["next", "top"]),
        ("x86_64", "jmp *%rax", Flow.INDIRECT_JUMP, "branch", []),
        ("x86_64", "jmp *top(%rip)", Flow.INDIRECT_JUMP, "branch", []),
        ("x86_64", "call top", Flow.CALL, "call", ["next"]),
        ("x86_64", "call *%rax", Flow.INDIRECT_CALL, "call", ["next"]),
        ("x86_64", "ret", Flow.RETURN, "branch", []),
        ("x86_64", "ud2", Flow.TRAP, "branch", []),
        ("x86_64", "int3", Flow.TRAP, "branch", []),
        ("x86_64", "cmovne %eax, %ebx", None, "integer", ["next"]),
        ("aarch64", "b top", Flow.JUMP, "branch", ["top"]),
        ("aarch64", "b.ne top", Flow.CONDITIONAL, "branch", ["next", "top"]),
        ("aarch64", "tbz w0, #3, top", Flow.CONDITIONAL, "branch", ["next", "top"]),
        ("aarch64", "br x1", Flow.INDIRECT_JUMP, "branch", []),
        ("aarch64", "bl top", Flow.CALL, "call", ["next"]),
        ("aarch64", "blr x1", Flow.INDIRECT_CALL, "call", ["next"]),
        ("aarch64", "ret", Flow.RETURN, "branch", []),
        ("aarch64", "brk #0", Flow.TRAP, "branch", []),
        ("aarch64", "bic x0, x1, x2", None, "integer", ["next"]),
    ],
)
def test_where_an_instruction_leads(architecture, text, flow, kind, ways):
    (instruction,) = assemble(text, architecture)
    isa, code = instruction_set(architecture), Code(instruction.address, instruction.code)
    branch, operation = next(isa.branches(code), None), isa.operation(code)
    assert (branch and branch.flow, operation.branch, operation.kind) == (flow, branch, kind)
    addresses = {"top": code.address, "next": code.end}
    assert next_addresses(branch, code.end) == [addresses[way] for way in ways]
