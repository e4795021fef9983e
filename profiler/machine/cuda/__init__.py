"""The sweep and the access trace on an NVIDIA GPU, through the optional CuPy."""
