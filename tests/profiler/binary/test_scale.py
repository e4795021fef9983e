"""The work of reading one function must not grow with the rest of its library."""

import cProfile
import pstats

import pytest

from tests.support.binaries import binary_at, symbol_addresses, tool
from tests.support.programs import run_compiler
from tests.support.tools import require_decoder

FEW, MANY = 2_000, 20_000
# A loop that leaves through a cold part, where it calls a function of another library.
LOOPS = {
    "x86_64": ("dec %edi; jz f{0}.cold; 1: jns f{0}; ret", "call import{0}@plt; jmp 1b"),
    "aarch64": (
        "subs w0, w0, 1; b.ne 1f; b f{0}.cold; 1: b.pl 0b; ret",
        "bl import{0}; b 1b",
    ),
}
FUNCTION = """
.text; .p2align 6; .type f{0}, %function; f{0}: 0: .cfi_startproc
{1}
.cfi_endproc; .size f{0}, . - f{0}
.section .text.unlikely, "ax"; .p2align 4; .type f{0}.cold, %function; f{0}.cold: .cfi_startproc
{2}
.cfi_endproc; .size f{0}.cold, . - f{0}.cold
"""


@pytest.fixture(scope="module", params=LOOPS)
def libraries(request, tmp_path_factory):
    require_decoder(request.param)
    folder, paths = tmp_path_factory.mktemp("scale"), {}
    for count in (FEW, MANY):
        source, paths[count] = folder / f"lib{count}.s", folder / f"lib{count}.so"
        source.write_text(
            "".join(
                FUNCTION.format(n, *(part.format(n) for part in LOOPS[request.param]))
                for n in range(count)
            )
        )
        compiler = f"{request.param}-linux-gnu-gcc"
        run_compiler(compiler, source, "-shared", "-nostdlib", output=paths[count])
        tool("llvm-strip", "--strip-all", paths[count], "-o", f"{paths[count]}.stripped")
    return paths


def calls_to_read(path, address):
    """The number of Python's calls, which unlike their time is the same on every run."""
    with cProfile.Profile() as profile:
        binary = binary_at(path)
        function = binary.function_at(address)
        texts = [one.text for one in binary.listing(function, function.ranges)]
    assert (len(function.ranges), len(function.loops)) == (2, 1)
    assert any(text.endswith("<import1000@plt>") for text in texts)
    return pstats.Stats(profile).total_calls


@pytest.mark.parametrize("suffix", ["", ".stripped"])
def test_other_cold_parts_and_plt_stubs_are_not_read(libraries, suffix):
    for symbol in ("f1000", "f1000.cold"):
        few, many = (
            calls_to_read(f"{path}{suffix}", symbol_addresses(path)[symbol])
            for path in libraries.values()
        )
        assert many - few < (MANY - FEW) / 20
