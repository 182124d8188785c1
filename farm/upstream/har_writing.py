"""Saves exchanges as HAR, without the credentials that either side sent."""

import base64
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from http.client import responses
from pathlib import Path
from urllib.parse import unquote_plus

from farm import __version__, files, jsontext
from farm.jsontext import Json, JsonObject, walk
from farm.redaction import MASK, Redactor, is_sensitive, names_a_secret, secrets_in_headers, secrets_in_json
from farm.upstream.messages import Headers, Request, UpstreamExchange

_KEPT_REQUEST_HEADERS = ("accept", "content-type", "user-agent")
_NOT_AS_SAVED = ("content-encoding", "content-length", "transfer-encoding")
_PARAMETER = re.compile(r"(?:^|(?<=[?&]))([\w.%\[\]-]{1,64})=([^&#\s\"'<>]*)")
_ELEMENT = re.compile(r"<([\w:.-]{1,64})>([^<]*)")
_SIGNED_TOKEN = re.compile(r"(?<![\w-])eyJ[\w-]+\.[\w-]+\.[\w-]+")  # A JWT, as in OAuth's `assertion`.
_SHORTEST_SOUGHT, _SHORTEST_SOUGHT_KEY = 8, 16
"""A shorter one is masked only where its name shows it, since it may be ordinary data elsewhere."""


def write_har(
    path: Path, exchanges: Iterable[UpstreamExchange], secrets: Iterable[str] | Redactor = ()
) -> None:
    """Whole or not at all. Bodies must not be compressed. Raises FarmError."""
    whole = [exchange for exchange in exchanges if exchange.response.delivery == "whole"]
    known = secrets if isinstance(secrets, Redactor) else Redactor(secrets)
    seen = secrets_in_exchanges(whole)
    known.add(*seen)
    try:
        entries = [_entry(exchange, known) for exchange in whole]
    finally:
        known.remove(*seen)
    log = {"version": "1.2", "creator": {"name": "gauntlet-farm", "version": __version__}, "entries": entries}
    files.write(path, jsontext.dumps({"log": log}, indent=1) + b"\n")


def secrets_in_exchanges(exchanges: Iterable[UpstreamExchange]) -> set[str]:
    return {secret for each in exchanges for secret in _secrets_in(each) if len(secret) >= _SHORTEST_SOUGHT}


def _secrets_in(exchange: UpstreamExchange) -> Iterator[str]:
    """One that has a name in one place may be echoed without it in another."""
    request, response = exchange.request, exchange.response
    for name, value in (*request.headers, *response.headers):
        if name == "set-cookie":
            yield value.partition(";")[0].partition("=")[2]
        elif is_sensitive(name) and name != "www-authenticate":
            yield from secrets_in_headers([(name, value)])
    texts = [request.target, *(value for _, value in response.headers)]
    for body in (request.body, response.body):
        if (value := jsontext.loads_or_none(body)) is None:
            texts.append(body.decode(errors="replace"))
        for at, leaf in walk(value):
            if isinstance(leaf, str) and any(isinstance(step, str) and names_a_secret(step) for step in at):
                yield from () if leaf.startswith("http") else [leaf]
            elif isinstance(leaf, str):
                texts.append(leaf)
    for text in texts:
        for name, value in (*_PARAMETER.findall(text), *_ELEMENT.findall(text)):
            if names_a_secret(name) or (_is_secret_parameter(name) and len(value) >= _SHORTEST_SOUGHT_KEY):
                yield from (value, unquote_plus(value))
        yield from _SIGNED_TOKEN.findall(text)
        yield from secrets_in_json(_PARAMETER.sub("", text))


def _is_secret_parameter(name: str) -> bool:
    """In a URL, a plain `key` is often the API's."""
    return names_a_secret(name) or name.lower() == "key"


def _entry(exchange: UpstreamExchange, redact: Redactor) -> JsonObject:
    request, response = exchange.request, exchange.response
    began = datetime.fromtimestamp(time.time() - (exchange.at and time.monotonic() - exchange.at), UTC)
    sent = [(name, value if name in _KEPT_REQUEST_HEADERS else MASK) for name, value in request.headers]
    got = [(n, MASK if is_sensitive(n) else v) for n, v in response.headers if n not in _NOT_AS_SAVED]
    common = {"httpVersion": "HTTP/1.1", "cookies": [], "headersSize": -1, "bodySize": -1}
    target = _in_text(request.target, redact)
    return {
        "startedDateTime": began.isoformat(timespec="milliseconds"),
        "time": 0,
        "cache": {},
        "timings": {"send": 0, "wait": 0, "receive": 0},
        "request": {
            "method": request.method,
            "url": f"{request.scheme}://{request.host}{target}",
            "headers": _named(sent, redact),
            "queryString": _named(Request("", "", "", target).query, redact),
            **common,
            **_post_data(request, redact),
        },
        "response": {
            "status": response.status,
            "statusText": responses.get(response.status, ""),
            "headers": _named(got, redact),
            "redirectURL": _in_text(dict(got).get("location", ""), redact),
            "content": _content(response.body, dict(got).get("content-type", ""), redact),
            **common,
        },
    }


def _named(pairs: Headers, redact: Redactor) -> Sequence[JsonObject]:
    return [{"name": name, "value": _in_text(value, redact)} for name, value in pairs]


def _post_data(request: Request, redact: Redactor) -> JsonObject:
    """Only JSON and forms, which are all that matching reads, and in which a credential has a name."""
    kind = request.header("content-type")
    is_readable = jsontext.loads_or_none(request.body) is not None or (
        "urlencoded" in kind and request.body.isascii()
    )
    return {"postData": _content(request.body, kind, redact)} if is_readable else {}


def _content(body: bytes, kind: str, redact: Redactor) -> JsonObject:
    content: JsonObject = {"size": len(body), "mimeType": redact(kind)}
    if (value := jsontext.loads_or_none(body)) is not None:
        try:
            return content | {"text": jsontext.dumps(_in_json(value, redact)).decode()}
        except RecursionError:
            return content
    try:
        return content | {"text": _in_text(body.decode(), redact)}
    except UnicodeDecodeError:
        cleaned = redact(body.decode("latin-1")).encode("latin-1")
        return content | {"text": base64.b64encode(cleaned).decode(), "encoding": "base64"}


def _in_json(value: Json, redact: Redactor, is_secret: bool = False) -> Json:
    """It keeps its shape and types, so that the server still accepts it. A count of tokens is no secret."""
    if isinstance(value, dict):
        return {redact(k): _in_json(v, redact, is_secret or names_a_secret(k)) for k, v in value.items()}
    if isinstance(value, list):
        return [_in_json(item, redact, is_secret) for item in value]
    if isinstance(value, str):
        return MASK if is_secret and value else _in_text(value, redact)
    return (
        0
        if type(value) is int and (redact(str(value)) != str(value) or (is_secret and value > 99_999))
        else value
    )


def _in_text(text: str, redact: Redactor) -> str:
    text = _PARAMETER.sub(lambda m: f"{m[1]}={MASK}" if _is_secret_parameter(m[1]) else m[0], redact(text))
    return _ELEMENT.sub(lambda m: f"<{m[1]}>{MASK}" if m[2].strip() and names_a_secret(m[1]) else m[0], text)
