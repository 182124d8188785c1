"""Recognising a rate limiter by its refusals."""

from farm.meaning import rate_limits
from workers.storm.delta import Tally

_STRAY_SHARE = 0.01


def rate_limited(tally: Tally) -> int:
    """How many calls were refused with HTTP 429, or with an error that says the same."""
    return sum(count for kind, count in tally.errors.items() if is_rate_limit(kind, tally))


def is_rate_limit(kind: str, tally: Tally) -> bool:
    return kind == "http-429" or rate_limits.is_rate_limit(tally.samples.get(kind, ""))


def met_limiter(tally: Tally) -> bool:
    """Whether a limiter's refusals were what went wrong, and too many to be strays."""
    refused = rate_limited(tally)
    return 2 * refused > tally.errors.total() and refused > tally.count * _STRAY_SHARE
