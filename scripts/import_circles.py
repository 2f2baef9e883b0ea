"""Fail if any of Lexel's modules import each other in a circle, even lazily or only for types."""

import graphlib
import sys

import grimp

graph = grimp.build_graph("lexel", cache_dir=None)
# grimp cannot see a compiled module, and takes `from lexel import _kernel` for the package.
imports = {
    module: graph.find_modules_directly_imported_by(module) - {"lexel"} for module in graph.modules
}
try:
    graphlib.TopologicalSorter(imports).prepare()
except graphlib.CycleError as error:
    sys.exit(f"an import circle: {' -> '.join(reversed(error.args[1]))}")
