"""The cookies of one session with one origin, after RFC 6265."""

import contextlib
import math
import re
from email.utils import parsedate_to_datetime
from typing import NamedTuple
from urllib.parse import urlsplit

from farm.protocol.limits import MAX_COOKIE_BYTES, MAX_COOKIES

_SHORTEST_SECRET = 12
_SECONDS = re.compile(r"-?[0-9]+")


class Cookie(NamedTuple):
    value: str
    expires: float
    """In seconds since the epoch."""


class CookieJar:
    __slots__ = ("_cookies",)

    def __init__(self) -> None:
        self._cookies: dict[tuple[str, str], Cookie] = {}
        """By name and path."""

    def store(self, set_cookie: str, url: str, now: float) -> None:
        """Takes one `Set-Cookie` line. One that a browser would refuse, or not send here, is ignored."""
        pair, *rest = set_cookie.split(";")
        name, equals, value = (part.strip() for part in pair.partition("="))
        if not (name and equals and pair.isascii() and pair.isprintable()) or len(pair) > MAX_COOKIE_BYTES:
            return
        attributes = {key.strip().lower(): text.strip() for key, _, text in (a.partition("=") for a in rest)}
        parts = urlsplit(url)
        domain = attributes.get("domain", "").lower().removeprefix(".")
        if domain and not f".{parts.hostname}".endswith(f".{domain}"):
            return
        if "secure" in attributes and parts.scheme != "https":
            return
        path = attributes.get("path", "")
        if not path.startswith("/"):
            path = parts.path.rpartition("/")[0] or "/"
        self._cookies[name, path] = Cookie(value, _expiry(attributes, now))
        self.expire(now)
        if len(self._cookies) > MAX_COOKIES:
            del self._cookies[next(iter(self._cookies))]

    def expire(self, now: float) -> None:
        if self.next_expiry <= now:
            self._cookies = {key: cookie for key, cookie in self._cookies.items() if cookie.expires > now}

    @property
    def next_expiry(self) -> float:
        return min((cookie.expires for cookie in self._cookies.values()), default=math.inf)

    def names(self) -> list[str]:
        return [name for name, _ in self._cookies]

    def secrets(self) -> list[str]:
        """A short value, such as a replica's name, is no credential."""
        return [cookie.value for cookie in self._cookies.values() if len(cookie.value) >= _SHORTEST_SECRET]

    def header(self, url: str, given: str = "") -> str:
        """The `Cookie` header for a request. The server's cookies replace `given` ones of the same name."""
        if not self._cookies:
            return given
        asked = urlsplit(url).path or "/"
        found = [
            (name, cookie.value)
            for (name, path), cookie in sorted(self._cookies.items(), key=lambda item: -len(item[0][1]))
            if asked == path or asked.startswith(path if path.endswith("/") else f"{path}/")
        ]
        names = {name for name, _ in found}
        kept = [
            pair for pair in map(str.strip, given.split(";")) if pair.partition("=")[0] not in {"", *names}
        ]
        return "; ".join([*kept, *(f"{name}={value}" for name, value in found)])


def _expiry(attributes: dict[str, str], now: float) -> float:
    if _SECONDS.fullmatch(max_age := attributes.get("max-age", "")):
        return now + float(max_age)
    with contextlib.suppress(ValueError, OverflowError):
        return parsedate_to_datetime(attributes.get("expires", "")).timestamp()
    return math.inf
