"""Requests that are valid JSON-RPC, and so must each be answered, however little sense they make."""

from collections.abc import Iterator

from farm.jsontext import Json
from workers.fuzz.probes.ground import Ground, probe, raw, without
from workers.fuzz.steps import NO_SUCH_NAME, Case, Step

_MAX_RESOURCES = 40
_LISTS = {
    "tools/list": "tools",
    "prompts/list": "prompts",
    "resources/list": "resources",
    "resources/templates/list": "resources",
}


def listings(ground: Ground) -> Iterator[Case]:
    opening = (Step("connect", session=1), Step("handshake", session=1))
    yield probe("handshake", "an ordinary start", *opening, Step("request", "tools/list", session=1))
    for method in _offered(ground):
        yield probe("listing", f"an ordinary {method}", Step("request", method))


def resources(ground: Ground) -> Iterator[Case]:
    for uri in ground.resources[:_MAX_RESOURCES]:
        read = Step("request", "resources/read", {"uri": uri})
        yield probe("resource", "reading a listed resource", read, subject=f"resource {uri}")


def odd_ids(ground: Ground) -> Iterator[Case]:
    for request_id in ("1", "", 'é"\\', "x" * 300, 0, -1, 2**31, 2**53 - 1):
        message = {**ground.message(), "id": request_id}
        yield probe("id", f"the id {raw(request_id).text[:24]}", raw(message, "reply"))


def unknown_names(ground: Ground) -> Iterator[Case]:
    for method in (NO_SUCH_NAME, f"tools/{NO_SUCH_NAME}", "constructor", "__class__"):
        step = Step("request", method, {}, forbidden_by="unknown-method")
        yield probe("unknown-method", f"the unknown method {method}", step)
    for capability, method in (("tools", "tools/call"), ("prompts", "prompts/get")):
        for name in (NO_SUCH_NAME, "__proto__", "") if f"{capability}/list" in _offered(ground) else ():
            step = Step("request", method, {"name": name, "arguments": {}})
            yield probe("unknown-name", f"{method} of the unknown name {name!r}", step)


def cursors(ground: Ground) -> Iterator[Case]:
    values: tuple[Json, ...] = ("not a cursor", "", "-1", "9" * 30, 7, None, {})
    for method in _offered(ground):
        for cursor in values:
            step = Step("request", method, {"cursor": cursor})
            yield probe("cursor", f"{method} with the cursor {raw(cursor).text}", step)


def odd_meta(ground: Ground) -> Iterator[Case]:
    """An SDK may take these for malformed messages, and ignore them."""
    meta = ground.message()["params"].get("_meta", {})
    values: list[Json] = [None, "text", [], {**meta, "progressToken": {}}, {**meta, "progressToken": "once"}]
    values += [without(meta, key) for key in meta] + [{**meta, key: 7} for key in meta]
    for value in values:
        message = ground.message()
        message["params"] = {**message["params"], "_meta": value}
        yield probe("meta", "an odd _meta", ground.damaged(message))


def odd_params(ground: Ground) -> Iterator[Case]:
    methods = ["tools/call"] + ["prompts/get"] * ("prompts" in ground.capabilities)
    methods += ["resources/read"] * ("resources" in ground.capabilities)
    mistyped: tuple[Json, ...] = (None, 7, [])
    for method in methods:
        yield probe(
            "params", f"{method} without params", raw(without(ground.message(method), "params"), "reply")
        )
        yield probe("params", f"{method} with empty params", Step("request", method, {}))
        for value in mistyped:
            key = "uri" if method == "resources/read" else "name"
            step = Step("request", method, {key: value})
            yield probe("params", f"{method} with {raw(value).text} as its {key}", step)
    for value in (*mistyped, "text"):
        yield probe(
            "params", f"{raw(value).text} as params", ground.damaged({**ground.message(), "params": value})
        )
    method, params = ground.ordinary
    if method == "tools/call":
        yield probe(
            "arguments", "a string as arguments", Step("request", method, {**params, "arguments": "text"})
        )


def _offered(ground: Ground) -> list[str]:
    return [method for method, needs in _LISTS.items() if needs == "tools" or needs in ground.capabilities]
