"""The quick probe: the ceilings for some number of threads, in about half a second."""
