"""Finds the exception in a server's standard error, and where it was raised."""

import re
from dataclasses import dataclass, replace
from typing import NamedTuple

from farm.meaning.runtimes import family_of, mistake_in
from workers.fuzz.oracles.rule import Rule
from workers.fuzz.oracles.symptom import SourceLine, Symptom
from workers.fuzz.oracles.wording import gist

_LONGEST_LINE = 500
_MAX_LINES = 3000
_CHAINED = re.compile(r"The\s+above\s+exception\s+was|During\s+handling\s+of")
_GROUP_MARGIN = re.compile(r"^ *(?:\+[-+][-+ \d.]*$|[|+] ?)", re.M)
_GROUP = re.compile(r"Exception Group Traceback.*?^(?:\w+\.)?(?:Base)?ExceptionGroup: [^\n]*", re.M | re.S)
# Logging through `rich` folds lines anywhere, so a frame is read with all its white space taken out.
_PYTHON_FRAME = re.compile(r'File"([^"]+)",line(\d{1,9}),in(.*?)(?=File"[^"]+",line|$)')
_PYTHON_EXCEPTION = re.compile(
    r"^[ |]*((?:\w+\.[\w.]{28,}\s+)?[\w.]*(?:[a-z]Error|Exception|Exit|Iteration|\.error)\b(?::.*|\s*))$"
    r"|^(\w+(?:\.\w+)*\.[A-Z]\w*: .*)$",
    re.M,
)
# A message may have several lines. The log's next record starts with a time, or with one of `logging`'s levels.
_END_OF_MESSAGE = re.compile(
    r"\n(?:\n|\[?(?:[\d/-]{8,10}[ T])?\d\d:\d\d:\d\d| *\[?(?:DEBUG|INFO|WARNING|ERROR|CRITICAL)\b)"
)
_RAISE = re.compile(r"\n\s+raise\s+(?:\w+\.)*(?!Assertion|NotImplemented)[A-Z]\w*\((?:(?!File \").)*$", re.S)
_FROM_MAIN = re.compile(
    r'Traceback \(most recent call last\):\n[ |]*File "[^"]+", line \d+, in (?:<module>|_run_module_as)'
)
_PYTHON_SDK = re.compile(r"-packages/(?:mcp|mcp_types|fastmcp)/")
_NOT_THE_SERVER = re.compile(
    r"^<|/lib/python[\d.]+/(?!site-|dist-)|/bin/[^/.]+$"
    r"|-packages/(?:mcp|mcp_types|fastmcp|anyio|pydantic(?:_core)?|(?:sse_)?starlette|uvicorn|click|typer)/"
)
_PACKAGE = re.compile(r"-packages/[^/]+")
_OTHER_FRAME = re.compile(
    r"^\s+at (?:async )?([\w.$<>]+) ?\((?!node:|<anon|.*node_modules)|^(main\.[\w.()*]+)\(", re.M
)
_NODE_FRAME = re.compile(r"^\s+at (?:.*? \()?(?:file://)?(/[^:\n]+):(\d{1,9}):\d+\)?$", re.M)
_NODE_SDK = re.compile(r"node_modules/(?:@modelcontextprotocol/(?:sdk|server|core|node)|zod)/")
_STACK = re.compile(r"^(.{0,500}(?:Error|Exception).{0,500})\n\s+at \S.{0,500}:\d+\)?$", re.M)
_LAST_WORDS = re.compile(r"fatal|panic|error|exception|abort|assert|segmentation|invalid", re.I)


@dataclass(frozen=True, slots=True)
class Trace:
    signature: str
    headline: str
    excerpt: str
    in_framework: bool = False
    """None of the server's own code was running."""
    location: SourceLine | None = None
    """The innermost line of the server's own."""
    raised_on_purpose: bool = False
    """By a `raise` of the server's own, with no programming error in its words."""
    brought_on_by_server: bool = False
    """It asks for it with `raise_exceptions`, which is meant for tests."""

    def symptom(self, rule: Rule, prefix: str = "") -> Symptom:
        why = "under raise_exceptions=True, " * self.brought_on_by_server
        return Symptom(
            rule,
            self.signature,
            f"{prefix}{why}{self.headline}",
            self.excerpt,
            server_wide=self.in_framework,
            in_sdk=self.in_framework and not self.brought_on_by_server,
            location=self.location,
        )


class _Frame(NamedTuple):
    file: str
    line: str
    code: str
    """The function's name, and then the line's text."""


def read_trace(stderr: str) -> Trace | None:
    lines = [line[:_LONGEST_LINE].rstrip() for line in stderr.splitlines()]
    if len(lines) > _MAX_LINES:
        lines = lines[: _MAX_LINES // 2] + lines[-_MAX_LINES // 2 :]
    text = "\n".join(lines)
    return _python_trace(text) or _other_trace(lines, text)


def logged_trace(stderr: str) -> Trace | None:
    """Only one with a stack, since a line of a log may quote anything."""
    if "Traceback" in stderr and 'File "' in stderr:
        return read_trace(stderr)
    if "Traceback (most recent call last) ─" in stderr and (
        raised := _PYTHON_EXCEPTION.search(stderr[-4000:])
    ):
        return Trace(gist(raised[0], 8), raised[0].strip(), raised[0])  # As `rich` draws one, in a box.
    stack = _STACK.search(stderr)
    if stack is None or "Warning" in stack[1]:
        return None
    return Trace(gist(stack[1], 8) or "stack", stack[1].strip()[:_LONGEST_LINE], stderr[stack.start() :])


def fatal_trace(stderr: str) -> Trace | None:
    """An exception that has left Python's main module, so that the process is on its way out."""
    return read_trace(stderr) if _FROM_MAIN.search(stderr) else None


def last_words(stderr: str, sent: object) -> Trace | None:
    """What a dying server said, where that is no exception that we know."""
    lines = [line for line in stderr.splitlines()[-30:] if _LAST_WORDS.search(line[:80])]
    if lines and (signature := gist(lines[-1], 8, sent)):
        return Trace(signature, lines[-1].strip(), stderr)
    return None


def _python_trace(text: str) -> Trace | None:
    """The root cause, if the server's own code had a part in it. A group says nothing but that it has members."""
    members = _GROUP.sub("", _GROUP_MARGIN.sub("", text)) if "Exception Group" in text else text
    traces = [trace for part in _CHAINED.split(members) if (trace := _one_python_trace(part))]
    own = [trace for trace in traces if not trace.in_framework]
    if own:
        return replace(own[0], raised_on_purpose=own[-1].raised_on_purpose)
    return replace(traces[0], brought_on_by_server="raise_exceptions=True" in text) if traces else None


def _one_python_trace(text: str) -> Trace | None:
    raised = _PYTHON_EXCEPTION.search(text, max(text.rfind('File "'), 0) or max(text.rfind("File"), 0))
    end = raised.start() if raised else len(text)
    frames = _frames_in(text[:end])
    if not frames:
        return None
    own = _own_frames(frames)
    frame = (own or frames)[-1]
    words = re.sub(r"^(\s*[\w.]+)\n\s*(?=\w*Error)", r"\1", text[end:])
    words = _END_OF_MESSAGE.split(words, maxsplit=1)[0]
    headline = re.sub(r" \[type=\w+, input_value.*", "", " ".join(words.split()))
    # Words that stand in the source are the author's, whatever they sound like.
    is_its_own = not mistake_in(headline) or "".join(headline.split(": ", 1)[-1].split()) in frame.code
    deliberate = frame is frames[-1] and bool(own and _RAISE.search(text[:end])) and is_its_own
    location = SourceLine(frame.file, int(frame.line)) if own else None
    return Trace(f"at {frame.code[:160]}", headline, _unindented(text), not own, location, deliberate)


def _frames_in(stack: str) -> list[_Frame]:
    return [_Frame(*each) for each in _PYTHON_FRAME.findall(re.sub(r"[\s|]+|[~^]+(?=\s)", "", stack + "\n"))]


def _own_frames(frames: list[_Frame]) -> list[_Frame]:
    if frames[0].code.startswith("<module>"):  # The frames that only start the SDK have no part in it.
        frames = frames[next((n for n, frame in enumerate(frames) if _PYTHON_SDK.search(frame.file)), 0) :]
    others = [frame for frame in frames if not _NOT_THE_SERVER.search(frame.file)]
    if scripts := [frame for frame in others if not _PACKAGE.search(frame.file)]:
        return scripts
    # An installed server is the first package that the SDK calls. The rest are its dependencies.
    return [frame for frame in others if _PACKAGE.findall(frame.file) == _PACKAGE.findall(others[0].file)]


def _other_trace(lines: list[str], text: str) -> Trace | None:
    found = [(family, line) for line in lines[-200:] if (family := family_of(line.strip()))]
    if not found:
        return None
    # "panicked at" only announces the message on the next line.
    family, line = next((each for each in found if each[0] not in ("panic", "stack trace")), found[0])
    if family in ("panic", "stack trace"):
        family = gist(" ".join(lines[lines.index(line) :][:2]) if line.endswith(":") else line, 8)
    frame = _OTHER_FRAME.search(text)
    places = _NODE_FRAME.findall(text)
    own = [SourceLine(file, int(number)) for file, number in places if not _NODE_SDK.search(file)]
    location = min(own, key=lambda place: "node_modules" in place.file, default=None)
    signature = family + (f" in {frame[1] or frame[2]}" if frame else "")
    return Trace(signature, line.strip(), text, bool(places and not own), location)


def _unindented(text: str) -> str:
    return re.sub(r"(?m)^ *[~^]+ *\n|^ {20,29}", "", text).strip()
