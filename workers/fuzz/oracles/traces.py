"""Finds the exception in a server's standard error, and where it was raised."""

import re
from dataclasses import dataclass

from workers.fuzz.oracles.runtimes import family_of
from workers.fuzz.oracles.wording import gist

_LONGEST_LINE = 500
_MAX_LINES = 3000
_CHAINED = re.compile(r"The\s+above\s+exception\s+was|During\s+handling\s+of")
# Logging through `rich` folds lines anywhere, so a frame is read with all its white space taken out.
_PYTHON_FRAME = re.compile(r'File"([^"]+)",line\d+,in(.*?)(?=File"[^"]+",line|$)')
_PYTHON_EXCEPTION = re.compile(
    r"^[ |]*((?:\w+\.[\w.]{28,}\s+)?[\w.]*(?:[a-z]Error|Exception|Exit|Iteration|\.error)\b(?::.*|\s*))$",
    re.M,
)
_FRAMEWORK = re.compile(
    r"^<|/lib/python[\d.]+/(?!site-|dist-)|-packages/(?:mcp\w*|fastmcp|anyio|pydantic\w*|starlette|uvicorn)/"
)
_OTHER_FRAME = re.compile(
    r"^\s+at (?:async )?([\w.$<>]+) ?\((?!node:|<anon|.*node_modules)|^(main\.[\w.()*]+)\(", re.M
)
_LAST_WORDS = re.compile(r"fatal|panic|error|exception|abort|assert|segmentation|invalid", re.I)


@dataclass(frozen=True, slots=True)
class Trace:
    signature: str
    headline: str
    excerpt: str
    in_framework: bool = False
    """None of the server's own code was running."""


def read_trace(stderr: str) -> Trace | None:
    lines = [line[:_LONGEST_LINE].rstrip() for line in stderr.splitlines()]
    if len(lines) > _MAX_LINES:
        lines = lines[: _MAX_LINES // 2] + lines[-_MAX_LINES // 2 :]
    text = "\n".join(lines)
    return _python_trace(text) or _other_trace(lines, text)


def last_words(stderr: str, sent: object) -> Trace | None:
    """What a dying server said, where that is no exception that we know."""
    lines = [line for line in stderr.splitlines()[-30:] if _LAST_WORDS.search(line[:80])]
    if lines and (signature := gist(lines[-1], 8, sent)):
        return Trace(signature, lines[-1].strip(), stderr)
    return None


def _python_trace(text: str) -> Trace | None:
    traces = []
    for part in _CHAINED.split(text):
        start = part.rfind("File")
        raised = _PYTHON_EXCEPTION.search(part, max(start, 0))
        end = raised.start() if raised else len(part)
        if frames := _PYTHON_FRAME.findall(re.sub(r"[\s|]+|[~^]+(?=\s)", "", part[:end] + "\n")):
            own = [frame for frame in frames if not _FRAMEWORK.search(frame[0])]
            code = ([frame for frame in own if "-packages/" not in frame[0]] or own or frames)[-1][1]
            headline = " ".join(
                re.sub(r"^(\s*[\w.]+)\n\s*(?=\w*Error)", r"\1", part[end:]).split("\n\n")[0].split()
            )
            traces.append(Trace(f"at {code[:160]}", headline, _unindented(part), in_framework=not own))
    return next((trace for trace in traces if not trace.in_framework), traces[0] if traces else None)


def _other_trace(lines: list[str], text: str) -> Trace | None:
    found = [(family, line) for line in lines[-200:] if (family := family_of(line.strip()))]
    if not found:
        return None
    # "panicked at" only announces the message on the next line.
    family, line = next((each for each in found if each[0] not in ("panic", "stack trace")), found[0])
    if family in ("panic", "stack trace"):
        family = gist(" ".join(lines[lines.index(line) :][:2]) if line.endswith(":") else line, 8)
    frame = _OTHER_FRAME.search(text)
    return Trace(family + (f" in {frame[1] or frame[2]}" if frame else ""), line.strip(), text)


def _unindented(text: str) -> str:
    return re.sub(r"(?m)^ {20,29}", "", text).strip()
