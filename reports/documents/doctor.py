"""What `doctor` found."""

from collections.abc import Sequence
from dataclasses import asdict

from profile_codelet.profiler.model.check import Check
from profile_codelet.reports.blocks import Document, Facts, Table


def checkup_document(checks: Sequence[Check]) -> Document:
    items = []
    for check in checks:
        items.append((check.name, f"{'yes' if check.works else 'no'}: {check.detail}"))
        if check.remedy:
            items.append(("", f"To fix: {check.remedy}"))
    records = [asdict(check) for check in checks]
    data = {"checks": records}
    return Document("What this machine allows", [Facts(items)], data, Table.of(records))
