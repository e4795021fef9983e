"""`record --remarks` as users run it."""

from profile_codelet.profiler.analysis.window import cut_window
from profile_codelet.profiler.storage.profile_file import load_profile
from tests.support.cli import run_cli
from tests.support.remarks import CLANG_LOG, compile_in, copy_source, outcomes


def test_a_logs_remarks_are_saved_in_the_profile(tmp_path):
    copy_source("reasons.c", tmp_path)
    (tmp_path / "make.log").write_text(compile_in(tmp_path, f"clang {CLANG_LOG} reasons.c -o app"))
    options = ["--remarks", "make.log", "--no-source", "--no-work", "-o", "run.profile"]
    done = run_cli("record", *options, "--", "./app", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    (run,) = load_profile(tmp_path / "run.profile").runs
    assert outcomes(run.trace.code, "recurrence") == {"dependence"}
    assert outcomes(cut_window(run.trace, 0, 0.01).code, "recurrence") == {"dependence"}


def test_a_bad_path_is_refused_before_the_program_runs(tmp_path):
    done = run_cli("record", "--remarks", "typo.log", "--", "touch", "ran", cwd=tmp_path)
    assert (done.returncode, (tmp_path / "ran").exists()) == (2, False)
    assert "cannot read typo.log" in done.stderr
