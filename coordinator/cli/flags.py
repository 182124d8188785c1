"""The flags that several commands share. Light to import, since --help needs them all."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import typer

T = TypeVar("T")

TARGET, CREDENTIALS, CALLS, FARM, REPORTS = "Target", "Credentials and TLS", "Calls", "Farm", "Reports"


def flag(panel: str, text: str, *names: str, metavar: str | None = None, **more: Any) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, rich_help_panel=panel, **more)


def _read_seed(text: str) -> int:
    try:
        return int(str(text), 16 if str(text).lower().startswith("0x") else 10)
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not a whole number, such as 7 or 0xC0FFEE") from None


@dataclass(frozen=True, kw_only=True)
class ServerFlags:
    command: Annotated[
        list[str] | None,
        typer.Argument(metavar="[-- COMMAND...]", help="The server to launch, with --stdio or --http."),
    ] = None
    http: Annotated[str | None, flag(TARGET, "A server's HTTP endpoint.", metavar="URL")] = None
    stdio: Annotated[bool, flag(TARGET, "Launch the command after --.", "--stdio")] = False
    config: Annotated[
        Path | None, flag(TARGET, "An editor's or client's MCP servers file.", metavar="FILE")
    ] = None
    server: Annotated[str | None, flag(TARGET, "Which server of --config.", metavar="NAME")] = None
    env: Annotated[
        list[str] | None, flag(TARGET, "For a launched server. Repeatable.", metavar="NAME=VALUE")
    ] = None
    cwd: Annotated[str | None, flag(TARGET, "A launched server's directory.", metavar="DIR")] = None
    sandbox: Annotated[
        bool | None,
        flag(TARGET, "Contain a launched server. Default: where that can be done.", "--sandbox/--no-sandbox"),
    ] = None
    allow_host: Annotated[
        list[str] | None,
        flag(TARGET, "Let a sandboxed server really reach this. Repeatable.", metavar="HOST[:PORT]"),
    ] = None
    protocol: Annotated[str | None, flag(TARGET, "An MCP revision. Default: detect.", metavar="REVISION")] = (
        None
    )
    http_engine: Annotated[
        Literal["auto", "fast", "httpx"],
        flag(TARGET, "auto is fast, or httpx where a proxy applies.", metavar="ENGINE"),
    ] = "auto"
    timeout_ms: Annotated[float, flag(TARGET, "For each call.", metavar="N")] = 5000
    connect_timeout_secs: Annotated[float, flag(TARGET, "For starting and connecting.", metavar="S")] = 30
    header: Annotated[list[str] | None, flag(CREDENTIALS, "Repeatable.", metavar="'NAME: VALUE'")] = None
    bearer_env: Annotated[str | None, flag(CREDENTIALS, "A variable that holds a token.", metavar="VAR")] = (
        None
    )
    token_command: Annotated[
        str | None, flag(CREDENTIALS, "Prints a token; run again when that expires.", metavar="COMMAND")
    ] = None
    oauth_client_id: Annotated[
        str | None, flag(CREDENTIALS, "Use OAuth client credentials.", metavar="ID")
    ] = None
    oauth_client_secret_env: Annotated[
        str | None, flag(CREDENTIALS, "A variable that holds the secret.", metavar="VAR")
    ] = None
    oauth_token_url: Annotated[str | None, flag(CREDENTIALS, "Where to get tokens.", metavar="URL")] = None
    oauth_issuer: Annotated[
        str | None, flag(CREDENTIALS, "Or the issuer, to discover that URL from.", metavar="URL")
    ] = None
    oauth_scope: Annotated[str | None, flag(CREDENTIALS, "Scopes to ask for.", metavar="SCOPES")] = None
    identities: Annotated[
        Path | None, flag(CREDENTIALS, "A CSV with a user in each row: token, header:NAME.", metavar="FILE")
    ] = None
    oauth_audience: Annotated[
        str | None, flag(CREDENTIALS, "The API's identifier, as Auth0 needs.", metavar="ID")
    ] = None
    oauth_resource: Annotated[
        str | None, flag(CREDENTIALS, "Default: the server's URL. none sends none.", metavar="URI")
    ] = None
    ca_cert: Annotated[Path | None, flag(CREDENTIALS, "A private CA, in PEM.", metavar="FILE")] = None
    client_cert: Annotated[
        Path | None, flag(CREDENTIALS, "A client certificate, in PEM.", metavar="FILE")
    ] = None
    client_key: Annotated[Path | None, flag(CREDENTIALS, "Its key, if in another file.", metavar="FILE")] = (
        None
    )
    insecure: Annotated[
        bool, flag(CREDENTIALS, "Don't check the MCP server's certificate.", "--insecure")
    ] = False
    quiet: Annotated[bool, flag(REPORTS, "No progress.", "--quiet")] = False


@dataclass(frozen=True, kw_only=True)
class ToolFlags:
    tool: Annotated[list[str] | None, flag(CALLS, "Call only this tool. Repeatable.", metavar="NAME")] = None
    allow_writes: Annotated[
        bool,
        flag(CALLS, "The data is scratch: call tools that may write, if not contained.", "--allow-writes"),
    ] = False
    include_destructive: Annotated[
        bool, flag(CALLS, "As --allow-writes, with the destructive tools too.", "--include-destructive")
    ] = False
    read_only: Annotated[bool, flag(CALLS, "Call only tools marked readOnlyHint.", "--read-only")] = False
    seed: Annotated[int, flag(CALLS, "For generated arguments.", metavar="N", parser=_read_seed)] = 0xC0FFEE
    error_text: Annotated[
        str | None, flag(CALLS, "Also marks a successful reply as an error.", metavar="REGEX")
    ] = None
    no_error_text: Annotated[
        bool, flag(CALLS, "Don't look for errors in reply text, except by --error-text.", "--no-error-text")
    ] = False


@dataclass(frozen=True, kw_only=True)
class LearningFlags(ToolFlags):
    min_reach: Annotated[
        float | None, flag(CALLS, "Fail unless this share of the tools really succeed.", metavar="PCT")
    ] = None
    learn_secs: Annotated[float, flag(CALLS, "Time limit for finding calls that work.", metavar="S")] = 60


@dataclass(frozen=True, kw_only=True)
class FarmFlags:
    actors: Annotated[
        int | None, flag(FARM, "Worker processes. Default: as many cores as the job can use.", metavar="N")
    ] = None
    address: Annotated[
        str | None, flag(FARM, "A Ray cluster. Default: RAY_ADDRESS.", "--address", metavar="ADDRESS")
    ] = None
    cluster_wait_secs: Annotated[float, flag(FARM, "How long actors may take to start.", metavar="S")] = 120


JsonFile = Annotated[
    Path | None, flag(REPORTS, "Write JSON; - is standard output.", "--json", metavar="FILE")
]


@dataclass(frozen=True, kw_only=True)
class ReportFlags:
    json: JsonFile = None
    junit: Annotated[Path | None, flag(REPORTS, "Write JUnit XML.", metavar="FILE")] = None
    html: Annotated[Path | None, flag(REPORTS, "Write one page that works offline.", metavar="FILE")] = None
    markdown: Annotated[Path | None, flag(REPORTS, "Write a summary for a CI job.", metavar="FILE")] = None


def with_flag_groups(command: Callable[..., T]) -> Callable[..., T]:
    """Lets a command take a dataclass of flags as one parameter, which typer cannot."""
    parameters = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {
        p.name: p.annotation for p in parameters if dataclasses.is_dataclass(p.annotation)
    }
    flat = [
        part.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for p in parameters
        for part in (inspect.signature(p.annotation).parameters.values() if p.name in groups else [p])
    ]

    @functools.wraps(command)
    def run(**values: Any) -> T:
        made = {
            name: group(**{field.name: values.pop(field.name) for field in dataclasses.fields(group)})
            for name, group in groups.items()
        }
        return command(**made, **values)

    run.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in flat}
    return run
