"""What a machine lacks skips a test outside CI and fails it in CI. Our own mistakes always fail."""

import pytest

from tests.support.programs import build
from tests.support.tools import require

LACKS = {
    "no-such-program is not installed": lambda: require("no-such-program"),
    "-lno_such_library": lambda: build("binary/nest.c", "-lno_such_library"),
    "stdio.h": lambda: build("binary/nest.c", "-nostdinc"),
}


@pytest.mark.parametrize("reason", LACKS)
@pytest.mark.parametrize(("ci", "outcome"), [("", pytest.skip), ("true", pytest.fail)])
def test_what_is_lacking_is_named(monkeypatch, reason, ci, outcome):
    monkeypatch.setenv("CI", ci)
    with pytest.raises((pytest.skip.Exception, pytest.fail.Exception), match=reason) as raised:
        LACKS[reason]()
    assert raised.type is outcome.Exception


@pytest.mark.parametrize("sources", [["wrong.c"], ["right.c", "wrong.c"]])
def test_a_mistake_in_a_source_is_never_skipped(monkeypatch, tmp_path, sources):
    monkeypatch.setenv("CI", "true")  # A skip would pass unnoticed.
    (tmp_path / "right.c").write_text("int main(void) { return 0; }")
    (tmp_path / "wrong.c").write_text("#error our own mistake")
    with pytest.raises(AssertionError, match="our own mistake"):
        build(*(tmp_path / name for name in sources))
