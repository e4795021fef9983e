"""Starts the agent, then makes way for the `sitecustomize` that Python would have run.

Every Python that the program starts reads this file, so it keeps to syntax that all of them know.
"""

import os
import sys

folder = os.path.dirname(os.path.abspath(__file__))
try:
    if sys.version_info >= (3, 8):
        __import__("profile_codelet_agent").start_from_environment()
finally:
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != folder]

# Where there is no other, this raises the very ImportError that `site` expects and ignores.
this_module = sys.modules.pop("sitecustomize")
__import__("sitecustomize")
