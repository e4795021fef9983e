"""Part of `make lint`. import-linter misses a cycle through a package's own `__init__.py`."""

from graphlib import TopologicalSorter

import grimp

graph = grimp.build_graph("profile_codelet", cache_dir=None)
imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
TopologicalSorter(imports).prepare()  # Raises with the modules of a cycle.
