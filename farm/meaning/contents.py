"""What a reply holds: data, nothing, or word that nothing was done."""

import ast
import re
import warnings
from collections.abc import Container, Iterator

from farm import jsontext
from farm.jsontext import Json
from farm.meaning.trouble import tells_of_nothing
from farm.meaning.usual import is_record
from farm.protocol.messages import as_object

LONGEST_JSON = 20_000
LONGEST_SENTENCE = 400
LONGEST_ENDING = 120
_FEW_WORDS = 8
MAX_ECHOES = 200
_NEGATIVE = re.compile(
    r"^\W*(?:false)?$|\b(?:no|not|none|nothing|nobody|null|nil|never|unknown|missing|sorry|absent|undefined|nope)\b|n['’]t\b",
    re.IGNORECASE,
)
_ABOUT_THE_CALL = re.compile(r"status\w*|message|error|query|page|per_?page|limit|offset", re.IGNORECASE)
_NO_CONNECTION = re.compile(
    r"connect|network|unreachable|unavailable|timed? ?out|fetch failed|getaddrinfo|ENOTFOUND|EAI_AGAIN"
    r"|name resolution|name or service not known",
    re.IGNORECASE,
)
_IDLE = re.compile(r"already|nothing to|no (?:occurrences|changes|match)", re.IGNORECASE)


def as_data(text: str) -> Json:
    """The value that it spells as JSON or as Python prints it, or else None."""
    if len(text) > LONGEST_JSON or not is_record(text):
        return None
    try:
        return jsontext.loads(text)
    except ValueError:
        try:
            with warnings.catch_warnings(action="ignore"):
                return jsontext.loads(jsontext.dumps(ast.literal_eval(text.strip())))
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError, OverflowError):
            return None


def wording_of(refusal: str) -> str:
    """Of one that is a record, only the sentences. Its keys and its status suggest no value."""
    return "\n".join(each for each in strings_in(as_object(as_data(refusal))) if " " in each) or refusal


def may_be_a_miss(text: str) -> bool:
    """Whether it is empty or says no, as the reply for a thing that does not exist would."""
    # A null among other members is no sign of that.
    return _NEGATIVE.search(re.sub(r'"\w+": ?null', "", text) if text.count('":') > 2 else text) is not None


def is_empty(text: str, sent: Json) -> bool:
    """Whether it is a result with nothing in it but what we sent."""
    if (value := as_data(text)) is None:
        return len(text) <= LONGEST_ENDING and "\n" not in text.strip() and tells_of_nothing(text)
    return not _has_a_value(value, besides=set(strings_in(sent)))


def _has_a_value(record: Json, besides: Container[Json] = ()) -> bool:
    return any(
        leaf and type(leaf) in (str, int, float) and leaf not in besides and not _is_about_the_call(path)
        for path, leaf in jsontext.walk(record, width=100)
    )


def _is_about_the_call(path: tuple[str | int, ...]) -> bool:
    return bool(path and _ABOUT_THE_CALL.fullmatch(str(path[-1])))


def holds_data(text: str) -> bool:
    """Whether it is more than an empty result or a bare acknowledgement."""
    try:
        value = jsontext.loads(text[:LONGEST_JSON])
    except ValueError:
        is_short = len(text) <= LONGEST_SENTENCE
        if is_short and (may_be_a_miss(text) or tells_of_no_connection(text)):
            return False
        return re.search(r"[1-9]", text) is not None or len(text.split(None, _FEW_WORDS)) > _FEW_WORDS
    return _has_a_value(value)


def tells_of_no_connection(text: str) -> bool:
    return _NO_CONNECTION.search(text, 0, LONGEST_SENTENCE) is not None


def did_nothing(text: str) -> bool:
    """As in "It is already closed"."""
    return _IDLE.search(text, 0, 300) is not None


def strings_in(value: Json) -> Iterator[str]:
    return (item for _, item in jsontext.walk(value, width=100) if isinstance(item, str))
