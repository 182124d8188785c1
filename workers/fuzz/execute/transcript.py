"""What happened while a case was played. Oracles judge this, and nothing else."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from farm.errors import Failure, Kind
from farm.jsontext import Json, JsonObject
from farm.meaning.rate_limits import is_rate_limit
from farm.protocol.messages import as_list, as_object
from farm.protocol.sessions import names_a_lost_session
from farm.sandbox.refusals import Refusal
from farm.upstream.messages import UpstreamExchange
from workers.calls import Scope
from workers.fuzz.cases.steps import Step
from workers.fuzz.execute.files import FileChange
from workers.fuzz.execute.growth import Growth
from workers.fuzz.instrument.messages import Activity

INTERNAL_ERROR_CODE = -32603
GATEWAY_STATUSES = (502, 503, 504)
_BODY_MAY_BE_REFUSED_BYTES = 64 * 1024
_SHORT_REPLY_BYTES = 600
_NOT_LET_IN = (401, 403, 407, 429, *GATEWAY_STATUSES)


@dataclass(eq=False, slots=True)
class Exchange:
    """One message that was sent, and what came of it."""

    step: Step
    message: Json
    """None if it is not JSON."""
    body: bytes
    marker: str = ""
    wrote: str = ""
    """The marker in what it was to store."""
    reply: JsonObject | None = None
    heard: bytes = b""
    """The reply as it came."""
    status: int | None = None
    """On HTTP."""
    media_type: str = ""
    failure: Failure | None = None
    """Why no reply came, or the bad HTTP status that came with one."""
    cancelled: bool = False
    cancelled_at: float = 0
    """Only an `outlast` step notes this."""
    unread: bool = False
    """It got no reply, and nor did the same arguments for a name that does not exist."""
    in_session: bool = False
    """The server had given its session an id."""
    sent: float = field(default_factory=time.monotonic)
    secs: float = 0
    ended: bool = False
    wake: asyncio.Future[None] | None = None
    """For whoever waits for it to end."""
    upstream: Sequence[UpstreamExchange] = ()
    """The requests that the server then made of its upstream, where we see them. The keeper adds them."""
    logged: str = ""
    """What the server wrote to its log meanwhile. Only a step with `watch` gets this and the next."""
    files: Sequence[FileChange] | None = None

    # Every oracle reads these for every case, so they are worked out once.
    id: Json = field(init=False)
    method: Json = field(init=False)
    params: JsonObject = field(init=False)
    result: JsonObject = field(default_factory=dict)
    error: JsonObject = field(default_factory=dict)
    succeeded: bool = False
    is_error_in_text: bool | None = None
    """None until `Contracts` has been asked."""
    _reply_text: str = ""
    _says_rate_limited: bool = False

    def __post_init__(self) -> None:
        message = as_object(self.message)
        self.id, self.method = message.get("id"), message.get("method")
        self.params = as_object(message.get("params"))

    async def wait(self, secs: float) -> bool:
        """Whether it ended in that time."""
        if not self.ended:
            loop = asyncio.get_running_loop()
            self.wake = loop.create_future()
            timer = loop.call_later(secs, self.rouse)
            try:
                await self.wake
            finally:
                timer.cancel()
        return self.ended

    def rouse(self) -> None:
        if self.wake and not self.wake.done():
            self.wake.set_result(None)

    def take(self, reply: JsonObject, heard: bytes) -> None:
        self.heard = heard
        self.reply, self.result, self.error = (
            reply,
            as_object(reply.get("result")),
            as_object(reply.get("error")),
        )
        self.succeeded = (
            isinstance(reply.get("result"), dict)
            and reply.get("error") is None
            and not self.result.get("isError")
            and self.result.get("resultType") != "input_required"
        )
        self.is_error_in_text, self._reply_text = None, _words_of(self.result, self.error)
        may_refuse = not self.succeeded or len(heard) < _SHORT_REPLY_BYTES
        self._says_rate_limited = may_refuse and is_rate_limit(
            self._reply_text, succeeded=self.succeeded, sent=self.params
        )

    def failed_by(self, kind: Kind) -> bool:
        return self.failure is not None and self.failure.kind == kind

    @property
    def dropped(self) -> bool:
        """Its connection closed with the reply due. Closing is also a way to refuse a crowd or a large body."""
        may_close = self.step.action == "start" or len(self.body) > _BODY_MAY_BE_REFUSED_BYTES
        return self.failed_by(Kind.CONNECTION_LOST) and self.reply_is_due and not may_close

    @property
    def is_simulated(self) -> bool:
        """Its data is canned, so it shows nothing of what was written or filtered."""
        return any(each.answered_by != "real" for each in self.upstream)

    @property
    def met_a_made_up_reply(self) -> bool:
        """Such a reply has only what the learned calls needed, so what fails after it may be our doing."""
        return any(each.answered_by == "simulation" or each.is_faulted for each in self.upstream)

    @property
    def is_notification(self) -> bool:
        return str(self.method).startswith("notifications/") and "id" not in self.message

    @property
    def reply_is_due(self) -> bool:
        return self.step.expect == "reply" and not self.cancelled

    @property
    def blocked(self) -> bool:
        """Credentials, a rate limit or a gateway kept it from the server."""
        return self.status in _NOT_LET_IN or self.rate_limited

    @property
    def rate_limited(self) -> bool:
        """By its status, or in so many words."""
        is_said = self._says_rate_limited and self.reply is not None
        return not self.step.mishap and (self.status == 429 or is_said)

    @property
    def failed_inside(self) -> bool:
        """The server owned up to a failure of its own."""
        server_error = (self.status or 0) >= 500 and not self.blocked
        return server_error or self.error.get("code") == INTERNAL_ERROR_CODE

    @property
    def shows_service(self) -> bool:
        """For a check: whatever it says, a server is there to say it."""
        return (
            not self.failed_inside and self.status not in GATEWAY_STATUSES and bool(self.reply or self.status)
        )

    @property
    def lost_its_session(self) -> bool:
        step = self.step
        if step.session or step.headers or step.action == "raw" or self.status not in (400, 404):
            return False
        return names_a_lost_session(self.text) or (self.status == 404 and not self.reply)

    @property
    def text(self) -> str:
        """The words of the reply, or of the HTTP error."""
        if self.reply is not None:
            return self._reply_text
        return self.failure.body[:65536].decode(errors="replace") if self.failure else ""

    @property
    def arguments(self) -> JsonObject:
        return as_object(self.params.get("arguments"))

    @property
    def words(self) -> str:
        """Its text, or else its structured content."""
        return self.text or str(self.result.get("structuredContent", ""))


def _words_of(result: JsonObject, error: JsonObject) -> str:
    if error:
        data = error.get("data")
        return str(error.get("message", "")) + (f": {data}" if data else "")
    texts = [as_object(block).get("text") for block in as_list(result.get("content"))]
    return "\n".join([text for text in texts if isinstance(text, str)])


@dataclass(frozen=True, slots=True)
class ServerMessage:
    """A notification or request of the server's own."""

    message: JsonObject
    revision: str
    about: Exchange | None = None
    """The request that gave its progress token."""
    after_the_reply: bool = False
    carrier: Exchange | None = None
    """The request in whose HTTP response it came."""

    @property
    def is_request(self) -> bool:
        return self.message.get("id") is not None


@dataclass(frozen=True, slots=True)
class Transcript:
    """Only the interpreter writes one, when a case is over."""

    revision: str
    exchanges: Sequence[Exchange] = ()
    junk: Sequence[bytes] = ()
    """Output that is no JSON-RPC message."""
    unwanted: Sequence[JsonObject] = ()
    """Replies that nothing was waiting for."""
    notices: Sequence[ServerMessage] = ()
    asked: bool = False
    """The server made a request of its own."""
    stderr: str = ""
    exit: str | None = None
    """How a launched server ended, if it did so unbidden."""
    replaced: bool = False
    """The process of a server on loopback has ended, although another may answer by now."""
    check: Exchange | None = None
    """The latest request that only asked whether it still serves."""
    outlived_input: bool = False
    growths: Sequence[Growth] = ()
    """One for each `churn` or `repeat` step."""
    unfinished: str | None = None
    """Why a step gave up before it could show anything."""
    inside: Activity | None = None
    """What the agent saw, if the server has one. The keeper adds it."""
    refusals: Sequence[Refusal] = ()
    """What the sandbox kept the server from doing meanwhile. The keeper adds this and the next."""
    blocked_before: bool = False
    """It has blocked a connection since the server started."""
    upstream: Sequence[UpstreamExchange] = ()
    called_before: frozenset[str] = frozenset()
    """The tools that had made such requests since the server started, and so may have cached a reply."""
    secs: float = 0
    scope: Scope = field(default_factory=Scope)
    """The names that its steps made up, and the values that they saved."""

    @property
    def serving(self) -> bool:
        return not (self.exit or self.replaced) and (self.check is None or self.check.shows_service)

    @property
    def is_simulated(self) -> bool:
        return any(exchange.is_simulated for exchange in self.exchanges)

    def in_role(self, role: str) -> list[Exchange]:
        return [exchange for exchange in self.exchanges if exchange.step.role == role]

    @property
    def last(self) -> Exchange | None:
        return self.exchanges[-1] if self.exchanges else None
