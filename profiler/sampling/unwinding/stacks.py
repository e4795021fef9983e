"""Folds walked stacks into the tree of frames, which stays bounded."""

from typing import NamedTuple
from weakref import WeakKeyDictionary, proxy

from profile_codelet.profiler.model.recording import OUTERMOST, UNFOLLOWED
from profile_codelet.profiler.sampling.aggregate.frames import FrameTable
from profile_codelet.profiler.sampling.architecture import HOST
from profile_codelet.profiler.sampling.events import StackCopy
from profile_codelet.profiler.sampling.process.address_space import AddressSpace
from profile_codelet.profiler.sampling.settings import JitLookup
from profile_codelet.profiler.sampling.unwinding.sites import Site, SiteFinder
from profile_codelet.profiler.sampling.unwinding.stack_pages import StackPages
from profile_codelet.profiler.sampling.unwinding.walker import Walk, Walker

_MOST_FRAMES = 200_000
_NEAREST_FRAMES = 3


class _Process(NamedTuple):
    """`latest` has, for each address that was hit, the last stack seen there and its frame."""

    walker: Walker
    latest: dict[int, tuple[Walk, int]]


class StackFolder:
    """Once the tree is full, a stack that is new keeps only its nearest frames."""

    def __init__(self, frames: FrameTable, jit_objects: JitLookup | None, live: bool) -> None:
        self._frames = frames
        self._pages = StackPages() if live else None
        self._finder = SiteFinder(HOST, jit_objects)
        self._processes: WeakKeyDictionary[AddressSpace, _Process] = WeakKeyDictionary()
        self._next: dict[tuple[int, object, int], int] = {}
        self._places: set[tuple[int, int]] = set()

    def fold(self, space: AddressSpace, tid: int, address: int, stack: StackCopy | None) -> int:
        """The frame of the hit."""
        walker, latest = self._process(space)
        walk = walker.walk(address, stack)
        if not walk.is_complete and stack and self._pages:
            self._pages.fill_hole(tid, stack)
        if address not in latest or latest[address][0] != walk:
            latest[address] = walk, self._enter(space, walk)
        return latest[address][1]

    def _process(self, space: AddressSpace) -> _Process:
        process = self._processes.get(space)
        if process is None or process.walker.generation != space.generation:
            walker = Walker(proxy(space), self._finder, HOST)
            process = self._processes[space] = _Process(walker, {})
        return process

    def _enter(self, space: AddressSpace, walk: Walk) -> int:
        frame = OUTERMOST if walk.is_complete else UNFOLLOWED
        for site in reversed(walk.sites):
            edge = (frame, site.file or space.pid, site.offset)
            child = self._next.get(edge)
            if child is None:
                if len(self._next) >= _MOST_FRAMES:
                    return self._fold_nearest(space, walk.sites)
                child = self._next[edge] = self._child(frame, space, site)
            frame = child
        return frame

    def _fold_nearest(self, space: AddressSpace, sites: list[Site]) -> int:
        frame = UNFOLLOWED
        for site in reversed(sites[:_NEAREST_FRAMES]):
            frame = self._frames.frame(self._frames.module(site.file, space), site.offset, frame)
        return frame

    def _child(self, caller: int, space: AddressSpace, site: Site) -> int:
        """Recursion comes back to an earlier frame, if no call on the way is lost by that."""
        place = (self._frames.module(site.file, space), site.offset)
        if place not in self._places:
            self._places.add(place)
            return self._frames.frame(*place, caller)
        frames, path = self._frames.frames, []
        frame = caller
        while frame >= 0:
            path.append(frame)
            frame = frames[frame].caller
        places = [frames[frame][:2] for frame in path]
        if place in places:
            earlier = places.index(place)
            if set(places[:earlier]) <= set(places[earlier:]):
                return path[earlier]
        return self._frames.frame(*place, caller)
