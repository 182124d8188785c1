"""Has the simulated upstream do what a step asks."""

import itertools
from dataclasses import replace
from urllib.parse import urlencode

from farm.jsontext import Json
from farm.meaning.contents import as_data
from farm.meaning.paging import page_field
from farm.upstream.faults import failure
from farm.upstream.messages import Request, Response
from farm.upstream.simulation import Fault
from workers.fuzz.cases.upstream import CANARY_HOST, MOST_REQUESTS, Mishap, asks_for_a_token

_FAILURES = {
    Mishap.UNAUTHORIZED: "401",
    Mishap.RATE_LIMITED: "429",
    Mishap.BROKEN: "500",
    Mishap.PAGE: "garbage",
    Mishap.EMPTY: "empty",
    Mishap.CUT: "cut",
    Mishap.GATEWAY_AFTER_WRITE: "502",
    Mishap.RESET_AFTER_WRITE: "reset",
    Mishap.SILENT: "stall",
}
_ONLY_WRITES = (Mishap.GATEWAY_AFTER_WRITE, Mishap.RESET_AFTER_WRITE)
_ITEMS_PER_PAGE = 50
"""So that a server which stops at a number of items gets there."""
_LARGEST_REPEATED_BYTES = 4096
_DEEPEST = _MOST_LINKED = 8


def fault_for(mishap: Mishap) -> Fault:
    """It lets go after so many requests that a server has no bound, which spares a restart."""
    numbers = itertools.count(1)
    linked: set[str] = set()

    def fault(request: Request, good: Response) -> Response | None:
        if asks_for_a_token(request) or (number := next(numbers)) > MOST_REQUESTS:
            return None
        if mishap in _FAILURES:
            is_spared = mishap in _ONLY_WRITES and request.method in ("GET", "HEAD")
            return None if is_spared else failure(_FAILURES[mishap], good)
        value = as_data(good.body.decode(errors="replace"))
        if mishap in (Mishap.NULLS, Mishap.GAPS):
            poorer = _without_values(value, mishap is Mishap.NULLS)
            return None if poorer == value else Response.of_json(poorer, good.status)
        is_foreign = mishap is Mishap.FOREIGN_LINK
        has_its_link = is_foreign and (request.path in linked or number > _MOST_LINKED)
        if value is None or request.host == CANARY_HOST or has_its_link:
            return None
        linked.add(request.path)
        query = urlencode([*(each for each in request.query if each[0] != "page"), ("page", number + 1)][:20])
        link = f"{request.scheme}://{CANARY_HOST if is_foreign else request.host}{request.path}?{query}"
        is_small = len(good.body) <= _LARGEST_REPEATED_BYTES
        page = Response.of_json(_leading_on(value, link, is_small and not is_foreign), good.status)
        return replace(page, headers=(*page.headers, ("link", f'<{link}>; rel="next"')))

    return fault


def _without_values(value: Json, as_nulls: bool, depth: int = 0) -> Json:
    """Lists, and the objects that hold them, stay: an API seldom changes those."""
    if isinstance(value, list):
        return [_without_values(item, as_nulls, depth + 1) for item in value]
    if not isinstance(value, dict) or depth > _DEEPEST:
        return value
    kept = {
        name: _without_values(member, as_nulls, depth + 1)
        for name, member in value.items()
        if isinstance(member, list | bool) or (depth == 0 and isinstance(member, dict))
    }
    return dict.fromkeys(value) | kept if as_nulls else kept


def _leading_on(value: Json, link: str, fills: bool, depth: int = 0) -> Json:
    """The link serves as a cursor too. A reply that learning grew has no such field, so it gets the usual ones."""
    if isinstance(value, list):
        return (value * _ITEMS_PER_PAGE)[:_ITEMS_PER_PAGE] if fills else value
    if not isinstance(value, dict) or depth > _DEEPEST:
        return value
    onward = {"next": link, "has-more": True, "is-last": False}
    page = {name: _leading_on(member, link, fills, depth + 1) for name, member in value.items()}
    fields = {name: field for name in value if (field := page_field(name)) in onward}
    page |= {
        name: onward[field] for name, field in fields.items() if not isinstance(value[name], dict | list)
    }
    if depth or fields:
        return page
    links = dict.fromkeys(("next", "next_page", "next_cursor", "nextCursor", "nextPageToken"), link)
    nested = {name: {"next": link, "next_cursor": link} for name in ("links", "meta", "response_metadata")}
    return links | nested | {"has_more": True, "hasMore": True} | page
