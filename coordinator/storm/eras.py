"""A server that speaks a revision with sessions beside the one without, which detection prefers."""

import contextlib

from coordinator.run.context import Run
from coordinator.run.options import Options
from coordinator.target.survey import Survey
from farm.client import CallError, Http
from farm.client.http.streamable import StreamableTransport
from farm.client.session import Session
from farm.protocol.revisions import LEGACY, MODERN

_PATIENCE_SECS = 3.0


async def tell_of_sessions(run: Run[Options], survey: Survey, *, matters: bool) -> None:
    """Where sessions are what is being tested, it is a warning. Otherwise it is a note."""
    target = survey.access.target
    if run.target.protocol or target.protocol != MODERN or not isinstance(target, Http):
        return
    if revision := await _revision_with_sessions(run, target):
        message = (
            f"This run speaks {MODERN}, which has no sessions. The server also speaks {revision}, with sessions, "
            f"and its users may be on either: test those with --protocol {revision}."
        )
        run.note(message)
        if matters:
            run.warn("also-speaks-sessions", message)


async def _revision_with_sessions(run: Run[Options], target: Http) -> str | None:
    """Only a handshake tells: the SDKs leave older revisions out of `server/discover`."""
    transport = StreamableTransport(target, run.bearer)
    try:
        await transport.open()
        with contextlib.suppress(CallError):
            server = await Session(transport, {}, _PATIENCE_SECS).initialize(LEGACY[0])
            return server.protocol if transport.session_id else None
        return None
    finally:
        await transport.close()
