"""Names, refusals, estimates and tuned parameters: all that happens before a kernel runs."""

import dataclasses
import json
import subprocess
import sys

import pytest

from profile_codelet.codelets import host, tuned
from profile_codelet.codelets.direct.blocked import BLOCKED
from profile_codelet.codelets.errors import CodeletError
from profile_codelet.codelets.layers import LAYERS, RESNET50, VGG16, find_layer
from profile_codelet.codelets.passes import Pass
from profile_codelet.codelets.protocol import Request
from profile_codelet.codelets.registry import find_codelet
from profile_codelet.codelets.shapes import ConvShape
from tests.codelets.sweep import DIRECT_CODELETS

BP = find_codelet("cache_block_conv_bp")


def python(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_the_default_request():
    plan = BP.plan(Request())
    assert plan.request.shape == ConvShape(8, 128, 128, 28, 28, 3, 3, stride=1, pad=1)
    assert (plan.request.impl, plan.request.isa) == ("c", host.supported_isas()[0])
    assert plan.flops == 2 * 8 * 128 * 128 * 28 * 28 * 9
    assert plan.executed_flops == 2 * 8 * 128 * 128 * 82 * 82
    assert plan.request.params == {p.name: p.default for p in BP.parameters(Request())}


def test_layers_add_up_to_the_published_networks():
    repeats = {"vgg16.conv3_2": 2, "vgg16.conv4_2": 2, "vgg16.conv5_1": 3}
    for stage, blocks in {2: 3, 3: 4, 4: 6, 5: 3}.items():
        first = stage == 2  # its shortcut and its first 3×3 layer have the shapes of others
        counts = {"3x3": blocks - 1 + first, "expand": blocks + first, "reduce": blocks - 1}
        repeats |= {f"resnet50.conv{stage}_{name}": count for name, count in counts.items()}
    for network, billions_of_products in ((RESNET50, 4.09), (VGG16, 15.35)):
        flops = sum(shape.flops * repeats.get(name, 1) for name, shape in network.items())
        assert flops / 2 / 8 / 1e9 == pytest.approx(billions_of_products, abs=0.01)
        assert len(set(network.values())) == len(network)


def test_unknown_names_suggest_the_nearest():
    with pytest.raises(CodeletError, match="did you mean cache_block_conv_bp"):
        find_codelet("cache_blok_conv_bp")
    with pytest.raises(CodeletError, match=r"did you mean vgg16\.conv3_1"):
        find_layer("VGG-16.conv3_1")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"impl": "rust"}, "use c or numba"),
        ({"isa": "sse9"}, "unknown ISA"),
        ({"threads": 0}, "threads is 0"),
        ({"threads": 10**9}, "threads is"),
        ({"params": {"block_pixel": 4}}, "no parameter 'block_pixel'"),
        ({"shape": ConvShape(10**30, 1, 1, 1, 1, 1, 1)}, "does not fit in memory"),
        ({"shape": ConvShape(1, 1, 1, 1, 1, 1, 1, stride=2**63)}, "stride and padding"),
    ],
)
@pytest.mark.parametrize("codelet", DIRECT_CODELETS, ids=lambda codelet: codelet.name)
def test_refuses_what_cannot_run(codelet, fields, message):
    with pytest.raises(CodeletError, match=message):
        codelet.plan(Request(**fields))


@pytest.mark.parametrize("value", [0, -4, 2.5, "many", "", True, 2**40, "9" * 5000, "²"])
@pytest.mark.parametrize("name", ["tile", "block_pixels"])
def test_refuses_bad_parameters(name, value):
    with pytest.raises(CodeletError, match=f"^{name} is .* it must be"):
        BP.plan(Request(params={name: value}))


def test_refuses_an_isa_that_the_cpu_lacks(monkeypatch):
    monkeypatch.setattr(host, "cpu_flags", lambda: {"sse2", "avx", "avx2", "fma"})
    with pytest.raises(CodeletError, match="no avx512; use --isa avx2, generic or auto"):
        BP.plan(Request(isa="avx512"))
    monkeypatch.setattr(host, "cpu_flags", lambda: {"fp", "asimd"})
    assert BP.plan(Request()).request.isa == "generic"


@pytest.mark.parametrize("caches", [host.Caches(1 << 10, 1 << 10), host.Caches(48 << 10, 2 << 20)])
def test_defaults_are_valid_parameters_on_other_caches(monkeypatch, caches):
    here = BP.plan(Request()).request.params
    monkeypatch.setattr(host, "caches", lambda: caches)
    for codelet in BLOCKED.values():
        for shape in LAYERS.values():
            request = codelet.plan(Request(isa="avx512-emulated", shape=shape)).request
            assert codelet.plan(request).request == request
    assert BP.plan(Request()).request.params != here or caches.l2_bytes > 1 << 20


def test_the_weights_pass_takes_a_sum_that_is_a_little_too_long_in_one_block(monkeypatch):
    monkeypatch.setattr(host, "caches", lambda: host.Caches(48 << 10, 1 << 20))
    blocks = [
        BLOCKED[Pass.BACKWARD_WEIGHTS].plan(request).request.params["block_pixels"]
        for batch in (8, 16)
        for request in [
            Request(isa="avx512-emulated", shape=ConvShape(batch, 64, 64, 14, 14, 1, 1, 2))
        ]
    ]
    assert blocks[0] == 8 * 7 * 7 > blocks[1]


def test_planning_a_vast_shape_allocates_nothing_and_needs_no_numba():
    code = """
import sys
from profile_codelet.codelets.passes import Pass
from profile_codelet.codelets.protocol import Request
from profile_codelet.codelets.registry import find_codelet
from profile_codelet.codelets.shapes import ConvShape
shape = ConvShape(4096, 512, 512, 512, 512, 3, 3)
plan = find_codelet("cache_block_conv_bp").plan(Request("numba", shape=shape))
print(plan.memory_bytes > 4 << 40, "numba" in sys.modules)"""
    assert python(code) == "True False"


@pytest.mark.parametrize("name", ["fp", "bp", "wu"])
@pytest.mark.parametrize("sizes", [(4, 64, 64, 128, 128, 1, 1), (2, 1, 1, 600, 600, 3, 3)])
def test_memory_estimate_covers_the_peak(name, sizes):
    code = f"""
from profile_codelet.codelets.passes import Pass
from profile_codelet.codelets.protocol import Request
from profile_codelet.codelets.registry import find_codelet
from profile_codelet.codelets.shapes import ConvShape
def peak_bytes():
    return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) << 10
codelet = find_codelet("cache_block_conv_{name}")
for shape in ConvShape(1, 64, 64, 9, 9, 3, 3), ConvShape{sizes}:
    plan, before = codelet.plan(Request(shape=shape)), peak_bytes()
    workload = codelet.prepare(plan)
    workload.run(0)
    workload.check()
print((peak_bytes() - before) / plan.memory_bytes)"""
    assert 0.3 < float(python(code)) <= 1


@pytest.fixture
def stored():
    """Every instruction set has this tile, and none has it as its default."""
    return tuned.remember(BP.name, BP.plan(Request()).request, {"tile": "8x1", "block_c": 48})


def test_tuned_parameters_apply_to_their_own_case_only(stored, monkeypatch):
    plan = BP.plan(Request(threads=2, params={"block_c": 32}))
    assert plan.tuned
    assert (plan.request.params["tile"], plan.request.params["block_c"]) == ("8x1", 32)
    assert BP.parameters(Request())[0].default != "8x1"
    assert not BP.plan(Request(params={"tile": "4x3dot", "block_c": 32})).tuned

    other_shape = dataclasses.replace(plan.request.shape, batch=4)
    for request in Request("numba"), Request(isa="avx512-emulated"), Request(shape=other_shape):
        assert not BP.plan(request).tuned
    assert not find_codelet("cache_block_conv_fp").plan(Request()).tuned
    monkeypatch.setattr(tuned, "cpu_key", lambda: "another CPU")
    assert not BP.plan(Request()).tuned


@pytest.mark.parametrize("damage", [b"", b"\xff\xfe\x00", b"[]", b'{"version": 1}', b"[" * 99999])
def test_a_damaged_store_is_ignored(stored, damage):
    stored.write_bytes(damage)
    assert not BP.plan(Request()).tuned


@pytest.mark.parametrize("params", [{"tile": "99x9"}, {"gone": 1}, {"block_c": [1]}, {"tile": {}}])
def test_stored_values_that_no_longer_fit_are_ignored(stored, params):
    stored.write_text(json.dumps(json.loads(stored.read_text()) | {"params": params}))
    assert not BP.plan(Request()).tuned


def test_a_newer_store_is_named_and_ignored(stored):
    stored.write_text(json.dumps(json.loads(stored.read_text()) | {"version": 2}))
    with pytest.warns(UserWarning, match="version 2"):
        assert not BP.plan(Request()).tuned


def test_an_unwritable_store_is_no_error(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    assert tuned.remember(BP.name, BP.plan(Request()).request, {"block_c": 48}) is None
    assert not BP.plan(Request()).tuned
