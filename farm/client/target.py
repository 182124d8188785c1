"""Where a server is, and how to reach it. Plain values that can be sent to another process."""

import base64
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Literal, TypeAlias, get_args
from urllib.parse import unquote, urlsplit

from farm import redaction
from farm.client.tls import Tls
from farm.errors import FarmError
from farm.protocol.headers import TOKEN
from farm.protocol.revisions import check_revision
from farm.sandbox.bytecode import BytecodeCache
from farm.sandbox.launch import read_address
from farm.sandbox.plan import Method
from farm.upstream.settings import UpstreamSettings

Engine: TypeAlias = Literal["auto", "fast", "httpx"]

LOOPBACK = ("localhost", "127.0.0.1", "::1", "0.0.0.0")
# A password may hold a "/", "?" or "#" that was not escaped. What follows a host's colon is a port.
_LOGIN = re.compile(r"^(\w+://)[^/?#:@\[]*:(?!\d*(?:[/?#]|$)).*@")
_OUR_HEADERS = {"content-length", "transfer-encoding", "mcp-method", "mcp-name", "mcp-protocol-version"}


@dataclass(frozen=True, slots=True)
class ToolFilter:
    """The tools that a client's config file lets through. Jobs heed it, and a bare `Client` does not."""

    included: frozenset[str] | None = None
    excluded: frozenset[str] = frozenset()
    rules: tuple[tuple[str, bool], ...] = ()
    """Glob patterns for `prefix` and a tool's name, and whether each allows it. The last that matches decides."""
    prefix: str = ""

    def allows(self, tool: str) -> bool:
        ruling = (
            allowed for pattern, allowed in reversed(self.rules) if fnmatchcase(self.prefix + tool, pattern)
        )
        return (
            next(ruling, True)
            and tool not in self.excluded
            and (self.included is None or tool in self.included)
        )


@dataclass(frozen=True, repr=False)
class Stdio:
    """A server to launch."""

    command: Sequence[str]
    env: Mapping[str, str] = field(default_factory=dict)
    """Added to the environment."""
    cwd: str | None = None
    protocol: str | None = None
    """A revision to insist on. By default it is detected."""
    inherit_env: bool = True
    sandbox: bool | Method | None = None
    """`True` takes the best method that holds, and a name insists on one. With None, a job contains the
    server where it can, and a bare `Client` does not."""
    allow_hosts: Sequence[str] = field(default=(), kw_only=True)
    """What it may really reach from a sandbox, as `--allow-host` takes them."""
    our_sockets: Sequence[str] = field(default=(), kw_only=True)
    """Unix sockets of ours that it may reach."""
    upstream: UpstreamSettings | None = field(default=None, kw_only=True)
    """In a sandbox, how its other HTTP requests are answered. A job sets it; with None they are blocked."""
    bytecode: BytecodeCache | None = field(default=None, kw_only=True, compare=False)
    tool_filter: ToolFilter = field(default=ToolFilter(), kw_only=True)

    def __post_init__(self) -> None:
        if isinstance(self.command, str) or not self.command or not self.command[0]:
            raise FarmError("The server's command must be a list: the program, then its arguments.")
        if self.sandbox not in (None, False, True, *get_args(Method)):
            methods = ", ".join(map(repr, get_args(Method)))
            raise FarmError(f"sandbox must be True, False or one of {methods}, not {self.sandbox!r}.")
        for host in self.allow_hosts:
            read_address(host)
        check_revision(self.protocol)

    @property
    def launch(self) -> "Stdio":
        return self

    @property
    def is_contained(self) -> bool:
        """Its files are thrown away, and it reaches no host."""
        return bool(self.sandbox) and not self.allow_hosts

    def in_sandbox_of(self, other: "Stdio") -> "Stdio":
        return replace(
            self,
            sandbox=other.sandbox,
            allow_hosts=other.allow_hosts,
            upstream=other.upstream,
            bytecode=other.bytecode,
        )

    def environment(self) -> dict[str, str]:
        return {**(os.environ if self.inherit_env else {}), **self.env}

    def secrets(self) -> Iterator[str]:
        yield from redaction.secrets_in_environment(self.environment())
        yield from redaction.secrets_in_command(self.command)

    def __repr__(self) -> str:
        return shlex.join(map(redaction.Redactor(self.secrets()), self.command))  # Quoting would hide one.


@dataclass(frozen=True, repr=False)
class Http:
    """A server at a URL."""

    url: str
    headers: Mapping[str, str] = field(default_factory=dict)
    tls: Tls = field(default_factory=Tls)
    engine: Engine = "auto"
    protocol: str | None = None
    """A revision to insist on. By default it is detected."""
    sse: bool = False
    """Use the older HTTP+SSE transport. By default that is the last thing tried."""
    tool_filter: ToolFilter = field(default=ToolFilter(), kw_only=True)
    cookies: bool = field(default=False, kw_only=True)
    """Send back those that the server sets, as the Python client does and the TypeScript client does not."""
    redirects_to: str | None = field(default=None, kw_only=True)
    """Where a client found that `url` leads."""
    launch: Stdio | None = field(default=None, kw_only=True)
    """What to start, which will listen at `url`. None for a server that is already running."""

    def __post_init__(self) -> None:
        check_url(self.url)
        check_revision(self.protocol)
        for name, value in self.headers.items():
            check_header(name, value)
        if self.launch and origin(self.url)[1] not in LOOPBACK:
            raise FarmError(
                f"A launched server listens on this machine, so its URL names localhost, not {self!r}."
            )

    def all_headers(self) -> dict[str, str]:
        """The headers given, and Basic authorization if the URL holds a user."""
        parts = urlsplit(self.url)
        if parts.username is None:
            return dict(self.headers)
        login = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
        return {"Authorization": f"Basic {base64.b64encode(login.encode()).decode()}", **self.headers}

    def secrets(self) -> Iterator[str]:
        yield from redaction.secrets_in_headers(self.all_headers().items())
        yield from redaction.secrets_in_url(self.url)
        yield from self.launch.secrets() if self.launch else ()

    def __repr__(self) -> str:
        return _shown(self.url)


Target: TypeAlias = Stdio | Http


def with_launch(target: Target, launch: Stdio) -> Target:
    return launch if isinstance(target, Stdio) else replace(target, launch=launch)


def public_url(url: str) -> str:
    """Without the user, password and query, where credentials tend to be."""
    url = _LOGIN.sub(r"\1", url)
    return re.sub(r"(^|//)[^/]*@", r"\1", re.split("[?#]", url)[0])


def _shown(url: str) -> str:
    return redaction.Redactor(redaction.secrets_in_url(url))(public_url(url))


def origin(url: str) -> tuple[str, str, int]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)


def check_url(url: str) -> None:
    try:
        scheme, host, _ = origin(url)
        host.encode("idna")
    except ValueError:
        raise FarmError(f"{_shown(url)!r} is not a URL: its host or port is malformed.") from None
    if scheme not in ("http", "https") or not host or not url.isprintable() or " " in host:
        raise FarmError(f"{_shown(url)!r} is not an HTTP URL. For example: http://localhost:8000/mcp.")


def check_header(name: str, value: str) -> None:
    # Neither part is quoted back unless it is surely a name: a slip can put a secret in either.
    if not TOKEN.fullmatch(name):
        raise FarmError("A header's name may hold only letters, digits and hyphens, as in 'Name: value'.")
    if not value.replace("\t", " ").isprintable():
        raise FarmError(f"The value of the header {name} holds a line break or another control character.")
    if name.lower() in _OUR_HEADERS:
        raise FarmError(f"The header {name} is set by the client and cannot be given.")
