"""The one judge of whether a reply is an error, for learning, storms and the fuzzer.

It is held against what its tool gave when it worked. With no such evidence, its own words decide.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import islice

from farm import jsontext
from farm.errors import FarmError
from farm.jsontext import Json, JsonObject
from farm.meaning.contents import MAX_ECHOES, strings_in
from farm.meaning.error_words import is_error_object, may_be_data, reads_as_error
from farm.meaning.trouble import tells_of_an_outage, tells_of_nothing, tells_of_trouble
from farm.meaning.usual import Usual, is_record
from farm.protocol.messages import Reply

_MATCH_SECS = 0.1
_RECORDED = re.compile(r"\W*(?:\d|\w+ #?\d+\b|\S+:\d+:)")
_SHOWS_LOGS = re.compile(
    r"(?:^|[_.-])(?:logs?|traces?|errors?|stderr|crash)(?:$|[_.-])|[a-z](?:Logs?|Errors?)\b"
)
_LOGGED = re.compile(r"Traceback|Exception in|[\w.]*[a-z](?:Error|Exception)\b|\W*(?:ERROR|FATAL)\b")


@dataclass(frozen=True, slots=True)
class ErrorText:
    """What marks a tool's successful reply as an error."""

    built_in: bool = True
    pattern: str | None = None
    """The user's regular expression, which counts wherever it is found."""
    learned: Mapping[str, str] = field(default_factory=dict)
    """By tool, a pattern for what it was seen to say about a thing that does not exist."""
    trusted: frozenset[str] = frozenset()
    """Tools whose data was seen to read like an error, and which mark their real errors properly."""
    usual: dict[str, Usual] = field(default_factory=dict, compare=False, repr=False)
    """By tool, what it gave when it worked."""

    def __post_init__(self) -> None:
        if self.pattern is not None:
            import regex

            try:
                regex.compile(self.pattern)
            except (regex.error, RecursionError, OverflowError) as error:
                raise FarmError(f"--error-text is not a regular expression: {error}.") from None

    def in_reply(self, reply: Reply, params: JsonObject) -> str | None:
        """The server's words, if a successful reply to `tools/call` with these params is an error."""
        if not reply.ok:
            return None
        structured = reply.result.get("structuredContent")
        return self.in_text(reply.text, structured, str(params.get("name")), params.get("arguments"))

    def in_text(self, text: str, structured: Json = None, tool: str = "", sent: Json = None) -> str | None:
        text = text or (jsontext.dumps(structured).decode() if structured else "")
        if self.pattern is not None and _found(self.pattern, text):
            return text
        if not self.built_in:
            return None
        if tool in self.learned and _found(self.learned[tool], text):
            return text
        is_trusted, usual = tool in self.trusted, self.usual.get(tool)
        if structured and not is_trusted and is_error_object(structured, sent):
            return text
        if usual and usual.forms and usual.has_given(text):
            return None
        if not is_trusted and reads_as_error(text, sent) and not (sent == {} and may_be_data(text, ())):
            return None if _SHOWS_LOGS.search(tool) and _LOGGED.match(text) else text
        if usual and not is_trusted and usual.departs(text, sent):
            own = _without_echoes(text, sent)
            if usual.has_lost_its_data(own) and not tells_of_nothing(own):
                return text
            is_failing = tells_of_trouble(own)
        else:
            is_failing = (not usual or is_trusted or usual.says_little_of(sent)) and is_an_outage(text, sent)
        return text if is_failing and not _SHOWS_LOGS.search(tool) else None

    def note_success(self, tool: str, text: str, sent: Json = None) -> None:
        """The first few are enough to know a tool by. With `sent`, they speak only for that one call."""
        if (usual := self.usual.get(tool)) is None:
            usual = self.usual[tool] = Usual(sent)
        if not usual.is_full:
            usual.note(text)

    def note_successes_of(self, other: "ErrorText") -> None:
        """Another user's data may be of another kind."""
        for tool, theirs in other.usual.items():
            usual = self.usual.setdefault(tool, theirs)
            usual.forms, usual.is_settled = usual.forms | theirs.forms, False


def is_an_outage(text: str, sent: Json) -> bool:
    """Such words are strong enough for a call that has never given anything else."""
    if is_record(text) or not tells_of_an_outage(text) or _RECORDED.match(text):
        return False
    return tells_of_an_outage(_without_echoes(text, sent))


def _without_echoes(text: str, sent: Json) -> str:
    for echo in islice(strings_in(sent), MAX_ECHOES):
        if len(echo) > 3:
            text = re.sub(re.escape(echo), " ", text, flags=re.I) if echo.lower() in text.lower() else text
    return text


def _found(pattern: str, text: str) -> bool:
    import regex

    try:
        return regex.search(pattern, text, timeout=_MATCH_SECS) is not None
    except TimeoutError:
        return False
