"""A perf.data file as a capture."""

import mmap
import os
import struct
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.model.profile import Subject
from profile_codelet.profiler.model.recording import Capture, Frame, Module, Recording
from profile_codelet.profiler.sampling.aggregate.folder import Folder
from profile_codelet.profiler.sampling.events import Hit, Map, Method
from profile_codelet.profiler.sampling.sources.perf.attributes import Field, Option
from profile_codelet.profiler.sampling.sources.perf_data import container as layout
from profile_codelet.profiler.sampling.sources.perf_data.binaries import find_images
from profile_codelet.profiler.sampling.sources.perf_data.container import Container, UnreadableError
from profile_codelet.profiler.sampling.sources.perf_data.stream import KERNEL_ADDRESS, EventStream


def is_perf_data(path: Path) -> bool:
    """A pipe is not peeked into, as that would take from its reader."""
    try:
        if path.is_dir():
            return is_perf_data(path / "data")
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return file.read(8) in (layout.MAGIC, *layout.UNREADABLE_MAGICS)
    except OSError:
        return False


@contextmanager
def open_perf_data(path: Path) -> Iterator[tuple[Capture, Subject]]:
    """The capture's images can be read until the context ends."""
    if path.is_dir():
        raise UserError(f"cannot read {path}: `perf record --threads` wrote it; record without")
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        with _naming_faults(path):
            container = layout.open_container(content)
            stream = EventStream(container)
        with closing(
            Folder(Method("perf.data", stream.event, stream.frequency_hz), False)
        ) as folder:
            with _naming_faults(path):
                capture, build_ids = _fold(stream, folder)
            images, doubts = find_images(capture, container.build_ids | build_ids, [path.parent])
            recording = replace(
                _with_kernel(capture.recording),
                started_unix_s=os.fstat(file.fileno()).st_mtime - capture.recording.wall_s,
                warnings=(*_notes(container, stream, capture.recording), *doubts),
            )
            yield Capture(recording, images), _subject(path, container)


@contextmanager
def _naming_faults(path: Path) -> Iterator[None]:
    try:
        yield
    except UnreadableError as error:
        raise UserError(f"cannot read {path}: {error}") from error
    except (struct.error, IndexError, OverflowError) as error:
        raise UserError(f"cannot read {path}: it is truncated or damaged") from error


def _fold(stream: EventStream, folder: Folder) -> tuple[Capture, dict[str, str]]:
    build_ids: dict[str, str] = {}
    end_ns = None
    for event in stream:
        if isinstance(event, Hit):
            if end_ns is None:
                folder.begin(event.time_ns - round(stream.mean_weight_ns), 0.0)
            end_ns = max(end_ns or 0, event.time_ns)
        elif isinstance(event, Map) and event.build_id:
            build_ids[event.path] = event.build_id
        folder.feed([event])
    return folder.capture(end_ns or 0), build_ids


def _with_kernel(recording: Recording) -> Recording:
    """The folder took kernel addresses for anonymous memory."""
    kernel = Frame(len(recording.modules), 0)
    frames = tuple(kernel if it.offset == KERNEL_ADDRESS else it for it in recording.frames)
    modules = (*recording.modules, Module("[kernel]", "", "kernel"))
    return replace(recording, frames=frames, modules=modules)


def _notes(container: Container, stream: EventStream, recording: Recording) -> Iterator[str]:
    if not container.finished and not container.features:
        yield "Perf did not finish this file; it was read as far as it goes."
    if Option.EXCLUDE_KERNEL in stream.attributes.options:
        yield "Perf sampled user mode only: time in the kernel is not in these figures."
    if stream.has_other_events:
        yield f"Of the file's events, only {stream.event} is shown."
    if Field.CALLCHAIN in stream.attributes.fields:
        yield "Perf's call chains are not read; `record --calls` gives callers."
    if any(thread.pid == 0 for thread in recording.threads):
        yield "The recording is system-wide: [kernel] includes the idle loop, as in `perf report`."


def _subject(path: Path, container: Container) -> Subject:
    def text(feature: int, default: str) -> str:
        return next(iter(container.texts(feature)), default)

    words = container.texts(layout.COMMAND_LINE)
    title = " ".join([os.path.basename(words[0]), *words[1:]]) if words else path.name
    cpu = text(layout.CPU_NAME, text(layout.ARCHITECTURE, "unknown"))
    return Subject(title, text(layout.HOSTNAME, "unknown"), cpu)
