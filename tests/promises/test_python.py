"""Every released Python name, argument and attribute still does its job."""

import inspect
import json
import re
import subprocess
import sys
import time

import numpy as np
import pytest

import profile_codelet
from profile_codelet import Result, Run, UserError, codelets, load, profile
from profile_codelet.codelets import (
    CodeletError,
    conv2d,
    conv2d_backward_data,
    conv2d_backward_weights,
)
from tests.promises.support import STORED, assert_keeps, frozen

CALLS = STORED / "version-1-calls.profile"
EXPORTED = {
    profile_codelet: {"Result", "Run", "UserError", "load", "load_ipython_extension", "profile"},
    codelets: {"CodeletError", "conv2d", "conv2d_backward_data", "conv2d_backward_weights"},
}
GEOMETRY = {"stride": 1, "pad": 0, "impl": "c", "isa": "auto", "threads": 1}
DEFAULTS = {
    profile: {
        "calls": False,
        "frequency": 997,
        "sampler": "auto",
        "source": True,
        "recompile": True,
        "title": None,
    },
    load: {"path": None},
    Result.view: {"min_coverage": 0.5, "per_thread": False},
    conv2d: GEOMETRY,
    conv2d_backward_data: GEOMETRY,
    conv2d_backward_weights: GEOMETRY,
}
NOTEBOOK = """
from IPython.core.interactiveshell import InteractiveShell
import profile_codelet

shell = InteractiveShell.instance()
shell.run_cell("%load_ext profile_codelet").raise_error()
profile_codelet.load_ipython_extension(shell=shell)
shell.run_cell(
    "%%profile_codelet --result kept --no-recompile --frequency 199 --sampler fallback --calls "
    "--no-source -o cell.json --output cell.md --min-coverage 1 --all --per-thread\\n"
    "total = sum(range(5_000_000))"
).raise_error()
assert isinstance(shell.user_ns["kept"], profile_codelet.Result)
assert shell.user_ns["total"] == 12_499_997_500_000
"""


def spin(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        sum(range(10_000))


@pytest.mark.parametrize("module", EXPORTED, ids=lambda module: module.__name__)
def test_the_exported_names(module):
    for name in EXPORTED[module]:
        assert name in module.__all__
        assert name in dir(module)
        assert getattr(module, name).__name__ == {"Run": "ProfiledBlock"}.get(name, name)


@pytest.mark.parametrize("function", DEFAULTS, ids=lambda function: function.__name__)
def test_the_defaults(function):
    parameters = inspect.signature(function).parameters
    assert {name: parameters[name].default for name in DEFAULTS[function]} == DEFAULTS[function]


def test_a_block_with_every_argument():
    with profile(
        calls=True, frequency=199, sampler="fallback", source=False, recompile=False, title="Mine"
    ) as run:
        spin(0.2)
    assert isinstance(run, Run)
    assert isinstance(run.result, Result)
    exported = run.result.to_dict()
    assert_keeps(exported["runs"], [{"title": "Mine", "sampler": "fallback"}])
    assert any(row["runs"][0]["with_calls_pct"] for row in exported["rows"])
    assert load().to_dict() == exported


def test_an_exception_passes_through_a_block_and_leaves_its_result():
    run = profile()
    with pytest.raises(UserError):
        _ = run.result
    with pytest.raises(KeyError), run:  # noqa: PT012
        spin(0.1)
        raise KeyError
    rows = run.result.to_dataframe()
    assert rows[rows.kind == "function"].coverage_pct.sum() == pytest.approx(100)


def test_mistakes_raise_user_error(tmp_path):
    with pytest.raises(UserError, match="sampler"):
        profile(sampler="none")
    with pytest.raises(UserError, match="absent"):
        load(tmp_path / "absent.profile")


@pytest.mark.parametrize("kind", ["calls", "comparison", "loops", "numba"])
def test_a_result_s_data(kind):
    result = load(path=str(STORED / f"version-1-{kind}.profile"))
    then = frozen(f"report-{kind}.json.gz")
    assert_keeps(result.to_dict(), then["json"])
    assert_keeps(json.loads(result.to_json()), then["json"])
    assert result.warnings == [text for run in then["json"]["runs"] for text in run["warnings"]]
    assert set(result.to_csv().splitlines()[0].split(",")) >= then["csv"][0].keys()
    assert_keeps(result.to_dataframe().to_dict("records"), then["csv"])


def test_a_result_s_text(capsys, tmp_path):
    result = load(CALLS)
    result.show()
    result.save(tmp_path / "a.html", str(tmp_path / "a.md"))
    assert (tmp_path / "a.html").read_text() == result.to_html()
    assert (tmp_path / "a.md").read_text() == result.to_markdown()
    shown = capsys.readouterr().out, str(result), repr(result), result._repr_html_()
    for text in (*shown, result.to_markdown(), result.to_html()):
        assert "solver.c:15-17" in text


def test_a_result_s_views():
    result = load(CALLS)
    assert "► decay" in str(result)
    assert "► decay" not in str(result.view(min_coverage=99))
    assert result.to_dict()["runs"][0]["threads"][-1]["key"] in str(result.view(0, per_thread=True))
    assert str(result.view(0, True)) == str(result.view(0, per_thread=True))
    assert Result(profile=result.profile, view=None).to_dict() == result.to_dict()


def test_the_cell_magic(tmp_path, monkeypatch):
    assert set(frozen("flags.json")["%%profile_codelet"]) <= set(re.findall(r"-[\w-]+", NOTEBOOK))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    subprocess.run([sys.executable, "-c", NOTEBOOK], cwd=tmp_path, check=True)
    assert json.loads((tmp_path / "cell.json").read_text())["runs"][0]["sampler"] == "fallback"
    assert "Coverage run_0 (%)" in (tmp_path / "cell.md").read_text()


def test_the_convolutions_by_position_and_by_name():
    generator = np.random.default_rng(0)
    shapes = (2, 3, 7, 7), (5, 3, 3, 3), (2, 5, 4, 4)
    x, w, dy = (generator.integers(-3, 4, shape).astype(np.float32) for shape in shapes)
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))[:, :, ::2, ::2]
    y = np.einsum("nchwrs,kcrs->nkhw", windows, w)
    dw = np.einsum("nchwrs,nkhw->kcrs", windows, dy)
    dx = np.zeros_like(padded)
    for r, s in np.ndindex(3, 3):
        dx[:, :, r : r + 7 : 2, s : s + 7 : 2] += np.einsum("nkhw,kc->nchw", dy, w[:, :, r, s])
    options = {"stride": 2, "pad": 1, "impl": "c", "isa": "generic", "threads": 2}
    for function, operands, expected in (
        (conv2d, {"x": x, "w": w}, y),
        (conv2d_backward_data, {"dy": dy, "w": w, "x_shape": x.shape}, dx[:, :, 1:-1, 1:-1]),
        (conv2d_backward_weights, {"x": x, "dy": dy, "w_shape": w.shape}, dw),
    ):
        for result in (function(*operands.values(), 2, 1, "c"), function(**operands, **options)):
            assert result.dtype == np.float32
            np.testing.assert_allclose(result, expected, atol=1e-4)
    np.testing.assert_allclose(conv2d(x, w, 2, 1, "numba"), y, atol=1e-4)


def test_a_wrong_operand_raises_codelet_error_which_is_a_value_error():
    with pytest.raises(CodeletError, match="float32") as raised:
        conv2d(np.ones((1, 1, 3, 3)), np.ones((1, 1, 3, 3)))
    assert isinstance(raised.value, ValueError)
