"""Damaged input for the parsers and the unwinder. test_sanitized.py runs it under sanitizers too.

Each test damages real input at places that a seed picks, which gets further than pure noise.
"""

import math
import mmap
import os
import random
import struct
import subprocess
from array import array

import pytest
from elftools.elf.elffile import ELFFile

from profile_codelet.profiler.isa.registers import AARCH64, HOST, X86_64
from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.objfile.eh_frame import EhFrame, UnwindTable
from profile_codelet.profiler.objfile.unwind_rules import (
    CfaRule,
    RegisterRule,
    Rule,
    RuleKind,
    UnwindRow,
)
from profile_codelet.profiler.runtimes.protocol import Runtime
from profile_codelet.profiler.sampling.events import Map
from profile_codelet.profiler.sampling.pipeline import Pipeline
from profile_codelet.profiler.sampling.process.tree import ProcessTree
from profile_codelet.profiler.sampling.settings import Method, Settings
from profile_codelet.profiler.sampling.sources.perf import _ring
from profile_codelet.profiler.sampling.sources.perf.records import Layout, RecordParser
from profile_codelet.profiler.sampling.sources.perf.sampler import PerfSampler
from profile_codelet.profiler.sampling.sources.perf_data.reader import open_perf_data
from profile_codelet.profiler.sampling.unwinding._unwinder import Unwinder
from profile_codelet.profiler.sampling.unwinding.frames import FrameTree
from profile_codelet.profiler.sampling.unwinding.steps import compile_step
from tests.support.batches import Sample, batch_of
from tests.support.sampled import program, running, wait_for_cpu
from tests.support.tools import require

# For a longer search: FUZZ_ROUNDS=100000 FUZZ_SEED=2 pytest tests/profiler/sampling
ROUNDS, SEED = int(os.environ.get("FUZZ_ROUNDS", 1000)), int(os.environ.get("FUZZ_SEED", 1))
EXTREMES = (0, 1, 7, 8, 9, 16, 255, 2**15, 2**16 - 8, 2**31, 2**32 - 1, 2**63, 2**64 - 8, 2**64 - 1)
SP = 1 << 40


@pytest.fixture
def rng():
    return random.Random(SEED)


def damaged(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice((1, 2, 5, 20))):
        width = rng.choice((1, 2, 4, 8))
        at = rng.randrange(len(data) // width) * width
        value = rng.choice((*EXTREMES, *(rng.getrandbits(bits) for bits in (4, 8, 12, 64))))
        data[at : at + width] = value.to_bytes(8, "little")[:width]
    return bytes(data[: rng.randrange(len(data))] if rng.random() < 0.2 else data)


@pytest.fixture(scope="module")
def real_records():
    """With stacks, as they come from the rings, and their layout."""
    with running(program("phases"), 100, 0) as process:
        sampler = PerfSampler(process.pid, Settings(calls=True), at_exec=False)
        wait_for_cpu(process.pid, 0.05)
        process.kill()
        process.wait()
        data = sampler._rings.take()
        sampler.stop()
    layout = Layout.of(sampler._timers[0])
    assert len(RecordParser(layout).parse(data).samples) > 5
    return split_records(data), layout


def split_records(data):
    records = []
    while data:
        (size,) = struct.unpack_from("=H", data, 6)
        records.append(data[:size])
        data = data[size:]
    return records


def damaged_records(records, rng):
    """A stack is most of a sample's bytes, so the damage goes to the two ends."""

    def damaged_ends(record):
        return damaged(record[:-16][:200], rng) + record[200:-16] + damaged(record[-16:], rng)

    chosen = [records[0], *rng.choices(records, k=2)]  # Later samples refer to the first's stack.
    return b"".join(damaged_ends(it) if rng.random() < 0.6 else it for it in chosen)


@pytest.mark.perf_events
def test_damaged_records_of_any_layout_are_parsed_and_aggregated(real_records, rng):
    records, layout = real_records
    pipeline, parsed = Pipeline(Method("perf", "cpu-clock", 997, stacks=True), is_live=False), 0
    pipeline.begin(0, 0.0)
    for _ in range(ROUNDS):
        odd = layout._replace(fields=rng.getrandbits(17), register_mask=rng.getrandbits(64))
        odd = odd._replace(read_format=rng.getrandbits(5), branch_format=rng.getrandbits(20))
        first, by_id = rng.choice([(layout, {}), (layout, {}), (odd, {}), (odd, {0: layout})])
        batch = RecordParser(first, by_id).parse(damaged_records(records, rng))
        assert {len(column) for column in vars(batch.samples).values()} == {len(batch.samples)}
        parsed += sum(time_ns >= 0 for time_ns in batch.samples.time_ns)
        pipeline.feed(batch.take_until(math.inf))
    hits = sum(sample.hits for sample in pipeline.capture(2**63).recording.samples)
    assert hits == parsed > ROUNDS / 10


def test_a_damaged_ring_is_emptied_wherever_it_wraps(rng):
    capacity, room = 1 << 12, 512
    size = 8 + 48 + room + 8
    records = [struct.pack("=IHH40xQ512xQ", 9, 2, size, room, n) for n in (0, 8, 203, 400, room)]
    for _ in range(ROUNDS):
        data, tail = damaged_records(records, rng), capacity - 8 * rng.randrange(300)
        ring = bytearray(mmap.PAGESIZE + capacity)
        before_wrap = min(len(data), capacity - tail)
        ring[mmap.PAGESIZE + tail : mmap.PAGESIZE + tail + before_wrap] = data[:before_wrap]
        ring[mmap.PAGESIZE : mmap.PAGESIZE + len(data) - before_wrap] = data[before_wrap:]
        struct.pack_into("=QQ", ring, 1024, tail + len(data), tail)
        reader = _ring.RingReader(3600, capacity)
        reader.add(ring, rng.choice((0, 8, room, room, room + 32)))
        assert len(reader.take()) <= len(data)
        assert struct.unpack_from("=Q", ring, 1032) == (tail + len(data),)


@pytest.mark.parametrize(
    "options",
    [(), ("-z",), ("-g", "-e", "cpu-clock,page-faults"), ("--call-graph", "dwarf,64")],
    ids=str,
)
@pytest.mark.perf_events
def test_a_damaged_perf_data_is_read_or_refused_with_a_message(tmp_path, rng, options):
    path = tmp_path / "perf.data"
    command = [require("perf"), "record", "-qN", "--no-bpf-event", *options, "-o", path]
    subprocess.run([*command, program("phases"), "0.02", "0"], check=True, capture_output=True)
    whole, refused = path.read_bytes(), 0
    for _ in range(ROUNDS // 5):
        path.write_bytes(damaged(whole, rng))
        try:
            with open_perf_data(path) as (capture, _):
                assert all(0 <= sample.cpu_s < math.inf for sample in capture.recording.samples)
        except UserError:
            refused += 1
    assert 0 < refused < ROUNDS // 5


def noise(rng, addresses, registers):
    """Registers and forty words of stack, which point into the code and into the stack."""
    choices = [*addresses[::7], *range(SP - 16, SP + 400, 4), *EXTREMES]
    values = rng.choices(choices, k=len(registers.perf_numbers))
    values[registers.stack_pointer] = SP
    stack = struct.pack("=40Q", *rng.choices(choices, k=40))
    stack, cut = stack[: rng.choice((0, 7, 9, 319, 320, 320))], rng.randrange(400)
    return struct.pack(f"={len(values)}Q", *values), stack[:cut], stack[cut:]


class RuntimeWithRules(Runtime):
    def __init__(self, eh_frame):
        self._table = UnwindTable(eh_frame)

    def unwind_rule(self, pid, address):
        return (row := self._table.row_at(address)) and Rule(row)


def test_a_damaged_table_and_a_stack_of_noise_cost_only_that_stack(rng):
    with program("callers", "-fomit-frame-pointer", "-lm").open("rb") as file:
        elf = ELFFile(file)
        section, text = elf.get_section_by_name(".eh_frame"), elf.get_section_by_name(".text")
        table = section.data()
    addresses, callers = range(text["sh_addr"], text["sh_addr"] + text["sh_size"]), 0
    for _ in range(ROUNDS // 5):
        processes = ProcessTree(is_live=False)
        processes.apply(Map(0, 1, addresses.start, addresses.stop, 0, "//anon"))
        runtime = RuntimeWithRules(EhFrame(section["sh_addr"], damaged(table, rng)))
        tree, leaves = FrameTree(processes, [runtime], has_stacks=True), addresses[::23]
        samples = [Sample(0, 1, 1, at, 1, 0, *noise(rng, addresses, HOST)) for at in leaves]
        indices, _ = tree.fold(batch_of(samples).samples)
        _, frames = tree.export()
        assert [frames[index].offset for index in indices] == list(leaves)
        assert all(frame.caller < index for index, frame in enumerate(frames))
        callers += sum(frame.caller >= 0 for frame in frames)
    assert callers > ROUNDS / 5


class RandomDescriber:
    """Gives the C what no compiler of steps would."""

    def __init__(self, rng, registers):
        self._rng, self._registers = rng, registers

    def describe(self, file, offset):
        pick = self._rng.choice
        return_address = RegisterRule(self._registers.return_address, RuleKind.AT_OFFSET, -8)
        cfa = CfaRule(self._registers.stack_pointer, pick((0, 8, 16, 48)))
        climb = compile_step(UnwindRow(cfa, frozenset([return_address])), 33)
        operations = (
            struct.pack("=IIQ", pick(range(16)), pick(range(35)), pick((*EXTREMES, SP, SP + 313)))
            for _ in range(pick((0, 0, 3, 40)))
        )
        return pick((b"", climb, climb)) + b"".join(operations), pick((0, 0, 0, pick(range(256))))

    def call_ending_at(self, file, offset):
        return self._rng.randint(1, 3)


@pytest.mark.parametrize("registers", [X86_64, AARCH64], ids=["x86-64", "aarch64"])
def test_steps_of_noise_stay_within_the_stack_and_the_tree_stays_bounded(rng, registers):
    addresses, processes = range(0x1000, 0x9000, 9), ProcessTree(is_live=False)
    processes.apply(Map(0, 1, addresses.start, addresses.stop, 0, "//anon"))
    describer = RandomDescriber(rng, registers)
    unwinder = Unwinder(describer, len(registers.perf_numbers), *registers[1:], 300, False)
    for _ in range(ROUNDS // 10):
        leaves = rng.choices(addresses, k=50)
        rows = [Sample(0, 1, 1, at, 1, 0, *noise(rng, addresses[:400], registers)) for at in leaves]
        states = ((processes.process(1).space, *row[-3:]) for row in rows)
        indices, _, _ = unwinder.fold(array("Q", leaves), states, True)
        frames = unwinder.frames()
        assert [frames[index][1] for index in memoryview(indices).cast("i")] == leaves
        rng.choice((unwinder.begin_batch, unwinder.forget_sites))()
    assert 300 < len(frames) <= 300 + 3 * 50 * (ROUNDS // 10)
