"""The sweep and the trace on an NVIDIA GPU, through the optional CuPy."""
