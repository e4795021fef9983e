"""Reads forms from samples, at whichever instruction of a function they were taken."""

from collections import Counter, defaultdict

from profile_codelet.profiler.binary.induction.forms import Form, Terms
from profile_codelet.profiler.binary.induction.recipes import (
    Read,
    Recipe,
    Snapshot,
    Solver,
    UnreadableError,
)
from profile_codelet.profiler.binary.induction.values import FunctionValues
from profile_codelet.profiler.isa.operation import FLAGS

# What was not found at so many instructions of a region is taken to be nowhere in it.
_MOST_FAILURES = 6
_REMEMBERED_RECIPES = 6


class Point:
    """The instructions of a block between two that change an integer."""

    def __init__(self, points: "Points", block: int, solver: Solver) -> None:
        self.block, self.region = block, points.values.regions.owners[block]
        self.solver = solver
        self._points = points
        self._reads: dict[Terms, Read | None] = {}

    def forms(self) -> list[Form]:
        """Those that registers and the stack hold here."""
        return [value[0] for location, value in self.solver.state.items() if location != FLAGS]

    def read(self, form: Form, snapshot: Snapshot) -> int | None:
        if not form.terms:
            return form.constant
        try:
            read = self._reads[form.terms]
        except KeyError:
            read = self._reads[form.terms] = self._points.find(self, form.terms)
        try:
            return None if read is None else read(snapshot) + form.constant
        except UnreadableError:
            return None


class Points:
    """Solving is the costly part, and a recipe mostly holds for a whole loop."""

    def __init__(self, values: FunctionValues) -> None:
        self.values = values
        self._points: dict[int, dict[int, Point]] = {}  # By block and address.
        self._recipes: defaultdict[Terms, list[Recipe]] = defaultdict(list)
        self._failures: Counter[tuple[Terms, int]] = Counter()

    def at(self, address: int, is_in_callee: bool) -> Point | None:
        """With `is_in_callee`, the address is any within a call."""
        block = self.values.block_at(address)
        if block is None:
            return None
        if block not in self._points:
            self._points[block] = self._points_of(block)
        points = self._points[block]
        if not is_in_callee:
            return points.get(address)
        call = max(start for start in points if start <= address)
        if call not in self.values.machine.destroyed:
            return None
        state = dict(points[call].solver.state)
        for register in self.values.machine.destroyed[call]:
            del state[register]
        return Point(self, block, Solver(self.values, points[call].region, state))

    def find(self, point: Point, terms: Terms) -> Read | None:
        state, recipes = point.solver.state, self._recipes[terms]
        for recipe in recipes:
            if all(state.get(location) == value for location, value in recipe.uses):
                return recipe.read
        key = terms, point.region.bit
        if self._failures[key] >= _MOST_FAILURES * (1 + 4 * len(recipes)):
            return None
        found = point.solver.recipe(Form(0, terms))
        if found is None:
            self._failures[key] += 1
            return None
        recipes[:] = found, *recipes[: _REMEMBERED_RECIPES - 1]
        return found.read

    def _points_of(self, block: int) -> dict[int, Point]:
        points, point = {}, None
        for effect, state in self.values.states(block):
            if point is None or point.solver.state is not state:
                region = self.values.regions.owners[block]
                point = Point(self, block, Solver(self.values, region, state))
            points[effect.address] = point
        return points
