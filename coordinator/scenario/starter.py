"""A first scenario for a server. Its names and values are untrusted, and stay text."""

import json
import re
from collections.abc import Iterator

from coordinator.reports.listing import ListedTool, Listing
from farm import jsontext
from farm.jsontext import Json, JsonObject
from farm.protocol.messages import as_list, as_object
from workers.calls.templates import escape

_MOST_RESOURCES = 20
_LONGEST_SAMPLE = 400

_MARK = "\ngenerated: true  # Delete this line to let these calls write outside a sandbox."
_HEAD = """\
# A scenario for {server}. Run it with: gauntlet-farm storm --scenario FILE ...
# A call with no args gets generated ones. A call can also have:
#   weight: 5                    its share of the turns (default 1)
#   think_ms: [50, 200]          a pause after it
#   expect: {{contains: ok}}       checks on its reply
#   gates: {{p95_ms: 100}}         limits for its row
format: 1{mark}

calls:"""

_LEARNED_HEAD = """\
# Calls that {server} carried out. Run them with: gauntlet-farm storm --scenario FILE ..., or with fuzz.
# setup is made once in each session. ${{tag}} is new in each session, and ${{n}} in each turn.
format: 1{mark}"""

_TAIL = """
# gates:                         # For each row.
#   p95_ms: 250
#   error_rate_pct: 1

# stages:                        # Calls per second, whatever the server does.
#   - {secs: 10, rate: 0, to: 100}
#   - {secs: 30, rate: 100}
"""


def starter_scenario(listing: Listing, as_json: bool) -> bytes:
    if listing.scenario and "calls" in listing.scenario:
        if as_json:
            return jsontext.dumps(listing.scenario, indent=2) + b"\n"
        head = _LEARNED_HEAD.format(mark=_MARK, server=_flow_style(listing.server.name))
        return "\n".join([head, *_yaml_learned(listing, listing.scenario), _TAIL]).encode()
    writes = any(tool.called and tool.may_write for tool in listing.tools)
    if as_json:
        mark = {"generated": True} if writes else {}
        calls = [_tool_call(tool, listing) for tool in listing.tools if tool.called]
        calls += [{"resource": escape(each["uri"])} for each in listing.resources[:_MOST_RESOURCES]]
        calls += [{"prompt": each["name"]} for each in listing.prompts]
        return jsontext.dumps({"format": 1, **mark, "calls": calls}, indent=2) + b"\n"
    head = _HEAD.format(mark=_MARK * writes, server=_flow_style(listing.server.name))
    return "\n".join([head, *_yaml_calls(listing), _TAIL]).encode()


def _tool_call(tool: ListedTool, listing: Listing) -> JsonObject:
    """A lone sample was given with --args, or is all that the schema allows, unless it is a guess."""
    guessed = any(
        warning.code == "bad-schema" and warning.message.startswith(f"{tool.tool}: ")
        for warning in listing.warnings
    )
    is_fixed = len(tool.arguments) == 1 and tool.arguments[0] and not guessed
    return {"tool": tool.tool, "args": escape(tool.arguments[0])} if is_fixed else {"tool": tool.tool}


def _yaml_calls(listing: Listing) -> Iterator[str]:
    for tool in listing.tools:
        if not tool.called:
            yield f"  # Skipped: {_spelled_out(tool.reason or '')}."
            yield f"  # - tool: {_name(tool.tool)}"
            continue
        yield f"  - tool: {_name(tool.tool)}"
        if fixed := _tool_call(tool, listing).get("args"):
            yield f"    args: {_flow_style(fixed)}"
        else:
            yield from _sample(escape(next(filter(None, tool.arguments), None)))
    for resource in listing.resources[:_MOST_RESOURCES]:
        yield f"  - resource: {_flow_style(escape(resource['uri']))}"
    if len(listing.resources) > _MOST_RESOURCES:
        yield f"  # These are the first {_MOST_RESOURCES} of {len(listing.resources):,} resources."
    for prompt in listing.prompts:
        yield f"  - prompt: {_name(prompt['name'])}"
        names = (as_object(argument).get("name") for argument in as_list(prompt.get("arguments")))
        yield from _sample({name: "example" for name in names if isinstance(name, str)})


def _yaml_learned(listing: Listing, scenario: JsonObject) -> Iterator[str]:
    for key in (key for key in ("setup", "calls", "teardown") if key in scenario):
        yield f"\n{key}:"
        for entry in scenario[key]:
            yield from _yaml_entry(entry, "  ")
        for tool in (tool for tool in listing.tools if key == "calls" and not tool.reached):
            why = f"Not reached. It said: {tool.why_not}" if tool.called else f"Skipped: {tool.reason}."
            yield f"  # {_spelled_out(why)}"
            yield f"  # - tool: {_name(tool.tool)}"
            yield from (
                f"  #   args: {_flow_style(escape(each))}"[:_LONGEST_SAMPLE] for each in tool.arguments[:1]
            )


def _yaml_entry(entry: JsonObject, indent: str) -> Iterator[str]:
    if "steps" in entry:
        yield f"{indent}- steps:"
        for step in entry["steps"]:
            yield from _yaml_entry(step, indent + "    ")
        return
    yield f"{indent}- tool: {_name(entry['tool'])}"
    yield from (f"{indent}  {key}: {_flow_style(value)}" for key, value in entry.items() if key != "tool")


def _sample(arguments: JsonObject | None) -> Iterator[str]:
    if arguments and len(text := _flow_style(arguments)) <= _LONGEST_SAMPLE:
        yield f"    # args: {text}"


def _name(name: str) -> str:
    is_plain = re.fullmatch(r"[A-Za-z_][A-Za-z0-9_.-]*", name) and name.lower() not in (
        "null",
        "true",
        "false",
    )
    return name if is_plain else _flow_style(name)


def _flow_style(value: Json) -> str:
    """On one line, so that it can stand in a comment."""
    return _spelled_out(
        re.sub(r"(,)?\n *", lambda end: ", " if end[1] else "", jsontext.dumps(value, indent=1).decode())
    )


def _spelled_out(text: str) -> str:
    return "".join(each if each.isprintable() else json.dumps(each)[1:-1] for each in text)
