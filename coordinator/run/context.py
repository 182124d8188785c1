"""What lasts for one run of any job: its token, its warnings, its listeners and the wish to stop."""

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from datetime import UTC, datetime
from typing import Generic, Self, TypeVar

import msgspec

from coordinator.reports.common import Record, RunWarning
from coordinator.run.auth import keep_fresh
from coordinator.run.events import Event, Listener, Notice
from coordinator.run.options import Options
from coordinator.run.sandboxing import in_sandbox, sandbox_report, upstream_of, warnings_of, with_packages
from coordinator.run.upstream import save_recording
from farm.client import Bearer, FarmError, Stdio, Target
from farm.client.process import launch_of
from farm.client.target import with_launch
from farm.jsontext import JsonObject
from farm.sandbox.launchers import offline_settings
from farm.sandbox.log import SANDBOX_LOG, SandboxLog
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
        self.sandbox_log = SandboxLog()

    async def perform(self, job: Callable[[Self], Awaitable[ReportT]]) -> ReportT:
        """Runs a job, with a launched server in a sandbox. Its servers have all stopped once it returns."""
        if not (server := self.target.launch):
            options = self.options
            if options.sandbox or options.allow_hosts:
                raise FarmError(
                    "--sandbox and --allow-host are for a launched server, and this one is running."
                )
            if options.upstream or options.record:
                raise FarmError(
                    "--upstream and --record are for a launched server. Give its command after --."
                )
            return await job(self)
        if server is not self.target and self.options.cluster:
            raise FarmError("A cluster cannot reach an HTTP server that is launched here. Start it yourself.")
        server, why_not = await asyncio.to_thread(in_sandbox, server, self.options)
        if why_not:
            self.note(why_not)
            self.warn("no-sandbox", why_not)
        if server.sandbox:
            server = await self.installed(server)
        self.target = with_launch(self.target, server)
        self.contained = server.is_contained
        SANDBOX_LOG.set(self.sandbox_log)
        try:
            report = await job(self)
        finally:
            if server.bytecode:
                server.bytecode.remove()
            # Real requests have been spent on it, however the job ended.
            unrecorded = save_recording(self.options, self.sandbox_log, self.redact)
        if not server.sandbox:
            return report
        sandbox = sandbox_report(server, self.contained, self.sandbox_log, self.redact)
        upstream = upstream_of(self.sandbox_log, self.redact)
        said = *warnings_of(sandbox, upstream, self.sandbox_log.excused), *unrecorded
        warnings = [
            *getattr(report, "warnings", ()),
            *(RunWarning(code, self.redact(text)) for code, text in said),
        ]
        return msgspec.structs.replace(report, sandbox=sandbox, upstream=upstream, warnings=warnings)

    async def installed(self, server: Stdio) -> Stdio:
        if not offline_settings(launch := launch_of(server)):
            return server
        self.note(f"Letting {server.command[0]} install the server's packages, outside the sandbox.")
        return await asyncio.to_thread(with_packages, server, launch, self.options)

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
