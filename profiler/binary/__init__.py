"""From an ELF file to its functions and loops.

symbols and `.eh_frame` -> extents -> control-flow graph -> loop forest -> source ranges
"""
