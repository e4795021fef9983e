"""Holds the unwind rules that we derive from instructions against those that LLVM wrote."""

from iced_x86 import Decoder, FlowControl, Mnemonic

from profile_codelet.profiler.runtimes.numba.unwind_rules import derived_table
from profile_codelet.profiler.sampling.unwinding.tables import table_of_section

CALLS = (FlowControl.CALL, FlowControl.INDIRECT_CALL)


def check_derived_rules(code_at, written):
    """Returns the number of instructions compared. `written` is the compiler's table."""
    derived, compared = table_of_section(0, derived_table(code_at)), 0
    for start, code in code_at.items():
        for instruction in Decoder(64, code, ip=start):
            truth, ours = written.row_at(instruction.ip), derived.row_at(instruction.ip)
            if truth is None or instruction.mnemonic in (Mnemonic.NOP, Mnemonic.INT3):
                continue
            place = f"{instruction} at +{instruction.ip - start}"
            assert (ours.register, ours.offset) == (truth.register, truth.offset), place
            # LLVM lists the pushed registers only at the end of the prologue.
            assert instruction.flow_control not in CALLS or ours.rules == truth.rules, place
            compared += 1
    return compared
