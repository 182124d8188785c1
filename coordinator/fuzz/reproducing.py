"""Whether one stored finding still shows. A quiet try is an all-clear only if it could have shown it."""

import contextlib
import re
import time
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass

import msgspec

from coordinator.reports.fuzz.report import Finding
from farm import jsontext
from farm.client import Tool
from farm.protocol.messages import as_object
from farm.schema.schema import best_effort_example
from workers.fuzz.cases.migration import with_templates
from workers.fuzz.cases.secrets import Placeholders
from workers.fuzz.cases.steps import Case, Step
from workers.fuzz.execute.transcript import Exchange, Transcript
from workers.fuzz.oracles import Symptom
from workers.fuzz.oracles.definitions import broken_schemas
from workers.fuzz.oracles.wording import gist, strings_in
from workers.fuzz.runner import CaseRunner

_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')
_TRIES, _SECS = 3, 3.0
_RACE_TRIES, _RACE_SECS, _FEWEST_RACE_TRIES = 200, 20.0, 5
_WORDS_COMPARED = 12


class NotReplayed(Exception):
    pass


class NotJudged(Exception):
    """It was played, and the quiet shows nothing."""


@dataclass(frozen=True, slots=True)
class Reproducer:
    runner: CaseRunner
    tools: Mapping[str, Tool]
    allowed: Set[str]
    placeholders: Placeholders
    revision: str

    async def symptom_of(self, finding: Finding) -> Symptom | None:
        """Raises NotReplayed, NotJudged and ServerGone."""
        if finding.tool is not None and finding.tool not in self.tools:
            raise NotReplayed(f"the server has no tool {finding.tool}")
        if not finding.steps and finding.tool:
            return next(
                iter(broken_schemas(self.tools[finding.tool], self.revision, self.runner.redact)), None
            )
        if finding.needs_instrument and not self.runner.observer:
            raise NotJudged("it shows only to an agent inside the server")
        await self.runner.keeper.use_agent(finding.needs_instrument)
        case = Case(self._steps_of(finding), finding.category, finding.description)
        is_race = any(step.action == "start" for step in case.steps)
        fewest, most, secs = (_FEWEST_RACE_TRIES, _RACE_TRIES, _RACE_SECS) if is_race else (1, _TRIES, _SECS)
        deadline = time.monotonic() + secs
        # Later tries are on the same server, where state builds up.
        for tries in range(1, most + 1):
            seen = await (self.runner.run_alone if tries == 1 else self.runner.run_checked)(case)
            if shown := next((s for s in seen.symptoms if s.costly or s.goes_by(finding.rule)), None):
                return shown
            if tries == 1:
                await self._require_reach(finding, case.steps, seen.transcript)
            if tries >= fewest and time.monotonic() > deadline:
                break
        return None

    def _steps_of(self, finding: Finding) -> tuple[Step, ...]:
        try:
            steps = with_templates([step.restored() for step in finding.steps])
        except ValueError:
            raise NotReplayed("its steps are damaged") from None
        if barred := sorted(set(_names_called(steps)) & set(self.tools) - self.allowed):
            raise NotReplayed(
                f"it calls {barred[0]}, which is skipped (see --tool and --include-destructive)"
            )
        if not steps:
            raise NotReplayed("the report holds no steps for it")
        if not self.placeholders.can_reveal(steps):
            raise NotReplayed("its input holds a credential, which the report does not store")
        return steps

    async def _require_reach(self, finding: Finding, steps: Sequence[Step], transcript: Transcript) -> None:
        """Raises NotJudged unless the steps got as far as the code that was at fault."""
        if transcript.unfinished:
            raise NotJudged(transcript.unfinished)
        due = [exchange for exchange in transcript.exchanges if exchange.reply_is_due]
        if blocked := next((exchange for exchange in due if exchange.blocked), None):
            raise NotJudged(
                f"it met HTTP {blocked.status}" if (blocked.status or 0) >= 400 else "it met a rate limit"
            )
        overlapping = [exchange for exchange in due if exchange.step.action == "start"]
        if overlapping and not any(map(self.runner.served, overlapping)):
            raise NotJudged(f"its calls are refused: {self._words(overlapping[-1])}")
        last = transcript.last
        if last is None or last.step.action != "request" or self.runner.served(last):
            return
        tool = self.tools.get(str(last.step.calls))
        if tool is None or (finding.tool is None and finding.arguments is None):
            return
        arguments = finding.ordinary_arguments
        if arguments is None:
            arguments = best_effort_example(tool.input_schema, 0)
        ordinary = msgspec.structs.replace(last.step, params={"name": tool.name, "arguments": arguments})
        place = max(index for index, step in enumerate(steps) if step.calls == tool.name)
        control = (await self.runner.run(Case((*steps[:place], ordinary), "", ""))).transcript.last
        if control and not self.runner.served(control) and _gist(control) == _gist(last):
            raise NotJudged(f"{tool.name} refuses an ordinary call in the same words: {self._words(control)}")

    def _words(self, exchange: Exchange) -> str:
        return self.runner.redact.excerpt(exchange.text, 120).rstrip(".")


def _gist(exchange: Exchange) -> str:
    return gist(exchange.text, _WORDS_COMPARED)


def _names_called(steps: Sequence[Step]) -> Iterator[str]:
    """Any string of a raw message counts, since a lenient server may find a call in a damaged one."""
    for step in steps:
        yield from strings_in(as_object(step.params).get("name") if step.method != "prompts/get" else None)
        for quoted in _STRING.findall(step.text):
            with contextlib.suppress(ValueError):
                yield jsontext.loads(quoted)
