"""The pages, in a real browser."""

import pytest

from profile_codelet.profiler.analysis.compare.changes import compare
from profile_codelet.profiler.analysis.rows import single_profile
from profile_codelet.reports.blocks import Column, Document, Plot, PlotAxis, Series, Table
from profile_codelet.reports.html.blocks import document_html
from profile_codelet.reports.html.profile import profile_html
from profile_codelet.reports.view import View
from tests.support.browser import chromium
from tests.support.cli import run_cli
from tests.support.programs import build
from tests.support.traces import TraceBuilder, many_rows_trace, nest_trace

HOSTILE = "</script><img src=x onerror=alert(1)>&amp;<!--$x$"


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a page, and fails the test on a script error or a request for anything else."""
    faults = []

    def open_page(html, **options):
        path = tmp_path / "page.html"
        path.write_text(html, encoding="utf-8")
        page = browser.new_page(offline=True, **options)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: faults.append(message.text))
        page.on("request", lambda it: it.url == path.as_uri() or faults.append(it.url))
        page.goto(path.as_uri())
        return page

    yield open_page
    assert faults == []


def page_of(trace):
    return profile_html(single_profile(trace), View())


def names(page):
    return [text[1:].split(" - ")[0] for text in page.locator("#tree .name").all_text_contents()]


def chosen(page):
    return page.locator("#details h2").text_content()


def test_the_tree_folds_sorts_and_searches(visit):
    page = visit(page_of(nest_trace()))
    assert names(page) == ["solve", "Loop 0", "Loop 1", "Loop 2", "main"]
    page.get_by_role("button", name="Coverage %").click()
    page.get_by_role("button", name="Coverage %").click()
    assert names(page) == ["main", "solve", "Loop 2", "Loop 0", "Loop 1"]
    page.locator("#row-0 .mark").click()
    assert names(page) == ["main", "solve"]
    page.get_by_role("searchbox").fill("K.C:12")
    assert names(page) == ["solve", "Loop 0", "Loop 1"]


def test_everything_works_by_keyboard(visit):
    page = visit(page_of(nest_trace()))
    assert chosen(page) == "solve, Loop 1 - k.c:12-14"
    page.keyboard.press("/")
    page.keyboard.type("main\n")
    assert (names(page), chosen(page)) == (["main"], "main")
    page.get_by_role("searchbox").fill("")
    page.locator("#tree").focus()
    for key in ("Home", "ArrowRight", "ArrowLeft"):
        page.keyboard.press(key)
    assert names(page) == ["solve", "Loop 0", "Loop 2", "main"]
    page.keyboard.press("ArrowDown")
    assert chosen(page) == "solve, Loop 2 - k.c:30-31"
    page.get_by_role("button", name="all", exact=True).focus()
    for key in ("ArrowDown", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    assert page.locator("#flame button").all_text_contents() == ["all", "main"]
    assert chosen(page) == "main"


def test_a_click_on_a_real_loop_shows_its_source_instructions_and_callees(visit, tmp_path):
    program = build("report/two_phases.c", "-O2", "-g", "-lm")
    run_cli("record", "--calls", "-o", tmp_path / "run.html", "--", program, check=True)
    page = visit((tmp_path / "run.html").read_text())
    page.locator("#tree .name", has_text="two_phases.c:18-19").click()
    details = page.locator("#details")
    assert "sink = cos(sink)" in details.locator(".hottest").first.text_content()
    assert "div" in details.locator(".listing").last.text_content()
    assert "Time per thread" in details.text_content()
    details.locator("button", has_text="cos").first.click()
    assert "steady_state, Loop" in details.locator("button").first.text_content()
    assert page.locator("#timeline .slices").count() == 2


def test_names_and_source_stay_text(visit):
    builder = TraceBuilder(module=HOSTILE).function(HOSTILE).spend(1, HOSTILE)
    page = visit(page_of(builder.build(notes=(HOSTILE,))))
    assert (names(page), chosen(page)) == ([HOSTILE], HOSTILE)
    assert page.locator("p.warning").all_text_contents() == [HOSTILE]
    assert page.locator("img").count() == 0


def test_both_colour_schemes_and_the_switch(visit):
    def paper(page):
        return page.locator("body").evaluate("body => getComputedStyle(body).backgroundColor")

    light, dark = (visit(page_of(nest_trace()), color_scheme=it) for it in ("light", "dark"))
    assert paper(light) == "rgb(255, 255, 255)" != paper(dark)
    light.locator("#theme").click()
    assert paper(light) == paper(dark)


def test_a_comparison_has_changes_and_each_runs_details(visit):
    page = visit(profile_html(compare([nest_trace("old"), nest_trace("new")]), View()))
    assert page.locator("#row-0 .change").text_content() == "vanished"
    page.locator("#row-0").click()
    assert "not in run_1" in page.locator("#details").text_content()
    page.locator("#run").select_option("run_0")
    assert "900 samples" in page.locator("#details").text_content()


def test_of_ten_thousand_rows_only_those_in_sight_are_drawn(visit):
    page = visit(page_of(many_rows_trace(10_000)))
    page.locator("#unfold").click()
    assert page.locator("#count").text_content() == "10,000 of 10,000 rows"
    page.locator("#tree").press("End")
    assert page.locator("#row-9999").is_visible()
    assert len(names(page)) < 100


def test_a_document_has_its_plot_and_keeps_labels_as_text(visit):
    series = [Series(HOSTILE, "line", [(1, 1), (10, 5), (0, 2)]), Series("_x", "points", [(3, 3)])]
    table = Table([HOSTILE, Column("n", ".1f")], [[HOSTILE, 0.25]])
    plot = Plot("Curve", PlotAxis(HOSTILE, logarithmic=True), PlotAxis("cycles"), series)
    page = visit(document_html(Document(HOSTILE, [plot, table], {}, table)))
    labels = page.locator("svg text").all_text_contents()
    assert (labels.count(HOSTILE), labels.count("_x")) == (2, 1)
    assert page.locator("td").all_text_contents() == [HOSTILE, "0.2"]
    assert page.title() == HOSTILE
