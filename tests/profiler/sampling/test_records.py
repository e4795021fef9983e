"""The ring buffer and its parser, against an encoder written from linux/perf_event.h."""

import mmap
import os
import random
import struct

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from profile_codelet.profiler.isa.registers import AARCH64, X86_64
from profile_codelet.profiler.sampling import events
from profile_codelet.profiler.sampling.batch import KERNEL_ADDRESS
from profile_codelet.profiler.sampling.sources.perf import _ring
from profile_codelet.profiler.sampling.sources.perf.attributes import Attributes, Field, Option
from profile_codelet.profiler.sampling.sources.perf.records import Layout, RecordParser
from tests.support.batches import Sample, batch_of, contents

FIELDS = Field.IP | Field.TID | Field.TIME | Field.ID | Field.PERIOD
LAYOUT = Layout.of(Attributes(1, 0, 1000, FIELDS, Option.SAMPLE_ID_ALL))
HEAD, TAIL, CAPACITY = 1024, 1032, 1024

word, pid = st.integers(0, 2**62), st.integers(0, 2**22)
text = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=20)
any_sample = st.tuples(word, pid, pid, word, st.integers(0, 2**53), word).map(lambda t: Sample(*t))
any_event = st.one_of(
    any_sample,
    st.builds(events.Fork, word, pid, pid, pid, pid),
    st.builds(events.Exit, word, pid, pid),
    st.builds(events.Name, word, pid, pid, text, st.just(0)),
    st.builds(events.Exec, word, pid, text),
    st.builds(events.Lost, word, word),
    st.builds(events.Throttle, word),
    st.builds(
        events.Map,
        word,
        pid,
        pid,
        st.integers(2**23, 2**47),
        word,
        text,
        pid,
        word,
        st.none(),
        st.just(False),
    ),
)


def record(kind, body, misc=0):
    return struct.pack("=IHH", kind, misc, 8 + len(body)) + body


def padded(string):
    encoded = string.encode()
    return encoded + bytes(8 - len(encoded) % 8)


def encode(event):
    identity = struct.pack("=IIQQ", 1, 1, event.time_ns, 99)
    match event:
        case Sample(time, pid, tid, address, weight, event_id):
            return record(9, struct.pack("=QIIQQQ", address, pid, tid, time, event_id, weight))
        case events.Fork(time, pid, tid, parent_pid, parent_tid):
            return record(
                7, struct.pack("=IIIIQ", pid, parent_pid, tid, parent_tid, time) + identity
            )
        case events.Exit(time, pid, tid):
            return record(4, struct.pack("=IIIIQ", pid, 1, tid, 1, time) + identity)
        case events.Name(_, pid, tid, name):
            return record(3, struct.pack("=II", pid, tid) + padded(name) + identity)
        case events.Exec(_, pid, name):
            return record(3, struct.pack("=II", pid, pid) + padded(name) + identity, 1 << 13)
        case events.Lost(_, count):
            return record(2, struct.pack("=QQ", 99, count) + identity)
        case events.Throttle(time):
            return record(5, struct.pack("=QQQ", time, 99, 99) + identity)
        case events.Map(_, pid, start, end, offset, path, device, inode):
            place = struct.pack("=IIQQQ", pid, pid, start, end - start, offset)
            file = struct.pack("=IIQQII", os.major(device), os.minor(device), inode, 0, 5, 2)
            return record(10, place + file + padded(path) + identity)


def parse(data, layout=LAYOUT, registers=X86_64):
    return contents(RecordParser(layout, registers=registers).parse(data))


def expected(script):
    return contents(batch_of(script))


def mask_of(registers):
    return sum(1 << number for number in registers.perf_numbers)


class KernelSide:
    """The reader's thread looks at the ring only when it is asked to."""

    def __init__(self, position, stack_bytes=0):
        self.memory = bytearray(mmap.PAGESIZE + CAPACITY)
        struct.pack_into("=QQ", self.memory, HEAD, position, position)
        self.reader = _ring.RingReader(3600, 1 << 20)
        self.reader.add(self.memory, stack_bytes)

    def write(self, data):
        """False if there is no room."""
        head, tail = struct.unpack_from("=QQ", self.memory, HEAD)
        if (head - tail) % 2**64 + len(data) > CAPACITY:
            return False
        for index, byte in enumerate(data):
            self.memory[mmap.PAGESIZE + (head + index) % CAPACITY] = byte
        struct.pack_into("=Q", self.memory, HEAD, (head + len(data)) % 2**64)
        return True


@settings(max_examples=60)
@given(
    st.lists(st.tuples(any_event, st.booleans()), max_size=40),
    st.one_of(st.integers(0, 300), st.integers(2**61 - 100, 2**61 - 1)),
)
def test_every_record_comes_out_once_and_in_order_wherever_the_ring_wraps(script, start_word):
    ring, taken = KernelSide(8 * start_word), b""
    for event, then_read in script:
        while not ring.write(encode(event)):
            taken += ring.reader.take()
        if then_read:
            taken += ring.reader.take()
    taken += ring.reader.take()
    assert taken == b"".join(encode(event) for event, _ in script)
    assert parse(taken) == expected([event for event, _ in script])


@settings(max_examples=60)
@given(st.lists(any_event, min_size=1, max_size=6), st.data())
def test_a_cut_costs_only_the_record_that_it_falls_in(script, data):
    last = encode(script[-1])
    stream = b"".join(map(encode, script[:-1])) + last[: data.draw(st.integers(1, len(last) - 1))]
    *whole, (kind_of_cut, _) = parse(stream)
    assert whole == expected(script[:-1])
    assert kind_of_cut is events.Lost


@given(st.integers(0, 80), st.integers(0, 2**16 - 1), st.binary(max_size=120), any_event)
def test_a_record_of_nonsense_does_not_affect_the_next(kind, misc, body, event):
    found = parse(record(kind, body, misc) + encode(event))
    assert (type(event), event) in found
    assert len(found) <= 2


@given(st.lists(st.binary(max_size=256) | any_event, max_size=12), st.integers(0, 300))
def test_leaving_out_the_empty_room_of_stacks_changes_no_event(script, start_word):
    fields = FIELDS | Field.REGS_USER | Field.STACK_USER
    layout = Layout.of(Attributes(1, 0, 1, fields, Option.SAMPLE_ID_ALL, mask_of(X86_64)))
    ring = KernelSide(8 * start_word, stack_bytes=256)
    for item in script:
        if isinstance(item, bytes):
            body = struct.pack("=40x18QQ256sQ", 2, *range(17), 256, item, len(item))
            whole = record(9, body)
            expected_size = len(whole) - (256 - len(item)) // 8 * 8 - (0 if item else 8)
        else:
            whole = encode(item)
            expected_size = len(whole)
        assert ring.write(whole)
        taken = ring.reader.take()
        assert (parse(taken, layout), len(taken)) == (parse(whole, layout), expected_size)


@given(st.lists(st.tuples(st.integers(1, 3), st.binary(max_size=40), st.integers(0, 600))))
@example([(1, b"first", 400), (2, b"", 9), (1, b"second", 400)])
@example([(1, b"", 512), (1, b"", 512)])
def test_stacks_that_end_alike_are_stored_once_and_come_out_whole(script):
    fields = FIELDS | Field.REGS_USER | Field.STACK_USER
    layout = Layout.of(Attributes(1, 0, 1, fields, Option.SAMPLE_ID_ALL, mask_of(X86_64)))
    far_end, ring, stacks = random.Random(0).randbytes(600), KernelSide(0, stack_bytes=640), []
    for tid, near_end, start in script:
        stacks.append(near_end + far_end[600 - start :])
        state = struct.pack("=Q136xQ640sQ", 2, 640, stacks[-1], len(stacks[-1]))
        assert ring.write(record(9, struct.pack("=QII24x", 0, 1, tid) + state))
        # Removing a ring empties it, and leaves its records with the reader.
        ring.reader.remove(ring.memory)
        ring.reader.add(ring.memory, 640)
    samples = RecordParser(layout, registers=X86_64).parse(ring.reader.take()).samples
    assert list(map(bytes.__add__, samples.stack, samples.stack_rest)) == stacks
    if script[:1] == [(1, b"first", 400)]:
        assert list(map(len, samples.stack_rest)) == [0, 0, 384]


@given(st.lists(any_sample, max_size=9))
def test_a_record_as_long_as_a_sample_is_not_taken_for_one(hits):
    for script in (hits, [*hits, events.Lost(7, 3)], [events.Name(7, 1, 2, "name"), *hits]):
        stream = b"".join(map(encode, script))
        assert len(stream) == 48 * len(script)
        assert parse(stream) == expected(script)


def test_a_record_of_size_zero_ends_the_parse():
    assert parse(bytes(64)) == expected([events.Lost(0, 1)])


def test_an_overrun_ring_is_refused():
    ring = KernelSide(0)
    struct.pack_into("=Q", ring.memory, HEAD, CAPACITY + 8)
    with pytest.raises(ValueError, match="overrun"):
        ring.reader.take()


@pytest.mark.parametrize(("architecture", "sp", "pc"), [(X86_64, 7, 8), (AARCH64, 31, 32)])
def test_registers_come_in_dwarf_order_and_the_stack_is_cut_to_what_was_copied(
    architecture, sp, pc
):
    numbers = sorted(architecture.perf_numbers)
    fields = FIELDS | Field.REGS_USER | Field.STACK_USER
    attributes = Attributes(1, 0, 1, fields, register_mask=mask_of(architecture))
    registers = struct.pack(f"=Q{len(numbers)}Q", 2, *(1000 + n for n in numbers))
    stack = struct.pack("=Q16sQ", 16, b"12345678garbage!", 8)
    ((_, sample),) = parse(
        record(9, struct.pack("=Q32x", 1000 + pc) + registers + stack),
        Layout.of(attributes),
        architecture,
    )
    values = memoryview(sample.registers).cast("Q")
    assert (values[architecture.stack_pointer], values[-1]) == (1000 + sp, 1000 + pc)
    assert sample.stack == b"12345678"


WITH_STATE = FIELDS | Field.REGS_USER | Field.STACK_USER
USER, KERNEL, USER_PC, KERNEL_PC = 2, 1, 0x401000, 0xFFFFFFFF81000000


def state_sample(address=USER_PC, mode=USER, between=b"", fields=WITH_STATE):
    body = struct.pack("=QIIQQQ", address, 1, 1, 5, 99, 1000) + between
    if Field.REGS_USER in fields:
        body += struct.pack("=18Q", 2, *range(8), USER_PC, *range(8))
    if Field.STACK_USER in fields:
        body += struct.pack("=Q8sQ", 8, b"12345678", 8)
    return record(9, body, mode)


def words(*values):
    return struct.pack(f"={len(values)}Q", *values)


@pytest.mark.parametrize("stack", [Field.STACK_USER, 0])
@pytest.mark.parametrize(
    ("field", "formats", "between"),
    [
        (Field.READ, {"read_format": 0b10111}, words(1, 2, 3, 4, 5)),
        (Field.READ, {"read_format": 0b01101}, words(2, 7, 1, 2, 3, 4)),
        (Field.CALLCHAIN, {}, words(3, 1, 2, 3)),
        (Field.RAW, {}, struct.pack("=I12x", 12)),
        (Field.BRANCH_STACK, {}, words(2, *range(6))),
        (Field.BRANCH_STACK, {"branch_format": 5 << 17}, words(2, *range(9))),
        (Field.CALLCHAIN | Field.RAW, {}, words(0) + struct.pack("=I4x", 4)),
    ],
)
def test_fields_of_varying_length_are_stepped_over(field, formats, between, stack):
    fields = FIELDS | Field.REGS_USER | field | stack
    layout = Layout.of(Attributes(1, 0, 1, fields, register_mask=mask_of(X86_64), **formats))
    ((_, sample),) = parse(state_sample(between=between, fields=fields), layout)
    assert sample.registers == words(0, 3, 2, 1, 4, 5, 6, 7, *range(8), USER_PC)
    assert sample.stack == (b"12345678" if stack else b"")


@pytest.mark.parametrize(("address", "mode"), [(KERNEL_PC, KERNEL), (KERNEL_PC, USER), (0, USER)])
@pytest.mark.parametrize("fields", [WITH_STATE, FIELDS])
def test_a_skid_into_the_kernel_goes_to_where_that_was_entered_or_nowhere(address, mode, fields):
    layout = Layout.of(Attributes(0, 0, 1, fields, register_mask=mask_of(X86_64)))
    found = parse(state_sample(address, mode, fields=fields), layout)
    assert found == expected([Sample(5, 1, 1, USER_PC, 1000, 99)] if fields == WITH_STATE else [])


@pytest.mark.parametrize(
    ("address", "mode", "shown"),
    [(KERNEL_PC, KERNEL, KERNEL_ADDRESS), (USER_PC - 3, USER, USER_PC - 3)],
    ids=["the kernel is sampled", "a precise event"],
)
def test_registers_from_another_address_are_left_out(address, mode, shown):
    layout = Layout.of(Attributes(0, 0, 1, WITH_STATE, Option(0), mask_of(X86_64)))
    assert parse(state_sample(address, mode), layout) == expected(
        [Sample(5, 1, 1, shown, 1000, 99)]
    )
