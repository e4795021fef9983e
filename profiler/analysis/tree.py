"""The shape of the table before it has figures: which code each row stands for."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from profile_codelet.profiler.model.code import Function, Loop
from profile_codelet.profiler.model.profile import CodeKey, Trace


@dataclass(eq=False)
class Node:
    """A row to be. `code` has, by run, the code whose samples are the row's own."""

    module: str
    function: Function
    loop: Loop | None
    code: dict[int, list[CodeKey]]
    children: list["Node"] = field(default_factory=list)

    def absorb(self, other: "Node") -> None:
        """Takes over the other's code and children."""
        for run, keys in other.code.items():
            self.code.setdefault(run, []).extend(keys)
        self.children.extend(other.children)


def walk(nodes: Iterable[Node]) -> Iterator[Node]:
    """These nodes and all below them, in tree order."""
    pending = list(nodes)[::-1]
    while pending:
        node = pending.pop()
        yield node
        pending.extend(reversed(node.children))


def function_node(module: str, function: Function, run: int, index: int) -> Node:
    def loop_node(loop: Loop) -> Node:
        children = [loop_node(child) for child in loop.children]
        return Node(module, function, loop, {run: [CodeKey(index, loop.id)]}, children)

    return Node(
        module, function, None, {run: [CodeKey(index, None)]}, list(map(loop_node, function.loops))
    )


def forest_of(trace: Trace, run: int = 0) -> list[Node]:
    """One tree per function. The compiler's clones of a function share its row."""
    roots: dict[object, Node] = {}
    for index, sampled in enumerate(trace.code.functions):
        module, function = trace.recording.modules[sampled.module], sampled.function
        node = function_node(module.name, function, run, index)
        # Without a file, two static functions of one name can't be told from clones.
        origin = (function.file, function.line) if function.file else function.ranges
        identity = (module.name, module.build_id, function.name, function.full_name, origin)
        if roots.setdefault(identity, node) is not node:
            roots[identity].absorb(node)
    return list(roots.values())
