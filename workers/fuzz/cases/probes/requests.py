"""Requests that are valid JSON-RPC, and so must each be answered, however little sense they make."""

from collections.abc import Iterator

from msgspec.structs import replace

from farm.jsontext import Json
from workers.fuzz.cases.probes.context import ProbeContext, probe, raw, without
from workers.fuzz.cases.steps import NO_SUCH_NAME, Case, CaseKind, Step

_MAX_RESOURCES = 40
_MAX_PROGRESS_TOOLS = 24
_PROGRESS_SECS = (0.15, 0.1, 1)
_CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"
_LISTS = {
    "tools/list": "tools",
    "prompts/list": "prompts",
    "resources/list": "resources",
    "resources/templates/list": "resources",
}


def listings(context: ProbeContext) -> Iterator[Case]:
    for method in ["server/discover"] * context.modern + _offered(context):
        yield probe("listing", f"an ordinary {method}", Step("request", method))


def resources(context: ProbeContext) -> Iterator[Case]:
    for uri in context.resources[:_MAX_RESOURCES]:
        read = Step("request", "resources/read", {"uri": uri})
        yield probe(
            "resource", "reading a listed resource", read, subject=f"resource {uri}", kind=CaseKind.RESOURCE
        )


def odd_ids(context: ProbeContext) -> Iterator[Case]:
    for request_id in ("1", "", 'é"\\', "x" * 300, 0, -1, 2**31, 2**53 - 1):
        message = {**context.message(), "id": request_id}
        yield probe("id", f"the id {raw(request_id).text[:24]}", raw(message, "reply"))


def unknown_names(context: ProbeContext) -> Iterator[Case]:
    for method in (NO_SUCH_NAME, f"tools/{NO_SUCH_NAME}", "constructor", "__class__"):
        step = Step("request", method, {}, forbidden_by="unknown-method")
        yield probe("unknown-method", f"the unknown method {method}", step)
    for capability, method in (("tools", "tools/call"), ("prompts", "prompts/get")):
        for name in (NO_SUCH_NAME, "__proto__", "") if f"{capability}/list" in _offered(context) else ():
            step = Step("request", method, {"name": name, "arguments": {}}, forbidden_by="unknown-name")
            yield probe("unknown-name", f"{method} of the unknown name {name!r}", step)
    # Only this revision has a MUST for it.
    if context.modern and "resources" in context.capabilities:
        params = {"uri": f"gauntlet-farm://{NO_SUCH_NAME}"}
        step = Step("request", "resources/read", params, forbidden_by="unknown-name")
        yield probe("unknown-name", "reading a resource that does not exist", step)


def progress(context: ProbeContext) -> Iterator[Case]:
    calls = [(call.plan, call.arguments) for call in context.slow_calls(_PROGRESS_SECS) if call.plan.wait]
    calls += [(plan, plan.base) for plan in context.plans[:_MAX_PROGRESS_TOOLS] if not plan.wait]
    for token, (plan, arguments) in enumerate(calls):
        step = plan.step(arguments)
        step = replace(step, params={**step.params, "_meta": {"progressToken": token}})
        yield probe("progress", f"a call of {plan.subject.name} with a progress token", *plan.setup, step)


def cursors(context: ProbeContext) -> Iterator[Case]:
    values: tuple[Json, ...] = ("not a cursor", "", "-1", "9" * 30, 7, None, {})
    for method in _offered(context):
        for cursor in values:
            step = Step("request", method, {"cursor": cursor})
            yield probe("cursor", f"{method} with the cursor {raw(cursor).text}", step)


def odd_meta(context: ProbeContext) -> Iterator[Case]:
    """An SDK may take these for malformed messages, and ignore them."""
    meta = context.message()["params"].get("_meta", {})
    values: list[Json] = [None, "text", [], {**meta, "progressToken": {}}, {**meta, "progressToken": "once"}]
    values += [without(meta, key) for key in meta] + [{**meta, key: 7} for key in meta]
    for value in values:
        message = context.message()
        message["params"] = {**message["params"], "_meta": value}
        required = isinstance(value, dict) and _CAPABILITIES in meta and _CAPABILITIES not in value
        step = replace(context.damaged(message), forbidden_by="missing-meta" * required)
        yield probe("meta", "an odd _meta", step)


def odd_params(context: ProbeContext) -> Iterator[Case]:
    for description, step in _with_odd_params(context):
        yield probe("params", description, step, kind=CaseKind.PARAMS)


def odd_arguments(context: ProbeContext) -> Iterator[Case]:
    method, params = context.ordinary
    if method == "tools/call":
        step = Step("request", method, {**params, "arguments": "text"})
        yield probe("arguments", "a string as arguments", step, kind=CaseKind.PARAMS)


def _with_odd_params(context: ProbeContext) -> Iterator[tuple[str, Step]]:
    methods = ["tools/call"] + ["prompts/get"] * ("prompts" in context.capabilities)
    methods += ["resources/read"] * ("resources" in context.capabilities)
    mistyped: tuple[Json, ...] = (None, 7, [])
    for method in methods:
        yield f"{method} without params", raw(without(context.message(method), "params"), "reply")
        yield f"{method} with empty params", Step("request", method, {})
        for value in mistyped:
            key = "uri" if method == "resources/read" else "name"
            yield f"{method} with {raw(value).text} as its {key}", Step("request", method, {key: value})
    for value in (*mistyped, "text"):
        yield f"{raw(value).text} as params", context.damaged({**context.message(), "params": value})


def _offered(context: ProbeContext) -> list[str]:
    return [method for method, needs in _LISTS.items() if needs == "tools" or needs in context.capabilities]
