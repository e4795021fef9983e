"""The pages, in a real browser."""

from dataclasses import replace

import pytest
from pytest import approx

from profile_codelet.profiler.analysis.compare.changes import compare
from profile_codelet.profiler.analysis.rows import single_profile
from profile_codelet.reports.blocks import Column, Document, Plot, PlotAxis, Series, Table
from profile_codelet.reports.html.blocks import document_html
from profile_codelet.reports.html.profile import profile_html
from profile_codelet.reports.view import View
from tests.support.browser import chromium
from tests.support.cli import run_cli
from tests.support.judged_profiles import kernels_profile, split_loop_profile
from tests.support.programs import build
from tests.support.traces import TraceBuilder, many_rows_trace, nest_trace
from tests.support.work_profiles import (
    CEILINGS,
    body,
    compared_loops,
    counted_work,
    one_loop_trace,
    solver_profile,
    with_figures,
)

HOSTILE = "</script><img src=x onerror=alert(1)>&amp;<!--$x$"
LEADING_PARTS = ("#roofline-list", "#findings", "#tree")
PHONE = {"width": 420, "height": 800}


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture(scope="module")
def context(browser):
    """Starting one takes longer than most tests."""
    return browser.new_context(offline=True)


@pytest.fixture
def visit(browser, context, tmp_path):
    """Opens a page, and fails the test on a script error or a request for anything else."""
    faults, pages = [], []

    def open_page(html, **options):
        path = tmp_path / "page.html"
        path.write_text(html, encoding="utf-8")
        page = browser.new_page(offline=True, **options) if options else context.new_page()
        pages.append(page)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: faults.append(message.text))
        page.on("request", lambda it: it.url == path.as_uri() or faults.append(it.url))
        page.goto(path.as_uri())
        return page

    yield open_page
    for page in pages:
        page.close()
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


def point(page, name):
    return page.locator(f'.point[aria-label*="{name}"]')


def centre(shape):
    box = shape.evaluate("it => { const b = it.getBBox(); return [b.x, b.y, b.width, b.height] }")
    return box[0] + box[2] / 2, box[1] + box[3] / 2


def test_the_roofline_puts_each_loop_under_the_ceilings_of_its_arithmetic(visit):
    page = visit(profile_html(solver_profile(), View()))
    assert page.locator("#roofline-plot .name").all_text_contents() == [
        *("L1 160 GB/s", "L2 80.0 GB/s", "memory 10.0 GB/s"),
        *("single, 256-bit 96.0", "double, 256-bit 48.0", "scalar 12.0"),
    ]
    single, double, scalar = (centre(it)[1] for it in page.locator(".roof").all()[3:])
    doubling = double - single
    triad, chain = (centre(point(page, name)) for name in ("Loop 1", "Loop 3"))
    # 0.75 and 3 GFLOP/s, under a scalar peak of 12.
    assert (triad[1] - scalar, chain[1] - scalar) == approx((4 * doubling, 2 * doubling), abs=0.1)
    assert triad[0] < chain[0]
    assert [point(page, it).get_attribute("data-bits") for it in ("Loop 1", "Loop 3")] == [
        "64",
        "32",
    ]
    assert "partial" in point(page, "Loop 0").get_attribute("class")
    assert page.locator(".point").count() == 3
    assert "3.20 GB/s" in page.locator("#roofline-loops tr", has_text="Loop 4").text_content()


def test_a_point_leads_to_its_row_and_back(visit):
    page = visit(profile_html(solver_profile(), View()))
    assert point(page, "Loop 1").get_attribute("aria-pressed") == "true"
    point(page, "Loop 3").click()
    assert chosen(page) == "solve, Loop 3 - k.c:30-33"
    assert "a stride of -4,096 bytes" in page.locator("#details .work").text_content()
    top = page.locator(".headroom").evaluate("it => it.getBBox().y")
    assert top == approx(centre(page.locator(".roof").last)[1], abs=0.1)
    page.locator("#row-1").click()
    page.get_by_role("button", name="Show on the roofline").click()
    assert "Loop 0" in page.locator(".point:focus").get_attribute("aria-label")
    page.locator("#roofline-loops button", has_text="Loop 4").click()
    assert chosen(page) == "clear, Loop 4 - k.c:40-41"
    assert page.locator('.point[aria-pressed="true"]').count() == 0


def test_the_roofline_works_by_keyboard(visit):
    page = visit(profile_html(solver_profile(), View()))
    page.locator("#theme").focus()
    for key in ("Tab", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    assert chosen(page) == "solve, Loop 3 - k.c:30-33"
    assert page.locator("#tree:focus").count() == 1
    for key in ("r", "ArrowLeft"):
        page.keyboard.press(key)
    assert "Loop 1" in page.locator(".point:focus").get_attribute("aria-label")
    assert chosen(page) == "solve, Loop 1 - k.c:12-13"


def test_the_roofline_without_ceilings_without_flops_and_without_work(visit):
    page = visit(profile_html(solver_profile(ceilings=None), View()))
    assert (page.locator(".point").count(), page.locator(".roof").count()) == (3, 0)
    assert "no ceilings" in page.locator("#roofline-note").text_content()
    copying = {"Loop 0": {"work": counted_work(1, 1e9, 0, 8)}}
    page = visit(profile_html(with_figures(single_profile(one_loop_trace(1)), copying), View()))
    assert not page.locator("#roofline-plot").is_visible()
    assert "8.00 GB/s" in page.locator("#roofline-loops").inner_text()
    assert not visit(page_of(nest_trace())).locator("#roofline-section").is_visible()


def test_a_loop_that_touches_no_memory_stands_at_the_edge(visit):
    in_registers = {"Loop 3": {"work": counted_work(2, 1e9, 8, 0, body=body())}}
    page = visit(profile_html(with_figures(solver_profile(), in_registers), View()))
    assert centre(point(page, "Loop 3"))[0] > 600
    assert "no bytes" in page.locator("#roofline-plot").text_content()


def test_the_roofline_of_a_comparison_shows_where_each_loop_came_from(visit):
    runs = [(one_loop_trace(s), counted_work(s, 1e9, 2, 8, body=body())) for s in (10, 2)]
    page = visit(profile_html(compared_loops(*runs), View()))
    assert centre(page.locator("circle.before"))[1] > centre(point(page, "1.00 GFLOP/s"))[1]
    assert "the same work at a higher rate" in page.locator("#details .work").text_content()
    page.locator("#run").select_option("run_0")
    assert (point(page, "0.20 GFLOP/s").count(), page.locator(".before").count()) == (1, 0)


def test_the_roofline_follows_the_colour_scheme_and_keeps_names_as_text(visit):
    levels = tuple(replace(level, name=HOSTILE) for level in CEILINGS.levels)
    profile = solver_profile(
        HOSTILE, replace(CEILINGS, levels=levels), unknown=HOSTILE, event=HOSTILE
    )
    pages = [visit(profile_html(profile, View()), color_scheme=it) for it in ("light", "dark")]
    fills = {point(it, "Loop 1").evaluate("it => getComputedStyle(it).fill") for it in pages}
    assert len(fills) == 2
    page = pages[0]
    assert page.locator("img").count() == 0
    assert page.locator("#roofline-loops button").first.text_content().startswith(HOSTILE)
    assert page.locator("#roofline-plot .name").first.text_content().startswith(HOSTILE)
    assert f"{HOSTILE}: about 1.00M" in page.locator("#details .work").text_content()


def test_the_page_leads_with_the_summary_the_hot_loops_and_the_findings(visit):
    page = visit(profile_html(kernels_profile(), View()))
    parts = [page.get_by_text("5 findings together"), *map(page.locator, LEADING_PARTS)]
    tops = [it.bounding_box()["y"] for it in parts]
    assert tops == sorted(tops)
    line = page.locator("#roofline-loops tr", has_text="kernel_5, Loop 11 - k.c:52")
    assert line.locator("td").all_text_contents()[2:] == [
        *("5.5%", "1000", "0.36 GFLOP/s", "", "55% of memory")
    ]
    line.get_by_role("button").click()
    assert "Kernel 5 streams." in page.locator("#details .verdict").inner_text()
    assert "Risk of Cause 4" not in page.locator("#findings").inner_text()
    page.locator("#findings summary").last.click()
    assert "Risk of Cause 4" in page.locator("#findings").inner_text()


def test_the_page_has_places_verdicts_and_remarks_as_text_even_without_work(visit):
    page = visit(profile_html(split_loop_profile(HOSTILE), View()), viewport=PHONE)
    assert f"(remainder of Loop 1, inlined from {HOSTILE})" in page.locator("#row-4").text_content()
    assert "(irreducible)" in page.locator("#row-3").text_content()
    assert f"#1 {HOSTILE}" in page.locator("#roofline-loops").text_content()
    assert f"loop vectorized in {HOSTILE}" in page.locator("#details .remarks").inner_text()
    assert "hottest loops only" in page.locator("#details").inner_text()
    assert page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
