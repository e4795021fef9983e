"""`struct perf_event_attr`, and the constants of linux/perf_event.h that go into it."""

import struct
import time
from dataclasses import dataclass
from enum import IntFlag

TYPE_HARDWARE, TYPE_SOFTWARE, TYPE_CACHE, TYPE_RAW = 0, 1, 3, 4
HARDWARE_CYCLES = 0
SOFTWARE_CPU_CLOCK, SOFTWARE_TASK_CLOCK, SOFTWARE_PAGE_FAULTS, SOFTWARE_MAJOR_FAULTS = 0, 1, 2, 6
FORMAT_TIME_RUNNING = 1 << 1


class Field(IntFlag):
    """What a sample record holds: `sample_type`."""

    IP = 1 << 0
    TID = 1 << 1
    TIME = 1 << 2
    ADDR = 1 << 3
    READ = 1 << 4
    CALLCHAIN = 1 << 5
    ID = 1 << 6
    CPU = 1 << 7
    PERIOD = 1 << 8
    STREAM_ID = 1 << 9
    RAW = 1 << 10
    BRANCH_STACK = 1 << 11
    REGS_USER = 1 << 12
    STACK_USER = 1 << 13
    IDENTIFIER = 1 << 16


class Option(IntFlag):
    DISABLED = 1 << 0
    INHERIT = 1 << 1
    PINNED = 1 << 2
    EXCLUDE_KERNEL = 1 << 5
    EXCLUDE_HYPERVISOR = 1 << 6
    MMAP = 1 << 8
    COMM = 1 << 9
    FREQUENCY = 1 << 10
    ENABLE_ON_EXEC = 1 << 12
    TASK = 1 << 13
    SAMPLE_ID_ALL = 1 << 18
    MMAP2 = 1 << 23
    COMM_EXEC = 1 << 24
    USE_CLOCKID = 1 << 25


# Root, too, leaves the kernel out, so that everybody gets the same numbers.
USER_MODE_ONLY = Option.EXCLUDE_KERNEL | Option.EXCLUDE_HYPERVISOR

_STRUCTURE = struct.Struct("=IIQQQQQ8xQQQQIi")

STRUCTURE_BYTES, _FIRST_VERSION_BYTES = _STRUCTURE.size, 64


@dataclass(frozen=True)
class Attributes:
    """`rate` is a period, or a frequency with `Option.FREQUENCY`."""

    type: int
    config: int
    rate: int = 0
    fields: Field = Field(0)  # noqa: RUF009 (a flag is immutable)
    options: Option = USER_MODE_ONLY
    register_mask: int = 0
    stack_bytes: int = 0
    read_format: int = 0
    branch_format: int = 0  # `branch_sample_type`
    more_config: tuple[int, int] = (0, 0)  # `config1` and `config2`

    @classmethod
    def unpack(cls, data: bytes) -> "Attributes":
        """What the structure of an older kernel lacks is zero."""
        (size,) = struct.unpack_from("=I", data, 4)
        whole = data[: max(size, _FIRST_VERSION_BYTES)].ljust(STRUCTURE_BYTES, b"\0")
        kind, _, config, rate, fields, read, options, one, two, branch, mask, stack, _ = (
            _STRUCTURE.unpack_from(whole)
        )
        return cls(
            kind,
            config,
            rate,
            Field(fields),
            Option(options),
            mask,
            stack,
            read,
            branch,
            (one, two),
        )

    def pack(self) -> bytes:
        return _STRUCTURE.pack(
            self.type,
            _STRUCTURE.size,
            self.config,
            self.rate,
            self.fields,
            self.read_format,
            self.options,
            *self.more_config,
            self.branch_format,
            self.register_mask,
            self.stack_bytes,
            time.CLOCK_MONOTONIC,
        )
