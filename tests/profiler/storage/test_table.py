import pytest
from hypothesis import given
from hypothesis import strategies as st

from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.storage.table import TextTable, has_columns

EXPECTED = [["name"], ["size_kb"], ["time"]]
SPELLINGS = {
    "plain": "name,size_kb,time\na b,1024,1.5\nc,2,0.25\n",
    "semicolons": "name;size_kb;time\na b;1024;1,5\nc;2;0,25\n",
    "tabs": "name\tsize_kb\ttime\na b\t1024\t1,5\nc\t2\t0,25",
    "tabs and prose": "name\tsize_kb\ttime\tnote\na b\t1024\t1.5\t\nc\t2\t.25\trun 1 of 2",
    "spaces": '# name  size_kb time\n"a b"  1024 1.5\n  c 2\t.25 \n',
    "spaces and comments": '# run 3 of 5\n# name size_kb time\n"a b" 1024 1.5\n# cold\nc 2 .25\n',
    "dashes for units": "name,size_kb,time\n,-,-\na b,1024,1.5\nc,2,0.25\n",
    "comma in a name": "name;size_kb;time;note (a, b)\na b;1 024;1,5;\nc;2;0,25;\n",
    "markdown": "| name | size_kb | time |\n|---|--:|---|\n| a b | 1024 | 1.5 |\n| c | 2 | .25 |",
    "quoted": '"name", "size_kb", "time"\n"a b", "1,024", "1.5"\n"c","2","2.5E-1"\n',
    "thousands points": "name;size_kb;time\na b;1.024;1,5\nc;2;0,25\n",
    "thousands spaces": "name;size_kb;time\na b;1\u00a0024;1,5\nc;\uff12;0,25\n",
    "title": "Results, May;;\n;;\nName;Size (KB);TIME\n\na b;1024;1,5\n  \nc;2;0,25\n;;\n",
    "metadata": "Run,7\nBy,me\n\nname,size_kb,time\na b,1024,1.5\n# cold\nc,2,0.25\n",
    "group names": ",cost,\nname,size_kb,time\na b,1024,1.5\nc,2,0.25\n",
    "sep line": "sep=;\nname;size_kb;time;\na b;1024;1.5;\nc;2;0.25;\n",
    "other columns": ",time,note,size_kb,name\n0,1.5,,1024,a b\n1,0.25,x;y,2,c\n",
    "joined files": "name,size_kb,time\na b,1024,1.5\nname,size_kb,time\nc,2,0.25\n",
    "total": "name,size_kb,time\na b,1024,1.5\nc,2,0.25\nTotal,1026,1.75\n",
}


def values(text, expected=EXPECTED):
    table = TextTable(text, "t.csv", has_columns(*expected))
    name, size, time = (table.require(*names) for names in EXPECTED)
    return [(r.cells[name], table.number(r, size), table.number(r, time)) for r in table.rows]


@pytest.mark.parametrize("expected", [EXPECTED, ()], ids=["known", "unknown"])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_reads_the_same(spelling, expected):
    assert values(SPELLINGS[spelling], expected) == [("a b", 1024, 1.5), ("c", 2, 0.25)]


@pytest.mark.parametrize(
    "text", ["1,2.5\n4,5.5", "Sweep\n1;2,5\n4;5,5", "1 2,5\n4 5,5", "1,0 2,5\n4,0 5,5"]
)
def test_only_a_log_may_lack_a_header(text):
    with pytest.raises(UserError, match="no row of column names"):
        TextTable(text, "t.csv", has_columns())
    table = TextTable(text, "t.csv", has_columns(), in_log=True)
    assert not table.has_header
    assert [[table.number(row, i) for i in (0, 1)] for row in table.rows] == [[1, 2.5], [4, 5.5]]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("\n\na,1,fast", r"line 4, column 3 \(time\): 'fast' is not a number"),
        ('"a\nb",1,2\nc,,2', r"line 4, column 2 \(size_kb\): the cell is empty"),
        ("a,1", r"line 2, column 3 \(time\): the cell is empty"),
        ("a,1,nan", "'nan' is not a number"),
        ("a,1,10²", "'10²' is not a number"),
        ("a,1,1e999", "too large"),
        ('a,"1,024",2', "may be 1.024 or 1024"),
        ("a,1,2,5", "line 2, column 4: the row has more cells"),
        ('a,1,2\n"b,1,2\nc,1,2', "line 3: a quote is opened"),
        ("", "no rows of data"),
    ],
)
def test_faults_are_named(body, message):
    with pytest.raises(UserError, match=message):
        values(f"name,size_kb,time\n{body}")


def test_three_decimals_between_semicolons():
    with pytest.raises(UserError, match=r"may be 1\.024 or 1024"):
        values("name;size_kb;time\na;1.024;2")
    table = TextTable("name;time\na;1,024", "t.csv", has_columns())
    assert table.number(table.rows[0], 1) == 1.024
    assert "decimal commas" in table.notes[0]


def test_a_row_called_sum_may_be_data():
    assert len(values("name,size_kb,time\na,1,2\nb,3,4\nsum,5,6")) == 3


def test_missing_and_doubled_columns():
    with pytest.raises(UserError, match="no column 'time'; its columns are 'name', 'size_kb'"):
        values("name,size_kb\na,1")
    with pytest.raises(UserError, match="columns 3 and 4 are both called 'time'"):
        values("name,size_kb,Time,TIME\na,1,2,3")


@given(st.text(alphabet='ab1.,;:-"\t |#\n', max_size=40), st.booleans())
def test_any_text_is_a_table_or_a_message(text, in_log):
    try:
        table = TextTable(text, "t.csv", has_columns(["a"]), in_log)
    except UserError:
        return
    assert all(len(row.cells) == len(table.columns) for row in table.rows)
