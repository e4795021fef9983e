import gzip
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.storage.text import decode, read_text_file

TEXT = "café,1\nb,2\n"


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r", "\r\r\n"])
def test_encodings_and_line_ends_read_the_same(tmp_path, encoding, line_end):
    path = tmp_path / "a.txt"
    path.write_bytes(TEXT.replace("\n", line_end).encode(encoding))
    file = read_text_file(path, 1000)
    assert file.text == TEXT
    assert bool(file.notes) == (encoding in ("cp1252", "utf-16-le", "utf-16-be"))


@given(st.text().filter(lambda text: not text.startswith(("\0", "\ufeff"))))
def test_unicode_is_never_taken_for_another_encoding(text):
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-32"):
        assert decode(text.encode(encoding))[0] == text


@pytest.mark.parametrize("text", ["é", "a[i]+=b;//±µs", "\x1b[1m“Größe” – 5 €", "coding: cp1251 é"])
def test_windows_1252_is_never_taken_for_another_code_page(text):
    assert decode(text.encode("cp1252")) == (text, "cp1252")


@pytest.mark.parametrize(
    ("name", "encoding"), [("、値", "shift_jis"), ("тест", "cp1251"), ("тест", "utf-16-le")]
)
def test_other_encodings_keep_their_numbers_and_get_a_note(tmp_path, name, encoding):
    path = tmp_path / "a.txt"
    rows = "\n1,2.5" * 40
    path.write_bytes((name + rows).encode(encoding))
    file = read_text_file(path, 1000)
    assert file.text.endswith(rows)
    assert "names may look wrong" in file.notes[0]


def test_utf_16_that_was_cut_short_gets_a_note(tmp_path):
    path = tmp_path / "a.txt"
    path.write_bytes(TEXT.encode("utf-16")[:-1])
    assert "is not UTF-8" in read_text_file(path, 1000).notes[0]


def test_clutter_goes_and_lines_keep_their_numbers(tmp_path):
    path = tmp_path / "a.txt"
    path.write_text("```csv\n\x1b[1mcafe\u0301\x1b[0m\0,1\n```\n")
    assert read_text_file(path, 1000).text == "\ncafé,1\n\n"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b" \r\n", "is empty"),
        (b"PK\x03\x04sheet", "save the sheet as CSV"),
        (gzip.compress(b"a,b", mtime=0), "gzip"),
        (bytes(range(256)), "not a text file"),
        (b"x" * 1001, "larger than the limit"),
    ],
)
def test_what_is_not_text_is_refused(tmp_path, data, message):
    path = tmp_path / "a.txt"
    path.write_bytes(data)
    with pytest.raises(UserError, match=message):
        read_text_file(path, 1000)


def test_paths_that_are_no_file(tmp_path):
    with pytest.raises(UserError, match="No such file"):
        read_text_file(tmp_path / "absent", 1000)
    with pytest.raises(UserError, match="Is a directory"):
        read_text_file(tmp_path, 1000)
    with pytest.raises(UserError, match="limit of 1 MiB"):
        read_text_file(Path("/dev/zero"), 1 << 20)
