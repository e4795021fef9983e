import gzip
from pathlib import Path

import pytest

from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.storage.text import read_text, read_text_file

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
    assert bool(file.notes) == (encoding == "cp1252")


def test_clutter_goes_and_lines_keep_their_numbers(tmp_path):
    path = tmp_path / "a.txt"
    path.write_text("```csv\n\x1b[1mcafe\u0301\x1b[0m\0,1\n```\n")
    assert read_text(path, 1000) == "\ncafé,1\n\n"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b" \r\n", "is empty"),
        (b"PK\x03\x04sheet", "save the sheet as CSV"),
        (gzip.compress(b"a,b"), "gzip"),
        (bytes(range(256)), "not a text file"),
        ("ab".encode("utf-16")[:-1], "damaged at byte"),
        (b"x" * 1001, "larger than the limit"),
    ],
)
def test_what_is_not_text_is_refused(tmp_path, data, message):
    path = tmp_path / "a.txt"
    path.write_bytes(data)
    with pytest.raises(UserError, match=message):
        read_text(path, 1000)


def test_paths_that_are_no_file(tmp_path):
    with pytest.raises(UserError, match="No such file"):
        read_text(tmp_path / "absent", 1000)
    with pytest.raises(UserError, match="Is a directory"):
        read_text(tmp_path, 1000)
    with pytest.raises(UserError, match="limit of 1 MiB"):
        read_text(Path("/dev/zero"), 1 << 20)
