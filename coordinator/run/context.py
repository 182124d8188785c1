"""What lasts for one run of any job: its token, its warnings, its listeners and the wish to stop."""

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import Generic, Self, TypeVar

import msgspec

from coordinator.reports.common import Record, RunWarning
from coordinator.run.auth import keep_fresh
from coordinator.run.events import Event, Listener, Notice
from coordinator.run.options import Options
from coordinator.run.sandboxing import choose_protection, sandbox_report
from farm.client import Bearer, FarmError, Stdio, Target
from farm.jsontext import JsonObject
from farm.sandbox.changes import CHANGE_LOG, ChangeLog
from workers.identity import Identity

T = TypeVar("T")
OptionsT = TypeVar("OptionsT", bound=Options, covariant=True)
ReportT = TypeVar("ReportT", bound=Record)


class Run(Generic[OptionsT]):
    def __init__(self, target: Target, options: OptionsT, listener: Listener | None = None) -> None:
        self.target, self.options = target, options
        self.listeners = [listener] if listener else []
        self.bearer = Bearer()
        self.redact = self.bearer.redact
        self.redact.add(*target.secrets(), *(options.auth.secrets() if options.auth else ()))
        self.identities: tuple[Identity, ...] = ()
        """The rows of `--identities`, whose secrets `redact` knows. `target` is that of the first."""
        self.personal_args: Mapping[str, JsonObject] = {}
        """Those of `--args` that use `${user.COLUMN}`, as given. `options` has them as the first user's."""
        self.started_at = datetime.now(UTC)
        self.warnings: list[RunWarning] = []
        self.interrupted = asyncio.Event()
        self.underway = False
        """Set by a job once it has something to report. From then on it heeds `interrupted`, and
        returns its report; until then, an interrupt cancels it."""
        self.contained = False
        """Whether the server can change nothing real: its files are thrown away, and it reaches no host."""
        self.changes = ChangeLog()

    async def perform(self, job: Callable[[Self], Awaitable[ReportT]]) -> ReportT:
        """Runs a job, in a sandbox if one is asked for. Its servers have all stopped once it returns."""
        if not isinstance(self.target, Stdio):
            if self.options.sandbox:
                raise FarmError("--sandbox is for a launched server, and this one is on HTTP.")
            return await job(self)
        if not (self.options.sandbox or self.target.sandbox):
            return await job(self)
        protection = await asyncio.to_thread(choose_protection, self.target)
        self.target = replace(self.target, sandbox=protection.method)
        self.contained = protection.covers_named_paths
        if protection.warning:
            self.note(protection.warning)
            self.warn("sandbox-partial", protection.warning)
        CHANGE_LOG.set(self.changes)
        report = await job(self)
        sandbox = sandbox_report(protection.method, self.changes, self.redact)
        return msgspec.structs.replace(report, sandbox=sandbox)

    async def unless_interrupted(self, work: Awaitable[T], secs: float = math.inf) -> T | None:
        """Its result; or None, having cancelled it, at an interrupt or after `secs`."""
        task, interrupt = asyncio.ensure_future(work), asyncio.ensure_future(self.interrupted.wait())
        try:
            timeout = secs if math.isfinite(secs) else None
            await asyncio.wait([task, interrupt], timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
            return task.result() if task.done() else None
        finally:
            task.cancel()
            interrupt.cancel()
            await asyncio.gather(task, interrupt, return_exceptions=True)

    def warn(self, code: str, message: str) -> None:
        warning = RunWarning(code, self.redact(message))
        if warning not in self.warnings:
            self.warnings.append(warning)

    def note(self, text: str) -> None:
        self.emit(Notice(self.redact(text)))

    def emit(self, event: Event) -> None:
        for listener in self.listeners:
            listener(event)

    @contextlib.asynccontextmanager
    async def active(self) -> AsyncIterator[None]:
        """Around a whole job: keeps the token fresh, and secrets out of its errors."""
        renewing = None
        try:
            if source := self.options.auth:
                token = await source.fetch()
                self.bearer.replace(token.value)
                renewing = asyncio.create_task(
                    keep_fresh(source, token, self.bearer, lambda why: self.warn("token-renewal", why))
                )
            yield
        except FarmError as error:
            if (safe := self.redact(str(error))) != str(error):
                raise FarmError(safe) from None
            raise
        finally:
            if renewing:
                renewing.cancel()
