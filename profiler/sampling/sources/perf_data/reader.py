"""A perf.data file as a capture."""

import math
import os
import struct
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.model.profile import Subject
from profile_codelet.profiler.model.recording import (
    EVENT_PREFIX,
    NO_SEARCH,
    Capture,
    Recording,
    SearchPaths,
)
from profile_codelet.profiler.runtimes.jit.runtime import JitRuntime
from profile_codelet.profiler.runtimes.jit.side_files import Owner
from profile_codelet.profiler.sampling.events import Map
from profile_codelet.profiler.sampling.pipeline import Pipeline
from profile_codelet.profiler.sampling.settings import Method
from profile_codelet.profiler.sampling.sources.perf.attributes import Field, Option
from profile_codelet.profiler.sampling.sources.perf_data import container as layout
from profile_codelet.profiler.sampling.sources.perf_data.binaries import with_images
from profile_codelet.profiler.sampling.sources.perf_data.container import Container, FileBytes
from profile_codelet.profiler.sampling.sources.perf_data.errors import UnreadableError
from profile_codelet.profiler.sampling.sources.perf_data.stream import BatchStream
from profile_codelet.profiler.storage.profile_checks import DamageError, check_values

_FINISHING_S = 10.0  # From the last sample until perf has written the file.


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
def open_perf_data(
    path: Path, search: SearchPaths = NO_SEARCH
) -> Iterator[tuple[Capture, Subject]]:
    """The capture's images can be read until the context ends."""
    if path.is_dir():
        raise UserError(f"cannot read {path}: `perf record --threads` wrote it; record without")
    with path.open("rb") as file:
        with _naming_faults(path):
            container = layout.open_container(FileBytes(file.fileno()))
            stream = BatchStream(container)
        method = Method(
            "perf.data",
            stream.event,
            stream.frequency_hz,
            stacks=stream.has_stacks or stream.has_chains,
            work=stream.has_registers,
            amounts=stream.amounts,
            search=search,
        )
        status, jit = os.fstat(file.fileno()), JitRuntime()
        # Until the recording's length is known, no perf map is new enough.
        owner = Owner({status.st_uid, os.getuid()}, math.inf)
        folders = [path.parent, *map(Path, search.debug)]
        with closing(Pipeline(method, is_live=False, runtimes=[jit], owner=owner)) as pipeline:
            with _naming_faults(path):
                capture, build_ids = _aggregate(stream, pipeline)
                check_values(capture.recording)
            owner.started_unix_s = status.st_mtime - capture.recording.wall_s - _FINISHING_S
            capture = with_images(capture, container.build_ids | build_ids, folders)
            recording = replace(
                capture.recording,
                started_unix_s=status.st_mtime - capture.recording.wall_s,
                warnings=(
                    *_notes(container, stream, capture.recording),
                    *capture.recording.warnings,
                ),
            )
            capture = replace(capture, recording=recording)
            is_ours = container.texts(layout.ARCHITECTURE)[:1] in ([], [os.uname().machine])
            capture = jit.resolve(capture) if is_ours else capture
            yield capture.searching(search), _subject(path, container)


@contextmanager
def _naming_faults(path: Path) -> Iterator[None]:
    try:
        yield
    except UnreadableError as error:
        raise UserError(f"cannot read {path}: {error}") from error
    except DamageError as error:
        raise UserError(f"cannot read {path}: it is damaged ({error})") from error
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error
    except MemoryError as error:
        raise UserError(
            f"cannot read {path}: it does not fit in memory; raise `ulimit -v`"
        ) from error
    except (struct.error, IndexError, OverflowError) as error:
        raise UserError(f"cannot read {path}: it is truncated or damaged") from error


def _aggregate(stream: BatchStream, pipeline: Pipeline) -> tuple[Capture, dict[str, str]]:
    """Also returns the build ids that the mappings give, by path."""
    build_ids: dict[str, str] = {}
    end_ns = None
    for batch in stream:
        if times_ns := batch.samples.time_ns:
            if end_ns is None:
                pipeline.begin(times_ns[0] - round(stream.mean_weight_ns), 0.0)
            end_ns = max(end_ns or 0, times_ns[-1])
        build_ids |= {
            it.path: it.build_id for it in batch.events if isinstance(it, Map) and it.build_id
        }
        pipeline.feed(batch)
    return pipeline.capture(end_ns or 0), build_ids


def _notes(container: Container, stream: BatchStream, recording: Recording) -> Iterator[str]:
    if not container.finished and not container.features:
        yield "Perf did not finish this file; it was read as far as it goes."
    if Option.EXCLUDE_KERNEL in stream.attributes.options:
        yield "Perf sampled user mode only: time in the kernel is not in these figures."
    if stream.has_unread_events:
        shown = ", ".join([stream.event, *(it.removeprefix(EVENT_PREFIX) for it in stream.amounts)])
        yield f"Of the file's events, only these are shown: {shown}."
    if stream.has_chains:
        yield (
            "Callers are from perf's chains of frame pointers, which skip the caller of a function "
            "that keeps none. `perf record --call-graph dwarf` does not."
        )
    elif Field.STACK_USER in stream.attributes.fields and not stream.has_stacks:
        yield (
            "Callers are not shown: perf's copies of the stack can only be unwound on the "
            "recording's architecture, and with all general registers."
        )
    if any(thread.pid == 0 for thread in recording.threads):
        yield "The recording is system-wide: [kernel] includes the idle loop, as in `perf report`."


def _subject(path: Path, container: Container) -> Subject:
    def text(feature: int, default: str) -> str:
        return next(iter(container.texts(feature)), default)

    words = container.texts(layout.COMMAND_LINE)
    title = " ".join([os.path.basename(words[0]), *words[1:]]) if words else path.name
    cpu = text(layout.CPU_NAME, text(layout.ARCHITECTURE, "unknown"))
    return Subject(title, text(layout.HOSTNAME, "unknown"), cpu)
