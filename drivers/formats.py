"""The file formats, by extension. Each loads its renderer only when it is used."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

from profile_codelet.profiler.model.errors import UserError
from profile_codelet.profiler.model.profile import Profile
from profile_codelet.reports.blocks import Document
from profile_codelet.reports.view import View

Renderer = TypeVar("Renderer")


def format_of(path: Path, formats: Mapping[str, Renderer]) -> Renderer:
    """The longest extension wins: `.speedscope.json` is not `.json`."""
    matching = [extension for extension in formats if path.name.lower().endswith(extension)]
    if not matching:
        raise UserError(f"the extension of {path} names no format; use {', '.join(formats)}")
    return formats[max(matching, key=len)]


def _document_markdown(document: Document) -> bytes:
    from profile_codelet.reports.markdown.blocks import document_markdown

    return document_markdown(document).encode()


def _document_json(document: Document) -> bytes:
    from profile_codelet.reports.json.encoding import json_bytes

    return json_bytes(document.data)


def _document_csv(document: Document) -> bytes:
    from profile_codelet.reports.csv.encoding import csv_text

    return csv_text(document.records).encode()


def _document_html(document: Document) -> bytes:
    from profile_codelet.reports.html.blocks import document_html

    return document_html(document).encode()


def _profile_markdown(profile: Profile, view: View) -> bytes:
    from profile_codelet.reports.markdown.profile import profile_markdown

    return profile_markdown(profile, view).encode()


def _profile_json(profile: Profile, _: View) -> bytes:
    from profile_codelet.reports.json.encoding import json_bytes
    from profile_codelet.reports.json.profile import profile_data

    return json_bytes(profile_data(profile))


def _profile_csv(profile: Profile, _: View) -> bytes:
    from profile_codelet.reports.csv.encoding import csv_text
    from profile_codelet.reports.csv.profile import flat_table

    return csv_text(flat_table(profile)).encode()


def _profile_html(profile: Profile, view: View) -> bytes:
    from profile_codelet.reports.html.profile import profile_html

    return profile_html(profile, view).encode()


def _profile_saved(profile: Profile, _: View) -> bytes:
    from profile_codelet.profiler.storage.profile_file import encode_profile

    return encode_profile(profile)


def _profile_speedscope(profile: Profile, _: View) -> bytes:
    from profile_codelet.reports.json.encoding import json_bytes
    from profile_codelet.reports.stacks.speedscope import speedscope_data

    return json_bytes(speedscope_data(profile))


def _profile_folded(profile: Profile, _: View) -> bytes:
    from profile_codelet.reports.stacks.folded import folded_text

    return folded_text(profile).encode()


DOCUMENT_FORMATS: dict[str, Callable[[Document], bytes]] = {
    ".md": _document_markdown,
    ".json": _document_json,
    ".csv": _document_csv,
    ".html": _document_html,
}
PROFILE_FORMATS: dict[str, Callable[[Profile, View], bytes]] = {
    ".md": _profile_markdown,
    ".json": _profile_json,
    ".csv": _profile_csv,
    ".html": _profile_html,
    ".profile": _profile_saved,
    ".speedscope.json": _profile_speedscope,
    ".speedscope": _profile_speedscope,
    ".folded": _profile_folded,
}
