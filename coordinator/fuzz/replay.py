"""Plays a report's findings again, each alone, and reports those that still show."""

import contextlib
import time
from dataclasses import replace

import msgspec

from coordinator.fuzz.clients import refused_again
from coordinator.fuzz.groundwork import runner_config
from coordinator.fuzz.guided_search import own_code_of
from coordinator.fuzz.options import FuzzOptions
from coordinator.reports.fuzz.report import Finding, FuzzReport, FuzzRun
from coordinator.reports.text import timestamp
from coordinator.run.context import Run
from coordinator.run.events import FindingCleared, ReplayBegan
from coordinator.target.selection import Selection, announce, select_tools
from coordinator.target.survey import Survey, surveying
from farm.client import ConnectError
from workers.fuzz.contract import (
    ANSWERS,
    CLIENT_REFUSES,
    RULES,
    CaseRunner,
    Cost,
    NotJudged,
    NotReplayed,
    Replay,
    ServerGone,
    Symptom,
    definition_faults,
)


async def run_replay(run: Run[FuzzOptions], earlier: FuzzReport) -> FuzzReport:
    if (saved := earlier.simulation) and run.target.launch and (upstream := run.target.launch.upstream):
        upstream.grown.load(map(msgspec.structs.asdict, saved.replies))
        upstream.speaks_http.update(dict.fromkeys(saved.addresses, True))
    async with run.active():
        if run.target.protocol is None:
            # Raw messages are worded for the report's revision, so that one is asked for first.
            detecting, run.target = run.target, replace(run.target, protocol=earlier.server.protocol)
            with contextlib.suppress(ConnectError):
                return await _replay(run, earlier)
            run.target = detecting
        return await _replay(run, earlier)


async def _replay(run: Run[FuzzOptions], earlier: FuzzReport) -> FuzzReport:
    options, started = run.options, time.monotonic()
    async with surveying(run, ANSWERS) as (found, client):
        selection = select_tools(run, found)
        findings = [
            each for each in earlier.findings if not options.tools or each.tool in (None, *options.tools)
        ]
        called = {step.calls for each in findings for step in each.steps if isinstance(step.calls, str)}
        announce(run, Selection([tool for tool in selection.tools if tool.name in called], []))
        if client.process:
            await client.close()
        own_code = await own_code_of(run, found) if any(map(_needs_the_agent, findings)) else None
        config = runner_config(run, found, selection, [tool.name for tool in selection.tools], ())
        showing: list[Finding] = []
        played, unjudged, run.underway = 0, 0, True
        # Crashes go last, since a server on HTTP may not come back.
        due = sorted(
            findings, key=lambda each: (RULES[each.rule].cost is Cost.RESTART, _needs_the_agent(each))
        )
        async with contextlib.aclosing(
            CaseRunner(replace(config, own_code=own_code, reads_requests=True), run.bearer)
        ) as runner:
            for finding in due:
                run.emit(ReplayBegan(played + unjudged + 1, len(findings)))
                try:
                    symptom = await run.unless_interrupted(_symptom_of(run, finding, runner, found))
                    if run.interrupted.is_set():
                        break
                    if symptom:
                        now = {"detail": symptom.detail or symptom.summary, "occurrences": 1}
                        showing.append(
                            msgspec.structs.replace(
                                finding, **now, confirmed=True, known=False, ignored=False
                            )
                        )
                    elif finding.confirmed or _was_fatal(finding, earlier):
                        run.emit(FindingCleared(finding.fingerprint, finding.kind, finding.where))
                    else:
                        raise NotJudged("it did not show alone when it was found, either")
                    played += 1
                except NotJudged as why:
                    run.warn("not-judged", f"{finding.fingerprint} could not be judged: {why}.")
                    unjudged += 1
                except NotReplayed as why:
                    run.warn("not-replayed", f"{finding.fingerprint} was not replayed: {why}.")
                except ServerGone as gone:
                    run.warn("server-gone", f"The server did not come back: {gone}.")
                    break
    order = [finding.fingerprint for finding in findings]
    return FuzzReport(
        server=found.server,
        run=FuzzRun(
            started_at=timestamp(run.started_at),
            seed=earlier.run.seed,
            actors=1,
            cases=played + unjudged,
            duration_s=round(time.monotonic() - started, 1),
            fail_on="info",
            complete=played == len(findings),
            interrupted=run.interrupted.is_set(),
            tested=played + unjudged > 0 or not earlier.findings,
        ),
        tools=[],
        findings=sorted(showing, key=lambda finding: order.index(finding.fingerprint)),
        skipped_tools=[],
        warnings=run.warnings,
        simulation=earlier.simulation,
    )


async def _symptom_of(
    run: Run[FuzzOptions], finding: Finding, runner: CaseRunner, found: Survey
) -> Symptom | None:
    """Raises NotReplayed, NotJudged and ServerGone."""
    if finding.rule == CLIENT_REFUSES.name:
        return await refused_again(run, finding, found)
    tools = {tool.name: tool for tool in found.tools}
    if finding.tool is not None and finding.tool not in tools:
        raise NotReplayed(f"the server has no tool {finding.tool}")
    if not finding.steps and finding.tool:
        faults = await definition_faults(tools[finding.tool], found.server.protocol, runner.redact)
        return faults[0].symptom if faults else None
    replay = Replay(runner, finding.steps)
    if finding.needs_instrument and not runner.observer:
        raise NotJudged("it shows only to an agent inside the server")
    await runner.keeper.use_agent(_needs_the_agent(finding))
    is_about_a_call = finding.tool is not None or finding.arguments is not None
    symptoms = await replay.symptoms(
        lambda symptom: symptom.costly or (symptom.rule.name == finding.rule and not symptom.rule.is_warning),
        {tool.name: tool for tool in runner.config.tools if is_about_a_call},
        finding.ordinary_arguments,
    )
    return next(iter(symptoms), None)


def _needs_the_agent(finding: Finding) -> bool:
    """A stored finding may rest on words for a division that, from outside, are now left open."""
    return finding.needs_instrument or (
        finding.rule == "internal-error"
        and "division by zero" in finding.description
        and not finding.location
    )


def _was_fatal(finding: Finding, report: FuzzReport) -> bool:
    """It is unconfirmed only because the server never came back to be tried again."""
    return RULES[finding.rule].costly and any(warning.code == "server-gone" for warning in report.warnings)
