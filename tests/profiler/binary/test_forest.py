"""Properties of the loop forest on random graphs, against definitions computed the slow way."""

from hypothesis import given, settings
from hypothesis import strategies as st

from profile_codelet.profiler.binary.forest import MAX_DEPTH, find_cycles
from profile_codelet.profiler.binary.irreducible import join_chains, restart_edges

graphs = st.integers(1, 12).flatmap(
    lambda size: st.lists(
        st.lists(st.integers(0, size - 1), max_size=3), min_size=size, max_size=size
    )
)
thorough = settings(max_examples=300)


def reachable(graph, starts, allowed):
    seen, pending = set(), [node for node in starts if node in allowed]
    while pending:
        node = pending.pop()
        if node not in seen:
            seen.add(node)
            pending += [after for after in graph[node] if after in allowed]
    return seen


def on_cycles(graph, allowed):
    return {node for node in allowed if node in reachable(graph, graph[node], allowed)}


def walk(cycles):
    for cycle in cycles:
        yield cycle
        yield from walk(cycle.children)


def live_nodes(graph):
    return reachable(graph, [0], set(range(len(graph))))


def dominates(graph, first, second):
    return second not in reachable(graph, [0], set(range(len(graph))) - {first})


def natural_loops(graph):
    live, loops = live_nodes(graph), {}
    for latch in live:
        for header in graph[latch]:
            if dominates(graph, header, latch):
                body = {node for node in live if latch in reachable(graph, [node], live - {header})}
                loops[header] = loops.get(header, {header}) | body
    return loops


def is_reducible(graph):
    forward = [[to for to in out if not dominates(graph, to, at)] for at, out in enumerate(graph)]
    return not on_cycles(forward, live_nodes(graph))


@thorough
@given(graphs)
def test_each_level_covers_exactly_the_nodes_on_cycles(graph):
    def check(cycles, allowed):
        assert sorted(n for cycle in cycles for n in cycle.nodes) == sorted(
            on_cycles(graph, allowed)
        )
        for cycle in cycles:
            for node in cycle.nodes:
                assert reachable(graph, graph[node], cycle.nodes) == cycle.nodes
            assert cycle.header in cycle.own_nodes()
            check(cycle.children, cycle.nodes - {cycle.header})

    check(find_cycles(graph), live_nodes(graph))


@thorough
@given(graphs)
def test_reducible_graphs_give_the_natural_loops(graph):
    cycles = list(walk(find_cycles(graph)))
    assert is_reducible(graph) == (not any(cycle.irreducible for cycle in cycles))
    if is_reducible(graph):
        assert {cycle.header: cycle.nodes for cycle in cycles} == natural_loops(graph)


@thorough
@given(graphs)
def test_a_loop_is_irreducible_unless_its_header_dominates_it(graph):
    for cycle in find_cycles(graph):
        dominated = all(dominates(graph, cycle.header, node) for node in cycle.nodes)
        assert cycle.irreducible == (not dominated)


@given(graphs)
def test_the_order_of_edges_does_not_matter(graph):
    assert find_cycles(graph) == find_cycles([edges[::-1] for edges in graph])


@given(graphs)
def test_unreached_code_changes_no_reached_loop(graph):
    live = live_nodes(graph)
    with_all_roots = find_cycles(graph, range(len(graph)))
    assert [cycle for cycle in with_all_roots if cycle.header in live] == find_cycles(graph)


def test_a_jump_into_an_inner_loop_does_not_hide_it():
    # 1 heads an inner loop, 3 the outer one, and the entry leads to both.
    (outer,) = find_cycles([[1, 3], [1, 2], [3], [1]])
    assert (outer.header, outer.irreducible) == (3, True)
    assert [inner.nodes for inner in outer.children] == [{1}]


def joined(graph):
    cycles = find_cycles(graph)
    join_chains(cycles, graph)
    return cycles


@thorough
@given(graphs)
def test_joining_chains_keeps_the_outermost_loops_and_those_with_one_entry(graph):
    def kept(cycles):
        return {it.header: it.nodes for it in walk(cycles) if not it.irreducible or it in cycles}

    assert kept(joined(graph)) == kept(find_cycles(graph))


@thorough
@given(graphs)
def test_without_its_restarts_an_iteration_has_no_cycle_but_the_inner_loops(graph):
    for cycle in walk(joined(graph)):
        cut = set(restart_edges(cycle, graph))
        rest = [[to for to in out if (at, to) not in cut] for at, out in enumerate(graph)]
        assert reachable(rest, [cycle.header], cycle.nodes) == cycle.nodes
        inner = {node for child in cycle.children for node in child.nodes}
        assert on_cycles(rest, cycle.nodes - {cycle.header}) == inner


def test_a_cycle_whose_nodes_are_all_entries_and_exits_is_one_loop():
    states = range(1, 9)
    graph = [list(states), *([9, *(to for to in states if to != at)] for at in states), []]
    assert len(list(walk(find_cycles(graph)))) == len(states) - 1
    assert [(it.nodes, it.children) for it in joined(graph)] == [(set(states), [])]


def test_an_irreducible_inner_loop_that_ends_inside_the_outer_one_stays():
    # 2 and 3 are the inner loop. The entry and the outer loop's header, 1, each lead into it.
    (outer,) = joined([[1, 3], [2], [3], [2, 4], [1, 5], []])
    assert [(inner.nodes, inner.irreducible) for inner in outer.children] == [({2, 3}, True)]


def test_nesting_is_cut_off_at_the_limit():
    depth = 3 * MAX_DEPTH
    graph = [[node + 1] for node in range(depth)]
    graph += [[depth - 1 - latch, depth + latch + 1] for latch in range(depth)] + [[]]
    cycles = list(walk(find_cycles(graph)))
    assert len(cycles) == MAX_DEPTH
    assert sum(len(cycle.own_nodes()) for cycle in cycles) == 2 * depth


def test_a_long_chain_needs_no_recursion():
    size = 20_000
    (cycle,) = find_cycles([[(node + 1) % size] for node in range(size)])
    assert len(cycle.nodes) == size
