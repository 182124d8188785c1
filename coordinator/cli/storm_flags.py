"""The flags that `storm` and `capacity` share."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from coordinator.cli.flags import CALLS, flag
from farm import jsontext
from farm.errors import FarmError
from farm.jsontext import JsonObject

LOAD, GATES, WATCH = "Load", "Gates, applied to each tool", "Watch and trace"

Args = Annotated[
    list[str] | None, flag(CALLS, "Arguments in place of generated ones. Repeatable.", metavar="'TOOL={...}'")
]


@dataclass(frozen=True, kw_only=True)
class TrafficFlags:
    args: Args = None
    scenario: Annotated[Path | None, flag(CALLS, "What to call, in YAML or JSON.", metavar="FILE")] = None
    learn: Annotated[
        bool | None,
        flag(
            CALLS,
            "Find calls that work first. Default: on, except with --requests or --scenario.",
            "--learn/--no-learn",
        ),
    ] = None
    sessions: Annotated[
        Literal["shared", "connection", "call"] | None,
        flag(
            CALLS,
            "A session that an actor's calls share (shared), or one per connection or call.",
            metavar="MODE",
        ),
    ] = None
    concurrency: Annotated[
        int | None, flag(LOAD, "Calls in flight: 8 per actor. At a fixed rate, a cap on them.", metavar="N")
    ] = None
    arrivals: Annotated[
        Literal["even", "poisson"] | None,
        flag(LOAD, "At a fixed rate: even (default) or poisson.", metavar="KIND"),
    ] = None
    threshold_p95_ms: Annotated[float | None, flag(GATES, "Fail if a tool's p95 is higher.", metavar="X")] = (
        None
    )
    threshold_p99_ms: Annotated[float | None, flag(GATES, "Fail if a tool's p99 is higher.", metavar="X")] = (
        None
    )
    threshold_first_progress_ms: Annotated[
        float | None, flag(GATES, "The highest p95 until a call's first progress, or its reply.", metavar="X")
    ] = None
    max_error_rate: Annotated[
        float | None, flag(GATES, "Fail if more of a tool's calls are errors.", metavar="PCT")
    ] = None
    prometheus: Annotated[
        str | None,
        flag(WATCH, "Serve live metrics, on loopback unless a host is given.", metavar="[HOST:]PORT"),
    ] = None
    otlp: Annotated[
        str | None, flag(WATCH, "Push live metrics to an OpenTelemetry collector.", metavar="URL")
    ] = None
    traceparent: Annotated[bool, flag(WATCH, "Send a W3C trace context with each call.", "--traceparent")] = (
        False
    )
    calls_log: Annotated[Path | None, flag(WATCH, "Write a JSON line for each call.", metavar="FILE")] = None

    def as_options(self) -> dict[str, Any]:
        return {**vars(self), "args": read_args(self.args)}


def read_args(given: list[str] | None) -> dict[str, JsonObject]:
    arguments: dict[str, JsonObject] = {}
    for text in given or ():
        parts = re.fullmatch(r"(.+?)=\s*(\{.*)", text, re.S)
        if not parts:
            raise FarmError(
                """--args takes a tool's name and a JSON object, as in: --args 'echo={"text": "hi"}'"""
            )
        name = parts[1].strip()
        if name in arguments:
            raise FarmError(
                f"--args is given twice for {name}. A scenario can call one tool in several ways."
            )
        try:
            arguments[name] = jsontext.loads(parts[2])
        except ValueError as error:
            raise FarmError(
                f"--args for {name} is not JSON: {error}. JSON needs double quotes, as in '{name}={{\"id\": 1}}'"
            ) from None
    return arguments
