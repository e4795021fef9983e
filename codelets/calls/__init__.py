"""The convolutions as whole calls, from NCHW arrays to a new one: planning, threads and memory."""
