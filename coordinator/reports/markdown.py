"""Markdown in which untrusted text stays text."""

import re
from collections.abc import Iterable, Sequence

from coordinator.reports.text import printable

# Markup, and what GitHub turns into a link, a mention or an emoji.
_SPECIAL = re.compile(r"[\\`*_\[\]<>|~&#!$]|^[-+=]|(?<=www)\.|:(?=\S)")


def escape(text: str) -> str:
    escaped = _SPECIAL.sub(
        lambda match: f"&#{ord(match[0])};" if match[0] in "<>&|" else f"\\{match[0]}", printable(text)
    )
    return escaped.replace("@", "@<!---->")


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Every cell is escaped."""
    lines = [list(map(escape, headings)), ["---"] * len(headings), *(list(map(escape, row)) for row in rows)]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)
