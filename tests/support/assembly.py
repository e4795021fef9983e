"""Instructions from assembly text, through LLVM's assembler and disassembler."""

import re
import subprocess
import tempfile

from profile_codelet.profiler.analysis.cost.loop import LoopBody, analyse_loops
from profile_codelet.profiler.model.code import Instruction
from tests.support.tools import require, require_decoder

_FEATURES = {"x86_64": [], "aarch64": ["--mattr=+sve,+lse,+fullfp16,+fp16fml,+bf16,+f32mm"]}
_LINE = re.compile(r"^\s*([0-9a-f]+):\s([0-9a-f ]+)\t(\S.*)$", re.MULTILINE)


def assemble(text, architecture="x86_64"):
    """Instructions are parted by `;` or new lines. The label `top` stands before the first."""
    require_decoder(architecture)
    with tempfile.NamedTemporaryFile(suffix=".o") as output:
        options = [f"-triple={architecture}", *_FEATURES[architecture], "-filetype=obj"]
        source = "top:\n" + text.replace(";", "\n") + "\n"
        command = [require("llvm-mc"), *options, "-o", output.name]
        subprocess.run(command, input=source, text=True, check=True)
        command = [require("llvm-objdump"), "-dz", *_FEATURES[architecture], output.name]
        listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return [
        Instruction(int(address, 16), _bytes_of(code), text, None, None)
        for address, code, text in _LINE.findall(listing)
    ]


def cost_of(text, architecture="x86_64", mca_model=None):
    body = LoopBody(assemble(text, architecture))
    return analyse_loops([body], architecture, mca_model=mca_model)[0]


def _bytes_of(code):
    # Newer LLVMs print an aarch64 instruction as one little-endian word.
    return b"".join(bytes.fromhex(word)[::-1] for word in code.split())
