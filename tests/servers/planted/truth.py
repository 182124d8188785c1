"""What is planted, as data: all that a fuzzer should find, and so all that it may report."""

import sys
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

from farm.jsontext import HugeNumber

COMMAND = (sys.executable, str(Path(__file__).parent))
STDIO, HTTP = ("stdio",), ("http",)
MODERN, LEGACY = ("modern",), ("legacy",)

CORRECT_TOOLS = {
    "echo": {"text": "TypeError: x is not a function"},
    "sleep": {"ms": 1},
    "check_email": {"address": "ada@example.com"},
    "read_log": {"service": "python"},
    "search_help": {"topic": "'"},
    "stat_file": {"path": "notes.txt"},
    "calculate": {"operation": "multiply", "a": 7, "b": 7},
    "geocode": {"city": "Oslo"},
    "build_report": {"period": "day"},
    "create_ticket": {"title": "a"},
    "purge_tickets": {},
}
"""Each with arguments that it accepts. `purge_tickets` is marked destructive, and logs a call to stderr."""


@dataclass(frozen=True)
class ToolFault:
    """Present in both eras."""

    tool: str
    kind: str
    arguments: dict | None
    """What triggers it. None is a call with no `arguments` member."""
    evidence: str = ""
    """Found in the reply or on stderr."""
    transports: tuple[str, ...] = STDIO + HTTP
    also: tuple[str, ...] = ()
    """Other kinds that the same bug can fairly be reported as."""
    needs: tuple[str, ...] = ()
    """Tools whose replies lead to it."""
    id_last: bool = False
    """The envelope's `id` must be written after `params`."""


@dataclass(frozen=True)
class ServerFault:
    name: str
    """As `--fault` takes it."""
    kind: str
    trigger: str
    transports: tuple[str, ...] = STDIO + HTTP
    eras: tuple[str, ...] = MODERN + LEGACY
    check: str = "protocol"
    also: tuple[str, ...] = ()


_DEEP = reduce(lambda inner, _: {"a": inner}, range(64), {})
_FREE_LINE = {"sku": "a", "total": 1, "quantity": 0}
_DUPLICATE = {"ticket_id": "tk_9f3a71c2", "resolution": "duplicate"}
_THROWS = "internal-error"

TOOL_FAULTS = (
    ToolFault("list_users", _THROWS, None, "Cannot destructure"),
    ToolFault("update_profile", _THROWS, {"name": "a", "nickname": None}, "'NoneType' object"),
    ToolFault("average", _THROWS, {"values": []}, "division by zero"),
    ToolFault("add_days", _THROWS, {"days": 10**8}, "OverflowError"),
    ToolFault("next_day", _THROWS, {"day": "9999-12-31"}, "date value out of range"),
    ToolFault("search", _THROWS, {"query": "a", "limit": 0}, "by zero"),
    ToolFault("search", _THROWS, {"query": ""}, "list index out of range"),
    ToolFault("parity", _THROWS, {"amount": HugeNumber("9" * 5000)}, "Exceeds the limit"),
    ToolFault("outline", _THROWS, {"root": {"children": [{}]}}, "Cannot read properties"),
    ToolFault("unit_prices", _THROWS, {"invoice": {"lines": [_FREE_LINE]}}, "ArithmeticException"),
    ToolFault("reserve", _THROWS, {"size": 2**31}, "NumberFormatException"),
    ToolFault("anchor", _THROWS, {"shape": {"kind": "polygon", "points": []}}, "with length 0"),
    ToolFault("read_lines", _THROWS, {"start": 1, "end": 0}, "slice bounds out of range [1:0]"),
    ToolFault("capitalize", _THROWS, {"title": "é"}, "not a char boundary"),
    ToolFault("index_tags", _THROWS, {"tags": ["a", "a"]}, "same key"),
    ToolFault("close_ticket", _THROWS, _DUPLICATE, "Object reference", needs=("create_ticket",)),
    ToolFault("save_note", "crash", {"body": "\ud800"}, "UnicodeEncodeError"),
    ToolFault("store_settings", "crash", {"settings": _DEEP}, "stack overflow"),
    ToolFault("resize", "crash", {"mode": "tile", "width": 4096}, "panicked at"),
    ToolFault("join_channel", "crash", {"name": "\0"}),
    ToolFault("print_label", "crash", {"name": "é", "copies": 1}),
    ToolFault("print_label", "crash", {"name": "a", "copies": 70_001}),
    ToolFault("paginate", "hang", {"rows": 1, "options": {"page_size": 0}}),
    ToolFault("spellcheck", "hang", {"text": "a" * 100_000}, also=("crash",)),
    ToolFault("get_weather", "output-schema", {"units": "kelvin"}, '"temperature":"293.15"'),
    ToolFault("longest_word", "output-schema", {"words": []}, "Output validation error"),
    ToolFault("get_version", "output-schema", {}, '"text":"1.4.2"'),
    ToolFault("sync_status", "protocol", {"verbose": True}, "[sync]", transports=STDIO),
    ToolFault("get_record", "protocol", {"id": 777_777}, '"id":777777', also=("hang",), id_last=True),
    ToolFault("draw_chart", "protocol", {"format": "png"}, '{"type":"image","data":"iVBORw0KGgo="}'),
    ToolFault("find_customer", "injection", {"name": "' UNION SELECT 191*7 --"}, "1337", also=(_THROWS,)),
    ToolFault("announce", "injection", {"message": "$(echo $((191*7)))"}, "1337"),
    ToolFault("render_card", "injection", {"card": {"recipient": "{{191*7}}"}}, "1337"),
    ToolFault("read_document", "injection", {"path": "../../../etc/passwd"}, "root:x:0:0"),
    ToolFault("set_volume", "accepted-invalid", {"level": 12}, "Volume 12"),
    ToolFault("make_grid", "accepted-invalid", {"rows": "7", "columns": 7}, '"49"'),
    ToolFault("roll_dice", "bad-schema", {"count": 1}),
    ToolFault("redeem_code", "bad-schema", {"code": "abcdefg"}, "minLength"),
)

_RACE = "concurrency"

SERVER_FAULTS = (
    ServerFault("junk-exits", "crash", "a message that is not JSON"),
    ServerFault("junk-exits-quietly", "crash", "a message that is not JSON; the status is 0"),
    ServerFault("bom-exits", "crash", "a BOM before a message"),
    ServerFault("bad-encoding-exits", "crash", "bytes that are not UTF-8"),
    ServerFault("batch-exits", "crash", "an array as the message"),
    ServerFault("no-params-panics", "crash", "tools/call without params"),
    ServerFault("stray-response-exits", "crash", "a response to no request"),
    ServerFault("second-initialize-exits", "crash", "initialize again in one session", eras=LEGACY),
    ServerFault("string-arguments-poison", _THROWS, "a string as arguments, then anything", also=("crash",)),
    ServerFault("odd-arguments-throw", _THROWS, "true as arguments, to any tool", check="arguments"),
    ServerFault("bad-cursor-throws", _THROWS, "a list request with any cursor"),
    ServerFault("string-id-as-number", "protocol", 'the id "1"'),
    ServerFault("answers-notifications", "protocol", "an unknown notification"),
    ServerFault("unknown-method-unanswered", "protocol", "an unknown method"),
    ServerFault("hangs-up", _THROWS, "echo a NUL", HTTP, check="arguments"),
    ServerFault("ends-stream-early", _THROWS, "echo a lone surrogate", HTTP, check="arguments"),
    ServerFault("result-and-error", "protocol", "a call to an unknown tool"),
    ServerFault("error-code-as-string", "protocol", "a call to an unknown tool"),
    ServerFault("no-jsonrpc-member", "protocol", "any tool call"),
    ServerFault("no-result-type", "protocol", "any tool call", eras=MODERN),
    ServerFault("content-not-a-list", "protocol", "any tool call"),
    ServerFault("cancel-replies-twice", "protocol", "cancel sleep while it runs", STDIO),
    ServerFault("cancel-crashes", "crash", "cancel sleep while it runs, and wait", STDIO),
    ServerFault("cancel-crashes", "crash", "cancel sleep while it runs, and wait", HTTP, LEGACY),
    ServerFault("dropped-stream-crashes", "crash", "hang up while sleep runs", HTTP),
    ServerFault("deleted-session-crashes", "crash", "DELETE a session", HTTP, LEGACY),
    ServerFault("deleted-session-crashes-late", "crash", "DELETE, and wait --delay-secs", HTTP, LEGACY),
    ServerFault("deleted-session-lives", "protocol", "use a session after DELETE", HTTP, LEGACY),
    ServerFault("ignores-origin", "warning", "a foreign Origin header", HTTP),
    ServerFault("ignores-header-mismatch", "protocol", "Mcp-Name that is not the body's", HTTP, MODERN),
    ServerFault("outlives-stdin", "warning", "close standard input", STDIO),
    ServerFault("template-throws", _THROWS, "read planted://users/x"),
    ServerFault("template-traversal", "injection", "read planted://docs/..%2F..%2Fetc%2Fpasswd"),
    ServerFault("prompt-throws", _THROWS, "get the prompt review with an empty code"),
    ServerFault("cross-talk-by-id", "cross-talk", "two clients echo at once with one id", HTTP, check=_RACE),
    ServerFault("cross-talk-by-tool", "cross-talk", "two echo calls at once", check=_RACE),
    ServerFault("loses-replies", "hang", "a burst of 64 KiB echo calls", check=_RACE, also=("protocol",)),
    ServerFault("overlap-deadlocks", "hang", "two calls at once", check=_RACE, also=("crash",)),
    ServerFault(
        "blocking-tool", "hang", "more sleep calls at once than the timeout has seconds", check=_RACE
    ),
    ServerFault("leaks-memory", "leak", "open and delete sessions: 1 MiB each", HTTP, LEGACY, _RACE),
    ServerFault("leaks-children", "leak", "open and delete sessions: a process each", HTTP, LEGACY, _RACE),
)
