"""What `doctor` found."""

from collections.abc import Sequence
from dataclasses import asdict, astuple

from profile_codelet.profiler.model.check import Check
from profile_codelet.reports.blocks import Column, Document, Facts, Table


def checkup_document(checks: Sequence[Check]) -> Document:
    items = []
    for check in checks:
        items.append((check.name, f"{'yes' if check.works else 'no'}: {check.detail}"))
        if check.remedy:
            items.append(("", f"To fix: {check.remedy}"))
    columns = [Column(name) for name in ("name", "works", "detail", "remedy")]
    return Document(
        "What this machine allows",
        [Facts(items)],
        {"checks": [asdict(check) for check in checks]},
        Table(columns, [astuple(check) for check in checks]),
    )
