"""Whether a reply tells of a rate limit, and how long it asks us to wait."""

import re
from functools import lru_cache

from farm.errors import Failure
from farm.jsontext import Json
from farm.meaning.contents import strings_in
from farm.meaning.error_words import RATE_LIMIT, reads_as_error

# In a reply that is known to be a refusal, less will do.
_LIMITED = re.compile(
    rf"{RATE_LIMIT}|throttl(?:ed|ing)|slow down|^\W*429\b|(?:http|status|code|error)\W{{1,3}}429\b",
    re.IGNORECASE,
)
_ASKED_WAIT = re.compile(r"(?:again|retry|wait)\D{0,12}(\d{1,6}(?:\.\d+)?) ?(ms|milli|m|h)?", re.IGNORECASE)
_UNIT_SECS = {"ms": 0.001, "milli": 0.001, "m": 60, "h": 3600}


def is_rate_limit(text: str, *, succeeded: bool = False, sent: Json = None) -> bool:
    """Whether a refusal, or with `succeeded` a reply that is not marked as one, tells of a rate limit."""
    found = _limit_in(text[:300])
    if not found or any(found in each for each in strings_in(sent)):
        return False
    return not succeeded or reads_as_error(text, sent)


def limit_wait_secs(failure: Failure, sent: Json = None) -> float | None:
    """None unless a rate limit caused it. Then the wait that it asks for, or 0."""
    if failure.status == 429 or is_rate_limit(failure.message, sent=sent):
        return failure.retry_after or asked_wait_secs(failure.message)
    return None


def asked_wait_secs(text: str) -> float:
    """As in "Try again in 50 ms". 0 where it does not say."""
    asked = _ASKED_WAIT.search(text, 0, 300)
    return float(asked[1]) * _UNIT_SECS.get((asked[2] or "").lower(), 1) if asked else 0


@lru_cache(maxsize=256)
def _limit_in(start: str) -> str | None:
    """Most refusals start alike."""
    return found[0] if (found := _LIMITED.search(start)) else None
