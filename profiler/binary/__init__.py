"""From an ELF file to its functions and loops.

symbols and `.eh_frame` -> extents -> control-flow graph -> loop forest -> source ranges
"""

from profile_codelet.profiler.binary.binary import Binary, open_binary
from profile_codelet.profiler.objfile.errors import BinaryError

__all__ = ["Binary", "BinaryError", "open_binary"]
