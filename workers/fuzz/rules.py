"""Everything that can be reported: its kind, its severity, where the spec says so, and how to mend it."""

from dataclasses import dataclass
from types import MappingProxyType
from typing import Literal, TypeAlias

Severity: TypeAlias = Literal["info", "low", "medium", "high"]
SEVERITIES: tuple[Severity, ...] = ("info", "low", "medium", "high")

_SPEC = "https://modelcontextprotocol.io/specification/"
_RESPONSES = "2026-07-28/basic#responses"
_TOOL_ERRORS = "2026-07-28/server/tools#error-handling"
_TOOL_SECURITY = "2026-07-28/server/tools#security-considerations"
_SESSIONS = "2025-11-25/basic/transports#session-management"


@dataclass(frozen=True, slots=True)
class Rule:
    name: str
    kind: str
    severity: Severity
    title: str
    """Completes "The server…"."""
    section: str
    advice: str
    shared_from: int | None = None
    """In this many tools, the same symptom is taken for one fault in the code that they share."""

    @property
    def url(self) -> str:
        return _SPEC + self.section

    @property
    def help(self) -> str:
        return f"{self.advice} See {self.url}"


# fmt: off
_ALL = (
    Rule("crash", "crash", "high", "exited or stopped serving", _TOOL_ERRORS,
         "Catch the failure where the message is handled, and answer with an error."),
    Rule("hang", "hang", "high", "did not answer in time", _RESPONSES,
         "Answer every request. Bound loops and waits, and keep blocking work off the thread that reads."),
    Rule("injection", "injection", "high", "evaluated a canary", _TOOL_SECURITY,
         "Pass input as data: bind SQL parameters, avoid shells and eval, and confine resolved paths."),
    Rule("cross-talk", "cross-talk", "high", "gave one caller another's result", _RESPONSES,
         "Keep a call's state in the call. Request ids are unique only within one client.", 2),
    Rule("internal-error", "internal-error", "medium", "met an exception that it did not handle", _TOOL_ERRORS,
         "Handle this input, or refuse it with -32602 or with isError and a message that says why."),
    Rule("output-schema", "output-schema", "medium", "broke its own outputSchema",
         "2026-07-28/server/tools#output-schema",
         "Return structuredContent that fits the schema, or widen the schema."),
    Rule("junk-output", "protocol", "medium", "wrote something that is not an MCP message",
         "2026-07-28/basic/transports/stdio", "Write logs to standard error.", 3),
    Rule("wrong-id", "protocol", "medium", "answered with the wrong id", _RESPONSES,
         "Copy the id from the parsed envelope, with its type unchanged.", 2),
    Rule("extra-reply", "protocol", "medium", "sent a reply that no request was waiting for", _RESPONSES,
         "Send one reply for each request, a cancelled one too, and none for a notification.", 2),
    Rule("malformed-reply", "protocol", "medium", "sent a malformed reply", _RESPONSES,
         'Send "jsonrpc": "2.0" and either a result object or an error with an integer code and a message.', 1),
    Rule("malformed-result", "protocol", "medium", "sent a result of the wrong shape", "2026-07-28/schema",
         "Give the result the members that the revision's schema requires.", 2),
    Rule("unknown-method", "protocol", "medium", "reported success for a method that does not exist",
         "2026-07-28/basic#error-codes", "Answer with -32601.", 1),
    Rule("header-mismatch", "protocol", "medium", "served a request whose headers disagree with its body",
         "2026-07-28/basic/transports/streamable-http#server-validation",
         "Compare the Mcp-* headers with the body, and refuse a mismatch with HTTP 400 and -32020.", 1),
    Rule("dead-session", "protocol", "medium", "served a session that is deleted or unknown", _SESSIONS,
         "Answer with HTTP 404. To keep sessions alive, refuse the DELETE with 405.", 1),
    Rule("outlives-input", "protocol", "low", "kept running after its standard input closed",
         "2026-07-28/basic/transports/stdio#shutdown", "Exit at the end of standard input.", 1),
    Rule("leak", "leak", "medium", "grew with each session", _SESSIONS,
         "Free a session's state and end its child processes when it ends.", 1),
    Rule("accepted-invalid", "accepted-invalid", "low", "accepted arguments that its schema forbids",
         _TOOL_SECURITY, "Validate strictly against inputSchema, or publish what is really accepted."),
    Rule("bad-schema", "bad-schema", "low", "published a schema that is invalid or that nothing satisfies",
         "2026-07-28/basic#json-schema-usage", "Correct the schema. Clients may refuse the tool as it is."),
    # The spec leaves it to the server which origins are valid, so this one is a warning and no finding.
    Rule("any-origin", "warning", "info", "serves requests from a foreign Origin",
         "2026-07-28/basic/transports/streamable-http#security--endpoint",
         "Unless any web page may call it, refuse unknown origins with HTTP 403.", 1),
)
# fmt: on

RULES = MappingProxyType({rule.name: rule for rule in _ALL})
