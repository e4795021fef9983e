"""A profile as a page: the scripts draw the tree, the details and the graphs from its data."""

from profile_codelet.profiler.model.profile import Profile
from profile_codelet.reports.blocks import Block
from profile_codelet.reports.html.blocks import blocks_html
from profile_codelet.reports.html.details import details_data
from profile_codelet.reports.html.findings import findings_html
from profile_codelet.reports.html.page import asset, data_element, page
from profile_codelet.reports.html.python import python_html
from profile_codelet.reports.html.table import table_data
from profile_codelet.reports.sections.comparison import difference_blocks
from profile_codelet.reports.sections.diagnosis import roofline_plot
from profile_codelet.reports.sections.heading import heading_blocks, profile_title
from profile_codelet.reports.sections.hidden_costs import hidden_cost_blocks
from profile_codelet.reports.sections.notes import closing_blocks
from profile_codelet.reports.sections.python import package_blocks
from profile_codelet.reports.sections.work_table import work_blocks
from profile_codelet.reports.view import Outline, View

SCRIPTS = ("tree.js", "timeline.js", "details.js", "flame.js", "roofline.js", "profile.js")


def profile_html(profile: Profile, view: View) -> str:
    """The page holds every row; those that the view would hide start folded."""
    outline = Outline(profile, view)
    closing: list[Block] = [*difference_blocks(outline), *work_blocks(outline)]
    closing += [block for run in profile.runs[-1:] for block in package_blocks(run, view)]
    closing += [*hidden_cost_blocks(profile), *closing_blocks(outline)]
    closing += [roofline_plot(it) for run in profile.runs[-1:] if (it := run.diagnosis.roofline)]
    body = [
        blocks_html(heading_blocks(profile)),
        python_html(profile, view),
        asset("hot_loops.html"),
        *map(findings_html, profile.runs[-1:]),
        asset("profile.html"),
        blocks_html(closing),
        data_element("table-data", table_data(outline)),
        data_element("details-data", details_data(profile)),
    ]
    return page(profile_title(profile), "\n".join(body), SCRIPTS)
