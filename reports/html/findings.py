"""The findings above the tree: a line each, which opens to the whole finding."""

from profile_codelet.profiler.model.profile import Run
from profile_codelet.reports.html.blocks import blocks_html
from profile_codelet.reports.html.page import escape
from profile_codelet.reports.sections.diagnosis import finding_facts, finding_headline


def findings_html(run: Run) -> str:
    entries = []
    for rank, finding in enumerate(run.diagnosis.findings, 1):
        facts = finding_facts(run, finding, "")
        entries.append(
            f'<details class="finding"><summary><b>Finding {rank}</b> '
            f"{escape(finding_headline(run, finding))}</summary>"
            f"{blocks_html([facts._replace(items=facts.items[1:])])}</details>"
        )
    return f'<section id="findings">{"".join(entries)}</section>' if entries else ""
