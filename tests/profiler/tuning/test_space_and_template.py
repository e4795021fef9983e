import pytest

from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.tuning.space import Space, parse_default, parse_params
from profile_codelet.profiler.tuning.template import Template, parse_build


@pytest.mark.parametrize(
    ("listing", "values"),
    [
        ("8, 16,8", (8, 16)),
        ("1..3,8..32:x2,40..50:5", (1, 2, 3, 8, 16, 32, 40, 45, 50)),
        ("010,1e3,0.5,0.50,nan,inf,1_0", ("010", "1e3", 0.5, "0.50", "nan", "inf", "1_0")),
        (r",-Wl\,-O1,a=b", ("", "-Wl,-O1", "a=b")),
    ],
)
def test_values(listing, values):
    assert parse_params([f"X={listing}"]) == {"X": values}


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["X"], "write it like"),
        (["X="], "no values"),
        (["X=1", "X=2"], "twice"),
        (["X=5..1"], "does not rise"),
        (["X=0..8:x2"], "does not rise"),
        (["X=1..999999999999"], "over 100,000"),
        (["status=1"], "call the parameter otherwise"),
    ],
)
def test_bad_values(texts, message):
    with pytest.raises(UserError, match=message):
        parse_params(texts)


def test_a_default_outside_the_values_is_one_more_point():
    default = parse_default(["A=5"], {"A": 1, "B": 1})
    assert Space({"A": (1, 2), "B": (1, 2)}, default).size == 5
    with pytest.raises(UserError, match="names no parameter"):
        parse_default(["C=5"], default)


def test_a_value_is_one_argument_and_is_not_read_again():
    words = ["N={A}", "cc", "-D{A}", "{EMPTY}", "", "{{A}}", "${A}", "{print}"]
    command = Template(words).fill({"A": "x {EMPTY}; y", "EMPTY": ""})
    assert command.variables == {"N": "x {EMPTY}; y"}
    assert command.argv == ["cc", "-Dx {EMPTY}; y", "", "{A}", "${A}", "{print}"]


def test_builds_have_steps_but_no_shell():
    assert [step.words for step in parse_build("cc 'a b.c' && ld {X}")] == [
        ("cc", "a b.c"),
        ("ld", "{X}"),
    ]
    for text in ("cc | tee", "cc 2>/dev/null", "cc 'open"):
        with pytest.raises(UserError, match="--build"):
            parse_build(text)


def test_the_users_own_shell_gets_no_syntax_from_a_value():
    space = Space({"A": ("-O2", "a;b")}, {"A": "-O2"})
    Template(["sh", "-c", 'echo "$1"', "sh", "{A}"]).check(space)
    Template(["sh", "-c", "echo {A}"]).check(Space({"A": (1, "-O2")}, {"A": 1}))
    with pytest.raises(UserError, match="a shell would read the value 'a;b'"):
        Template(["env", "/bin/bash", "-ec", "echo {A}"]).check(space)


def test_a_misspelt_placeholder_is_refused():
    with pytest.raises(UserError, match=r"\{TILES\} is not a parameter"):
        Template(["k", "{TILES}"]).check(Space({"TILE": (1,)}, {"TILE": 1}))
