"""Code that any runtime generates: copied from the process, and named where the runtime names it.

While the program runs, `copies` keeps each version of each sampled function. At the end `naming`
pairs those with the entries of perf maps, jitdump files and GDB's list, and `modules` makes an ELF
file of each. All that the process or its files say is untrusted.
"""
