from hypothesis import given
from hypothesis import strategies as st

from profile_codelet.profiler.model.stray_bytes import restore_bytes, spell_bytes

PIECES = ["\\", "u005c", "udce9", "udc7f", "\udce9", "\udc80", "é", "x"]


@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_any_text_is_spelled_in_utf_8_and_comes_back(text):
    assert restore_bytes(spell_bytes(text).encode().decode()) == text


def test_other_backslashes_are_left_alone():
    data = {"path": [r"C:\users\u005c", r"\u00e9", 1.5]}
    assert spell_bytes(data) == restore_bytes(data) == data
