"""The frame of every page: style and scripts inline, and a policy that allows nothing else."""

import base64
import hashlib
from collections.abc import Sequence
from html import escape as escape_markup
from importlib.resources import files

from profile_codelet.reports.json.encoding import compact_json
from profile_codelet.reports.text import printable


def escape(text: str) -> str:
    return escape_markup(printable(text))


def data_element(name: str, data: object) -> str:
    """JSON for the scripts. Without a `<`, no name in it can close the element."""
    text = compact_json(data).decode().replace("<", "\\u003c")
    return f'<script type="application/json" id="{name}">{text}</script>'


def page(title: str, body: str, scripts: Sequence[str] = ()) -> str:
    script = '"use strict";\n' + "\n".join(map(asset, ["dom.js", "theme.js", *scripts]))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    return f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{escape(title)}</title>
<style>{asset("style.css")}</style>
</head>
<body>
<header><h1>{escape(title)}</h1><button id="theme" type="button">Light or dark</button></header>
<main>
{body}
</main>
<script>{script}</script>
</body>
</html>
"""


def asset(name: str) -> str:
    return (files("profile_codelet.reports.html") / "assets" / name).read_text(encoding="utf-8")
