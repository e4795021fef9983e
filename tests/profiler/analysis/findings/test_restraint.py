"""Loops that only look as if they had a fault get no advice that would be wrong."""

import pytest

from tests.support import diagnoses, programs

ADVICE = {"prefix_sum": [], "compensated_sum": [], "checksum": [], "by_columns": ["stride"]}


@pytest.mark.parametrize(("compiler", "level"), [("gcc", "-O2"), ("clang", "-O3")])
def test_only_the_right_advice(compiler, level, tmp_path):
    program = programs.build("findings/lookalikes.c", "-g", level, compiler=compiler)
    diagnosis = diagnoses.recorded(tmp_path, program, "0.4")
    assert {loop["function"] for loop in diagnosis["loop_analyses"]} == set(ADVICE)
    found = {function: [] for function in ADVICE}
    for finding in diagnoses.all_findings(diagnosis):
        found[finding["function"]].append(finding["kind"])
    assert found == ADVICE
