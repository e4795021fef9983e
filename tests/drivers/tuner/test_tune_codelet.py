import json

from profile_codelet.codelets.protocol import Request
from profile_codelet.codelets.registry import find_codelet
from profile_codelet.codelets.shapes import ConvShape
from tests.support.cli import run_cli

NAME = "cache_block_conv_fp"
SHAPE = ConvShape(1, 32, 32, 12, 12, 3, 3)


def tune(tmp_path, *args):
    options = ("--repeat", "1", "--confirm", "8", "-o", "out.json")
    done = run_cli("tune", *args, *options, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    return json.loads((tmp_path / "out.json").read_text())


def test_the_best_is_remembered_for_its_shape_alone(tmp_path):
    result = tune(tmp_path, NAME, "--shape", "1,32,32,12,12,3,3", "--param", "block_pixels=no")
    assert [point["status"] for point in result["points"]] == ["ok", "refused"]
    first = result["points"][0]
    assert first["default"]
    assert first["metrics"]["gflops"] == SHAPE.flops / first["metrics"]["seconds"] / 1e9
    codelet = find_codelet(NAME)
    plan = codelet.plan(Request(shape=SHAPE))
    assert (plan.tuned, plan.request.params) == (True, result["best"])
    assert not codelet.plan(Request(shape=ConvShape(1, 32, 32, 13, 13, 3, 3))).tuned


def test_mistakes():
    for args, message in [
        ([NAME, "--param", "tiles=1,2"], "has no parameter 'tiles'"),
        (["cache_block_conv"], "did you mean"),
        ([NAME, "--metric", "cost"], "--metric does not apply to a codelet"),
    ]:
        done = run_cli("tune", *args)
        assert done.returncode == 2
        assert message in done.stderr
