"""LLVM comments each block of its assembly with its loop. The bytes must give the same nests."""

import re

import pytest

from tests.support.binaries import binary_at, loop_holding, symbol_addresses, tool
from tests.support.programs import run_compiler
from tests.support.random_programs import random_program
from tests.support.tools import require_decoder

FUNCTIONS = 60
BLOCK = re.compile(r"^\.L(BB\d+_\d+):(.*(?:\n\s+(?:#|//).*)*)", re.MULTILINE)


def llvm_blocks(assembly):
    """For each labelled block, the header and depth of its innermost loop."""
    blocks = {}
    for label, comment in BLOCK.findall(assembly):
        if header := re.search(r"This (?:Inner )?Loop Header: Depth=(\d+)", comment):
            blocks[label] = label, int(header[1])
        elif member := re.search(r"in Loop: Header=(\w+) Depth=(\d+)", comment):
            blocks[label] = member[1], int(member[2])
        else:
            blocks[label] = None
    return blocks


def depths(loops, depth=1):
    found = {}
    for loop in loops:
        found |= {loop.header: depth} | depths(loop.children, depth + 1)
    return found


def compile_with_labels(folder, seed, target, flags):
    source, assembly, library = (folder / f"random.{kind}" for kind in ("c", "s", "so"))
    source.write_text(random_program(seed, FUNCTIONS))
    run_compiler("clang", source, f"--target={target}-linux-gnu", *flags, "-S", output=assembly)
    text = assembly.read_text()
    # Without the prefix, the labels reach the symbol table.
    assembly.write_text(text.replace(".LBB", "BB"))
    tool("clang", f"--target={target}-linux-gnu", "-c", assembly, "-o", folder / "random.o")
    linking = ["-shared"] if "-fPIC" in flags else ["--unresolved-symbols=ignore-all", "-ef0"]
    (folder / "abort.s").write_text(".globl abort\n.type abort, %function\nabort: nop\n")
    objects = [folder / "random.o"]
    if "-fPIC" not in flags:
        tool("clang", f"--target={target}-linux-gnu", "-c", "abort.s", cwd=folder)
        objects.append(folder / "abort.o")
    tool("ld.lld", *linking, *objects, "-o", library)
    return text, library


@pytest.mark.parametrize("target", ["x86_64", "aarch64"])
@pytest.mark.parametrize(
    ("seed", "flags"), [(1, ["-O1", "-fPIC"]), (2, ["-O2", "-fno-pic"]), (3, ["-O3", "-fPIC"])]
)
def test_nests_match_llvms_comments(tmp_path, target, seed, flags):
    require_decoder(target)
    assembly, library = compile_with_labels(tmp_path, seed, target, flags)
    addresses, binary = symbol_addresses(library), binary_at(library)
    expected = llvm_blocks(assembly)
    compared, loops = set(), 0
    for label, llvm_loop in expected.items():
        function = binary.function_at(addresses[label])
        # LLVM sees no loop in an irreducible cycle, and may end a function with an empty block.
        if function is None or any(loop.irreducible for loop in function.all_loops()):
            continue
        loop = loop_holding(function, addresses[label])
        ours = loop and (loop.header, depths(function.loops)[loop.header])
        assert ours == (llvm_loop and (addresses[llvm_loop[0]], llvm_loop[1])), label
        if function.name not in compared:
            compared.add(function.name)
            loops += len(list(function.all_loops()))
    assert len(compared) >= 0.9 * FUNCTIONS
    assert loops >= 2 * FUNCTIONS
