"""A planned pass with its C tasks found and its memory measured, ready for any operands."""

import os

import numpy as np

from profile_codelet.codelets.calls import accuracy
from profile_codelet.codelets.calls.plans import TaskPlan
from profile_codelet.codelets.calls.winograd_plans import BAND_CHANNELS
from profile_codelet.codelets.calls.workspaces import NOTHING, Workspace, take_workspace
from profile_codelet.codelets.host import load_build
from profile_codelet.codelets.layouts import Array, aligned_zeros, ceil_div

DIRECT_EXTENSION, WINOGRAD_EXTENSION = "native.conv", "winograd.native.winograd"


class _Task:
    """Operands and results are contiguous and aligned to floats."""

    def __init__(self, isa: str, plan: TaskPlan, threads: int) -> None:
        self.plan, self._fields = plan, plan.packed()
        self._find = load_build(WINOGRAD_EXTENSION if plan.tile else DIRECT_EXTENSION, isa).task
        self._main, self._scratch_floats, self._shared_floats = self._find(plan.task, self._fields)
        self._most_threads = plan.useful_threads(threads)

    def _areas(self, workspace: Workspace, shared_floats: int) -> tuple[Array, Array]:
        """Threads beyond the CPUs would only take turns."""
        threads = self._most_threads
        if threads > 1:
            threads = min(threads, len(os.sched_getaffinity(0)))
        return workspace.areas(shared_floats, threads, self._scratch_floats)

    def _run(self, workspace: Workspace, *arrays: Array) -> bool:
        threads = len(arrays[-1])
        return workspace.crew.run(self._main, self._fields, self.plan.items, threads, *arrays)

    def _merge_parts(self, result: Array, shared: Array) -> Array:
        """In a fixed order. Returns the rest of `shared`."""
        end = (self.plan.parts - 1) * result.size
        if end:
            with np.errstate(all="ignore"):
                for part in shared[:end].reshape(-1, *result.shape):
                    result += part
        return shared[end:]


class DirectTask(_Task):
    def compute(self, first: Array, second: Array, result: Array) -> bool:
        """False if `second` is not finite: then the zeros of the padding may have become NaNs."""
        with take_workspace() as workspace:
            shared, scratch = self._areas(workspace, self._shared_floats)
            is_suspect = self._run(workspace, first, second, result, shared, scratch)
            if shared.size:
                self._merge_parts(result, shared)
        return not is_suspect or bool(np.isfinite(second).all())


class WinogradImagesTask(_Task):
    """The forward or the backward-data pass."""

    def __init__(self, isa: str, plan: TaskPlan, threads: int) -> None:
        super().__init__(isa, plan, threads)
        self._filters = self._find("filters", self._fields)[0]
        self._term_sizes = self._find("term_sizes", self._fields)[0]
        channels = plan.shape.in_channels, plan.shape.out_channels
        self._summed, self._held = channels[::-1] if plan.variant else channels

    def transformed(self, filters: Array) -> Array:
        """For any plan of this pass, tile and ISA whose `in_block` is zero."""
        shared = aligned_zeros(self._shared_floats)
        with take_workspace() as workspace:
            self._transform(workspace, filters, shared, self._areas(workspace, 0)[1])
        return shared

    def compute(
        self, images: Array, filters: Array, result: Array, transformed: Array | None = None
    ) -> float:
        """Returns the largest error to expect."""
        with take_workspace() as workspace:
            own_floats = self._shared_floats if transformed is None else 0
            shared, scratch = self._areas(workspace, own_floats)
            if transformed is not None:
                shared = transformed
            elif not self.plan.in_block:
                self._transform(workspace, filters, shared, scratch)
            scratch[:, : self._summed] = 0
            self._run(workspace, images, filters, result, shared, scratch)
            peaks, terms = scratch[:, : self._summed].max(axis=0), np.empty((self._held, 2))
            arrays = peaks, NOTHING, terms, shared, NOTHING
            workspace.crew.run(self._term_sizes, self._fields, 1, 1, *arrays)
        return accuracy.images_error(self.plan.tile, float(peaks.max()), terms)

    def _transform(
        self, workspace: Workspace, filters: Array, shared: Array, scratch: Array
    ) -> None:
        bands, arrays = ceil_div(self._held, BAND_CHANNELS), (filters, NOTHING, shared, scratch)
        workspace.crew.run(self._filters, self._fields, bands, len(scratch), NOTHING, *arrays)


class WinogradGradientTask(_Task):
    """The weights pass."""

    def compute(self, images: Array, gradient: Array, result: Array) -> float:
        """Returns the largest error to expect."""
        shape = self.plan.shape
        with take_workspace() as workspace:
            shared, scratch = self._areas(workspace, self._shared_floats)
            peaks = scratch[:, : shape.in_channels]
            peaks[...] = 0
            self._run(workspace, images, gradient, result, shared, scratch)
            figures = self._merge_parts(result, shared).reshape(self.plan.parts, 2, -1)
            return accuracy.gradient_error(float(peaks.max()), figures[..., : shape.out_channels])


Task = DirectTask | WinogradImagesTask | WinogradGradientTask


def task_of(isa: str, plan: TaskPlan, threads: int) -> Task:
    kinds: dict[str, type[Task]] = {"images": WinogradImagesTask, "gradient": WinogradGradientTask}
    return kinds.get(plan.task, DirectTask)(isa, plan, threads)
