"""What the sandbox kept a server from doing, so that nothing which follows from that is held against it."""

import re
import shlex
from collections.abc import Iterable
from typing import NamedTuple

# The kernel gives these for an overlay or a read-only mount, without asking the keeper.
_FILE_WALLS = re.compile(
    r"\bE(?:ROFS|XDEV|NOSPC)\b|read-only file system|cross-device link|no space left on device"
    r"|value too large for defined data type(?=(?::|, \w+) ')",  # With no path, it is about a number.
    re.I,
)
_MOST_NAMED = 3
_DEEDS = {
    "blocked": "blocked a connection to {}",
    "write": "refused a write to {}",
    "signal": "refused a signal to process {}",
    "disk": "has filled the disk of {}",
    "file": "refused a change to a file ({})",
}


class Refusal(NamedTuple):
    kind: str
    about: str


def refusals_in(text: str) -> list[Refusal]:
    """What a sandboxed server's own words show."""
    return [Refusal("file", found[0])] if (found := _FILE_WALLS.search(text)) else []


def explain(refusals: Iterable[Refusal]) -> str:
    """A sentence without its full stop: what was refused, and the flags that let it through."""
    distinct = list(dict.fromkeys(refusals))
    kind = distinct[0].kind
    named = [refusal.about for refusal in distinct if refusal.kind == kind]
    shown = named[:_MOST_NAMED]
    deed = _DEEDS[kind].format(", ".join(shown) + f" and {len(named) - len(shown)} more" * (named != shown))
    flags = (
        " ".join(f"--allow-host {shlex.quote(host)}" for host in shown)
        if kind == "blocked"
        else "--no-sandbox"
    )
    return f"the sandbox {deed}; {flags} lets that through"
