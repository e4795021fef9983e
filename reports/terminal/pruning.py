"""Chooses the lines of the tree that matter most, for a screen that can't hold them all."""

from collections.abc import Iterator

from profile_codelet.profiler.model.profile import Row
from profile_codelet.reports.view import HOT_LOOP_PCT, Outline, TreeEntry, heat_pct

# A row is not shown without an inner loop that holds this much of its time.
DOMINANT_SHARE = 0.8
# Time that a row only passes on to its callees: every wrapper from `main` down has all of it.
PASSED_ON_WEIGHT = 0.04
# A change by 1% of the run counts as much as this share of it that stayed the same.
CHANGE_WEIGHT = 10


class Pruning:
    """Lines are added in groups, so that a nest is never cut off just above its hot loop."""

    def __init__(self, outline: Outline) -> None:
        self._outline = outline
        self._entries: dict[TreeEntry, None] = {}
        self._add([TreeEntry(row) for row in outline.hot_path if self._has_line(row)])
        self._group_ends = [len(self._entries)]
        self.major_lines = len(self._entries)  # Up to the last with 5% of the time.
        for weight_pct, entry in sorted(self._weighed(), key=lambda it: -it[0]):
            self._add(list(self._group(entry)))
            self._group_ends.append(len(self._entries))
            if weight_pct >= HOT_LOOP_PCT:
                self.major_lines = len(self._entries)
        self.all_lines = len(self._entries)

    def lines_within(self, most: int) -> int:
        """The hot path stays, however long it is."""
        return max((end for end in self._group_ends if end <= most), default=self._group_ends[0])

    def outline_within(self, most: int) -> Outline:
        whole = self._outline
        if self.lines_within(most) == self.all_lines:
            return whole
        kept = set(list(self._entries)[: self.lines_within(most)])
        for row in whole.shown:
            if row.parent is not None and not self._has_line(row.id):
                kept |= {TreeEntry(row.id)} if TreeEntry(row.parent) in kept else set()
        return Outline(whole.profile, whole.view, kept)

    def _add(self, entries: list[TreeEntry]) -> None:
        self._entries.update(dict.fromkeys(entries))

    def _has_line(self, row_id: int) -> bool:
        """The loops of a runtime are folded into its function."""
        *_, function = self._with_ancestors(self._outline.profile.rows[row_id])
        return function.id == row_id or not self._outline.is_folded(function)

    def _weighed(self) -> Iterator[tuple[float, TreeEntry]]:
        outline = self._outline
        for row in outline.shown:
            if not self._has_line(row.id):
                continue
            passed_on_pct = max((it.with_calls_pct or 0.0 for it in row.runs if it), default=0.0)
            weight_pct = max(heat_pct(row), PASSED_ON_WEIGHT * passed_on_pct)
            yield weight_pct + _change_weight_pct(outline, row), TreeEntry(row.id)
            for callee, shares in () if outline.is_folded(row) else outline.callees(row):
                # A call from the user's code into a library is the place to mend what that costs.
                is_entry = self._is_program(row) and not self._is_program(callee)
                most_pct = max(weight_pct, heat_pct(callee)) if is_entry else weight_pct
                call_pct = max(share or 0.0 for share in shares)
                yield min(call_pct, most_pct), TreeEntry(row.id, callee.id)

    def _is_program(self, row: Row) -> bool:
        *_, function = self._with_ancestors(row)
        return any(it and "Exe" in (it.categories or ()) for it in function.runs)

    def _group(self, entry: TreeEntry) -> Iterator[TreeEntry]:
        row = self._outline.profile.rows[entry.row]
        yield from (TreeEntry(it.id) for it in self._with_ancestors(row))
        yield entry
        while not self._outline.is_folded(row) and (inner := self._outline.children.get(row.id)):
            hottest = max(inner, key=heat_pct)
            if heat_pct(hottest) <= DOMINANT_SHARE * heat_pct(row):
                break
            yield TreeEntry((row := hottest).id)

    def _with_ancestors(self, row: Row) -> Iterator[Row]:
        yield row
        while row.parent is not None:
            yield (row := self._outline.profile.rows[row.parent])


def _change_weight_pct(outline: Outline, row: Row) -> float:
    """A comparison is read for what became faster or slower."""
    whole_s = next((run.change.before_s for run in outline.profile.runs if run.change), 0.0)
    changes = (it for it in row.changes if it and it.verdict in ("faster", "slower"))
    most_s = max((abs(it.after_s - it.before_s) for it in changes), default=0.0)
    return CHANGE_WEIGHT * 100 * most_s / whole_s if whole_s else 0.0
