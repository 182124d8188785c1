"""What an agent says: a JSON line as it starts, one for each request, and one as its server exits."""

from typing import Annotated, Literal, NamedTuple, TypeAlias

import msgspec

Constant: TypeAlias = str | int | float


class CodePoint(NamedTuple):
    """A place in the server's own code that has run."""

    file: str
    line: int
    branch: int
    """0 for the line itself. Any other number is a branch within it."""


class CodeSite(msgspec.Struct, frozen=True):
    file: str
    """The `name` of an outline."""
    path: str
    line: int
    function: str
    code: str
    """The line's text, which stays the same when lines are added above it."""


class Raised(msgspec.Struct, frozen=True):
    """An exception that passed through the server's own code."""

    types: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]
    """Its class, then the classes that it extends."""
    message: str
    at: CodeSite
    """The innermost of the server's own frames."""
    deliberate: bool
    """That line is a `raise` or a `throw`."""
    in_library: bool
    """It came out of a call that the line makes."""
    fate: Literal["escaped", "caught", "expected"]
    """It left the server's own code, or a catch-all there took it, or a handler that names its class did."""


class SinkCall(msgspec.Struct, frozen=True):
    """Marked text that the server ran, or opened as a path."""

    kind: Literal["sql", "command", "code", "path"]
    text: str
    at: CodeSite | None
    cwd: str
    root: str | None = None
    """Of a path, added by the worker: the folder that it should have stayed in, if there is one."""


class Function(msgspec.Struct, frozen=True):
    name: str
    line: int
    first: int
    last: int
    """Of its body."""


class Outline(msgspec.Struct, frozen=True):
    """One file of the server's own code."""

    name: str
    """The same on every launch and machine, which its path need not be."""
    path: str
    lines: frozenset[int]
    """Those that count."""
    continued: dict[int, int] = {}
    """For each later line of a statement, its first."""
    functions: tuple[Function, ...] = ()
    constants: dict[int, tuple[Constant, ...]] = {}
    names: dict[int, tuple[str, ...]] = {}
    """By line, as `constants` are."""
    definitions: dict[str, tuple[Constant, ...]] = {}
    """The constants that names stand for."""


class Activity(msgspec.Struct, frozen=True):
    """What happened inside since the agent was last asked."""

    reached: tuple[CodePoint, ...] = ()
    """For the first time in this process."""
    raised: tuple[Raised, ...] = ()
    sinks: tuple[SinkCall, ...] = ()


class AgentMessage(Activity, frozen=True):
    runtime: str = ""
    problem: str = ""
    """Why it cannot work, or could not answer."""
    units: dict[str, frozenset[int]] = {}
    """For `find`: each package or project that is loaded, and the words that it holds, by their number."""
    entry: str = ""
    """For `find`: the unit of the script that was started."""
    files: tuple[Outline, ...] = ()
    """For `outline`."""
