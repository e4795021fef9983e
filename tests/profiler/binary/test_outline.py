"""The loop statements of source text, with what could be taken for one."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from profile_codelet.profiler.binary.outline.c_family import c_outline
from profile_codelet.profiler.binary.outline.fortran import fortran_outline
from profile_codelet.profiler.binary.outline.julia import julia_outline
from profile_codelet.profiler.binary.outline.python import enclosing_function


def extents(outline):
    """The line of each statement, its extent, and the line of the one around it."""
    return [(it.line, it.first, it.last, it.parent and it.parent.line) for it in outline.loops]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("for (;;)\n while (a)\n  b();\nc();", [(1, 1, 3, None), (2, 2, 3, 1)]),
        ("for (;;)\n if (a) b();\n else if (c) {}\n else\n  d();\ne();", [(1, 1, 5, None)]),
        ("if (a)\n for (;;) b();\nelse\n c();", [(2, 2, 2, None)]),
        ("do {\n a();\n} while (b);\nwhile (c) {\n}", [(3, 1, 3, None), (4, 4, 5, None)]),
        ("do {\n for (;;) {}\n} while (0);", [(2, 2, 2, None)]),
        ("for (auto a : b)\n run([&] {\n  c();\n });\nd();", [(1, 1, 4, None)]),
        ("while (a)\n try {\n } catch (...) {\n }\nb();", [(1, 1, 4, None)]),
        ('// for (\n/* do { */ s = "while (" R"x(\n} for)x";\nwhile (\'{\');', [(4, 4, 4, None)]),
        ("#define EACH \\\n for (;;) {\nint n = 1'000; for (;;) {\n}", [(3, 3, 4, None)]),
        ("#if A\nfor (;a;) {\n#else\nfor (;b;) {\n#endif\n}", [(4, 4, 6, None)]),
    ],
)
def test_c_statements(text, expected):
    assert extents(c_outline(text)) == expected


@pytest.mark.parametrize("text", ["for (;;) {", "BEGIN for (;;) a(); }", "#line 9\nfor (;;);"])
def test_c_that_cannot_be_followed_has_no_outline(text):
    assert c_outline(text) is None


def test_free_form():
    text = """dose = f(a, b)
    Rows: DO j = 1, &  ! do
      ! between
      & size(a, 2)
      print *, 'end do ! '
      do while (x > 0); x = x - 1; enddo
      do
        a(:, j) = 1 + &
          b(:, j)
      end do
    END DO rows"""
    outline = fortran_outline(text, is_fixed_form=False)
    assert extents(outline) == [(2, 2, 11, None), (6, 6, 6, 2), (7, 7, 10, 2)]
    assert outline.array_statements[9] == range(8, 10)
    assert fortran_outline(text.rpartition("\n")[0], is_fixed_form=False) is None


def test_fixed_form():
    text = """C     DO 5 I = 1, N
C$OMP PARALLEL DO
C$OMP+COLLAPSE(2)
      DO 10 J = 1,
     $   N
      DO10I=1,3
   10 A(I,J) = 0
      DO 20 K = 1.5"""
    outline = fortran_outline(text, is_fixed_form=True)
    assert extents(outline) == [(4, 4, 7, None), (6, 6, 7, 4)]
    outer, inner = outline.loops
    assert (outer.start, inner.collapsed_into()) == (2, outer)
    assert (outer.is_short, inner.is_short) == (False, True)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("for i in a\n  while b[end]\n  end\n\nend", [(1, 1, 5, None), (2, 2, 3, 1)]),
        ("Threads.@threads :static for i = 1:n\n\tif a\n\tend\nend", [(1, 1, 4, None)]),
        ("@inbounds for j in 1:f(a, b), i ∈ c\n  g()\nend", [(1, 1, 3, None), (1, 1, 3, 1)]),
        ("for i in a; f(i); end\nx = [i\nfor i in a]\nformat(x)", [(1, 1, 1, None)]),
        ('"""\nfor (\n"""\n#= while\n=#\nwhile a # (\n# b\n  c("]")\nend', [(6, 6, 9, None)]),
    ],
)
def test_julia_statements(text, expected):
    assert extents(julia_outline(text)) == expected


@pytest.mark.parametrize("text", ["for i in a\n  f()", "for i in a\nf()\nend", " while a\nend"])
def test_julia_that_is_not_indented_has_no_outline(text):
    assert julia_outline(text) is None


def test_a_line_of_python_belongs_to_the_def_that_it_is_indented_under():
    text = "def outer(\n  a,\n):\n  def inner():\n    b\n# c\n  for d in a:\n    e\nf"
    names = [enclosing_function(text, line) for line in (5, 8, 9)]
    assert names == ["inner", "outer", None]


PIECES = [*"(){};\n\"'&!#=,\\ ", "for", "do", "while", "else", "if", "end", "10", "i", "/*", "omp"]


@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join))
def test_any_text_gives_nested_statements_or_no_outline(text):
    fortran = (fortran_outline(text, it) for it in (0, 1))
    for outline in filter(None, [c_outline(text), julia_outline(text), *fortran]):
        for loop in outline.loops:
            assert loop.first <= loop.last
            assert loop.parent is None or loop.parent.holds(loop.first)
