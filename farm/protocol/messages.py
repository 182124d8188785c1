"""What the server sends: a quick reading for the load path, and a whole one for everything else."""

import codecs
import re
from dataclasses import dataclass
from typing import Any, Literal

import msgspec

from farm import jsontext
from farm.errors import CallError, Failure, Kind
from farm.jsontext import Json, JsonObject
from farm.protocol.limits import check_nesting

METHOD_NOT_FOUND = -32601
UNFINISHED = frozenset({"input_required", "task"})
"""The result types that call for another request."""
PROGRESS = "notifications/progress"
_PROGRESS_TOKEN = re.compile(rb'"progressToken"\s*:\s*"?(\d{1,10})\b')


class _Block(msgspec.Struct, gc=False):
    text: str | None = None


_decode_blocks = msgspec.json.Decoder(list[_Block]).decode


class ResultStatus(msgspec.Struct, gc=False):
    """The members of a result that say how it went. The rest is checked as JSON, but never built."""

    isError: Any = False
    resultType: Literal["complete", "input_required", "task", None] = None
    content: msgspec.Raw = msgspec.Raw()
    structuredContent: msgspec.Raw = msgspec.Raw()

    def text(self) -> str:
        """As `Reply.text`, for a tool's result. Raises ValueError unless its content is regular."""
        blocks = _decode_blocks(self.content)
        if len(blocks) == 1:
            return blocks[0].text or ""
        return "\n".join([block.text for block in blocks if block.text is not None])


class Message(msgspec.Struct, gc=False):
    jsonrpc: Literal["2.0", None] = None
    id: int | str | None = None
    method: str | None = None
    result: ResultStatus | None = None
    error: Any = None


decode = msgspec.json.Decoder(Message).decode
DECODE_ERRORS = (ValueError, RecursionError)


def read_messages(data: bytes) -> list[tuple[Message, bytes]]:
    """The messages in one line, event or body, each with its bytes. Raises CallError for anything else."""
    check_nesting(data)
    try:
        return [(decode(data), data)]
    except DECODE_ERRORS:
        data = data.removeprefix(codecs.BOM_UTF8)
    try:
        value = jsontext.loads(data.decode())  # Given bytes, it would also take UTF-16.
    except ValueError:
        raise CallError(Failure(Kind.BAD_REPLY, f"not JSON: {as_text(data)}")) from None
    if isinstance(value, dict):
        return [(_irregular(value), data)]
    if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        return [(_irregular(item), jsontext.dumps(item)) for item in value]  # 2025-03-26 has batches.
    raise CallError(Failure(Kind.BAD_REPLY, f"not a JSON-RPC message: {as_text(data)}"))


def _irregular(value: JsonObject) -> Message:
    """A message with a mistyped member. Its id still tells which call it ends."""
    found_id, method, result = value.get("id"), value.get("method"), value.get("result")
    verdict = None
    if isinstance(result, dict) and result.get("resultType") in ("complete", "input_required", "task", None):
        verdict = ResultStatus(result.get("isError"), result.get("resultType"))
    if isinstance(found_id, float) and found_id.is_integer():
        found_id = int(found_id)
    return Message(
        "2.0" if value.get("jsonrpc") == "2.0" else None,
        found_id if isinstance(found_id, int | str) else None,
        method if isinstance(method, str) else None,
        verdict,
        value.get("error"),
    )


def progress_token(notification: bytes) -> int | None:
    """The id of the call that it is about, since that is what we send as the token."""
    found = _PROGRESS_TOKEN.search(notification)
    return int(found[1]) if found else None


def failure_kind(message: Message) -> Kind | None:
    if message.error is not None:
        return Kind.RPC_ERROR
    if message.result is None or message.result.resultType == "task":  # One that was not followed.
        return Kind.BAD_REPLY
    if message.result.resultType == "input_required":
        return Kind.INPUT_REQUIRED
    return Kind.TOOL_ERROR if message.result.isError else None


def as_text(data: bytes) -> str:
    """Enough of it for a message, with room to redact before it is cut shorter."""
    return data[:65536].decode(errors="replace")


@dataclass(frozen=True, slots=True)
class Reply:
    """A server's answer to one request: a result or an error."""

    message: JsonObject
    failure_kind: Kind | None
    size: int

    @classmethod
    def read(cls, message: Message, raw: bytes) -> "Reply":
        return cls(jsontext.loads(raw.decode(errors="replace")), failure_kind(message), len(raw))

    @classmethod
    def of(cls, message: JsonObject, size: int) -> "Reply":
        return cls(message, failure_kind(_irregular(message)), size)

    @property
    def ok(self) -> bool:
        """False for a JSON-RPC error, `isError`, `input_required` and a malformed result."""
        return self.failure_kind is None

    @property
    def result(self) -> JsonObject:
        return as_object(self.message.get("result"))

    @property
    def error(self) -> JsonObject:
        return as_object(self.message.get("error"))

    @property
    def text(self) -> str:
        """The text in a tool's, resource's or prompt's result, or the error's message."""
        if self.failure_kind is Kind.RPC_ERROR:
            return str(self.error.get("message", self.message["error"]))
        blocks = [
            *as_list(self.result.get("content")),
            *as_list(self.result.get("contents")),
            *(as_object(message).get("content") for message in as_list(self.result.get("messages"))),
        ]
        return "\n".join(text for block in blocks if isinstance(text := as_object(block).get("text"), str))

    def describe(self) -> str:
        """Why it is not `ok`."""
        match self.failure_kind:
            case Kind.RPC_ERROR:
                data = self.error.get("data")
                return f"{self.error.get('code')} {self.text}" + (
                    f": {data}" if isinstance(data, str) and data else ""
                )
            case Kind.INPUT_REQUIRED:
                asked = as_object(self.result.get("inputRequests")).values()
                methods = sorted({str(as_object(request).get("method")) for request in asked})
                return f"the server asked for more input ({', '.join(methods) or 'a retry'})"
            case Kind.BAD_REPLY:
                return f"neither a known kind of result nor an error: {as_text(jsontext.dumps(self.message))}"
        return self.text or "isError, with no text"


def as_object(value: Json) -> JsonObject:
    return value if isinstance(value, dict) else {}


def as_list(value: Json) -> list[Json]:
    return value if isinstance(value, list) else []
