"""Keeps credentials out of text that a server may have echoed them into."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from urllib.parse import parse_qsl, quote, unquote

MASK = "[redacted]"

_SENSITIVE = re.compile(
    r"auth(?!or$|or[_-])|token|secret|passw|credential|cookie|signature|(?:\b|_|api)(?:key|sig|pat|pass)(?:\b|_)",
    re.I,
)
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/\s]+)@")
_SHORTEST = 4
_SHORTEST_UNDER_ANY_NAME = 8


class Redactor:
    """Call it on any text before that is cut short, stored or shown."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._forms: list[str] = []
        self.add(*secrets)

    def add(self, *secrets: str) -> None:
        forms = {
            form
            for secret in secrets
            if len(secret) >= _SHORTEST
            for form in (secret, quote(secret, safe="", errors="replace"), json.dumps(secret)[1:-1])
        }
        self._forms = sorted(forms.union(self._forms), key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for form in self._forms:
            text = text.replace(form, MASK)
        return text

    def excerpt(self, text: str, limit: int = 300) -> str:
        """One line of at most about `limit` characters."""
        line = " ".join(self(text[: limit + 65536]).split())
        return line if len(line) <= limit else line[:limit] + "…"


def secrets_in_headers(headers: Iterable[tuple[str, str]]) -> Iterator[str]:
    for name, value in headers:
        if _SENSITIVE.search(name) or len(value) >= _SHORTEST_UNDER_ANY_NAME:
            yield value
            yield value.rpartition(" ")[2]  # Without its scheme, as in "Bearer …".
        if name.lower() == "cookie":
            yield from secrets_in_headers(re.findall(r"([^=;\s]+)=([^;]*)", value))


def secrets_in_url(url: str) -> Iterator[str]:
    for password in _URL_PASSWORD.findall(url):
        yield from (password, unquote(password))
    yield from secrets_in_headers(parse_qsl(url.partition("?")[2]))


def secrets_in_environment(environment: Mapping[str, str]) -> Iterator[str]:
    for name, value in environment.items():
        if _SENSITIVE.search(name) and value.lower() not in ("true", "false", "none", "token"):
            yield value
        yield from _URL_PASSWORD.findall(value)


def secrets_in_command(command: Sequence[str]) -> Iterator[str]:
    for word, following in zip(command, [*command[1:], ""], strict=True):
        name, equals, value = word.partition("=")
        if (equals or word.startswith("-")) and _SENSITIVE.search(name):
            yield value if equals else following if not following.startswith("-") else ""
        yield from _URL_PASSWORD.findall(word)
        yield from re.findall(r"Bearer (\S+)", word)
