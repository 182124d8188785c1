"""Grows the simulated upstream's replies until a tool accepts them."""

import asyncio
import heapq
import re
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from itertools import count
from urllib.parse import unquote

from farm import jsontext
from farm.jsontext import Json
from farm.meaning.complaints import Complaint, complaint_in, logs_an_error
from farm.meaning.contents import as_data, holds_data, is_empty
from farm.meaning.error_words import is_an_error_message
from farm.meaning.payloads import RECORD, member_value
from farm.meaning.refusals import is_about_the_input
from farm.meaning.runtimes import mistake_in
from farm.meaning.words import singular, words
from farm.upstream.grown import Endpoint, Stub
from farm.upstream.messages import Request
from farm.upstream.settings import UpstreamSettings
from workers.learn.attempt import Attempt
from workers.learn.line import Line
from workers.learn.reshaping import Change, Reshaper
from workers.learn.vocabulary import Vocabulary

_CALLS_PER_TOOL, _FEWER_CALLS, _WASTED_CALLS = 160, 40, 400
"""Once so many have been wasted, the remaining tools get fewer."""
_COST_OF_A_CRASH = 30
_PATIENCE = 24
"""Changes in a row that may bring no new complaint."""
_IN_VAIN = 3
"""After so many tools, or tries of one, a refusal is taken to be past mending."""
_PROGRESS = 0.75
_LARGEST_BODY = 64_000
_GENERATED = re.compile(r"[\w-]*\d{4}[\w-]*|\b[0-9a-f-]{16,}\b")

_Stubs = dict[Endpoint, Stub]


@dataclass(frozen=True, slots=True)
class _Outcome:
    attempt: Attempt
    stubs: _Stubs
    """Those that answered it, in order."""
    complaint: Complaint
    gist: Hashable
    """None if the tool was content."""


class Grower:
    def __init__(self, upstream: UpstreamSettings, line: Line, secs_per_tool: float) -> None:
        """A server may hold its own requests to a rate, or poll until a reply says what we cannot guess."""
        self.disturbed: set[str] = set()
        """Tools that were content with a reply which has changed since."""
        self.may_grow = True
        self._replies, self._files, self._line = upstream.grown, upstream.sources, line
        self._users: defaultdict[Endpoint, set[str]] = defaultdict(set)
        self._spent: Counter[str] = Counter()
        self._secs_left: defaultdict[str, float] = defaultdict(lambda: secs_per_tool)
        self._wasted = 0
        self._met: defaultdict[Hashable, Counter[str]] = defaultdict(Counter)
        """How often each tool was left with a refusal."""
        self._vocabulary: Vocabulary | None = None

    async def satisfy(self, tool: str, attempt: Attempt, again: Callable[[], Awaitable[Attempt]]) -> Attempt:
        """The attempt, or a better one. `again` repeats its call."""
        outcome = self._outcome(attempt)
        met = self._met[outcome.gist]
        if outcome.gist and outcome.stubs and self.may_grow and not met[tool] and len(met) < _IN_VAIN:
            before, spent = dict(self._replies.stubs), self._spent[tool]

            async def try_with(stubs: _Stubs) -> _Outcome | None:
                most = _CALLS_PER_TOOL if self._wasted < _WASTED_CALLS else _FEWER_CALLS
                if self._spent[tool] >= most or self._secs_left[tool] <= 0:
                    return None
                self._use(before, stubs)
                began, tried = time.monotonic(), await again()
                self._secs_left[tool] -= time.monotonic() - began
                self._spent[tool] += 1 if tried.reply else _COST_OF_A_CRASH
                return self._outcome(tried)

            kept: _Stubs = {}
            try:
                outcome = await self._search(outcome, await self._reshaper(tool, attempt), try_with)
                kept = outcome.stubs
                self._wasted += self._spent[tool] - spent if outcome.gist else 0
            finally:
                self._use(before, kept)
            for endpoint in (each for each in kept if kept[each] != before.get(each)):
                self.disturbed |= self._users[endpoint] - {tool}
        judged = _judged(outcome)
        if outcome.gist and outcome.stubs:
            met[tool] += 1
            # The arguments have been accepted, and others will get the same reply.
            is_over = met[tool] >= _IN_VAIN or self._secs_left[tool] <= 0
            if is_over and judged.refusal is not None and attempt.was_passed_on:
                judged = replace(judged, is_final=True)
        for endpoint in outcome.stubs if judged.refusal is None else ():
            self._users[endpoint].add(tool)
        return judged

    async def _search(
        self, first: _Outcome, reshaper: Reshaper, try_with: Callable[[_Stubs], Awaitable[_Outcome | None]]
    ) -> _Outcome:
        """The first with which it is content, else one whose refusal has turned to the arguments."""
        queue: list[tuple[float, int, int, _Outcome, Change]] = []
        order, gists, tried = count(), {first.gist}, {repr(first.stubs)}
        best, in_vain = first, 0

        def follow(outcome: _Outcome, last: Change | None, depth: int) -> None:
            for price, change in reshaper.changes(outcome.stubs, outcome.complaint, last):
                heapq.heappush(
                    queue, (round(price - _PROGRESS * depth, 6), next(order), depth, outcome, change)
                )

        follow(first, None, 0)
        while queue and in_vain < _PATIENCE:
            _, _, depth, parent, change = heapq.heappop(queue)
            stubs = parent.stubs | {change.endpoint: change.stub_with(list(change.guesses or ()))}
            if (key := repr(stubs)) in tried or len(key) > 4 * _LARGEST_BODY:
                continue
            tried.add(key)
            if (outcome := await try_with(stubs)) is None:
                break
            # A key that was missing from a record may be missing from those within it too.
            is_deeper = parent.complaint.lack and parent.complaint.lack.key in change.place[-1:]
            if outcome.gist == parent.gist or (outcome.gist in gists and not is_deeper):
                in_vain += 1
                continue
            if change.guesses:
                outcome, change = await _with_fewest_guesses(outcome, stubs, change, try_with)
            if outcome.gist is None:
                return outcome
            gists.add(outcome.gist)
            if len(outcome.stubs) >= len(parent.stubs):
                in_vain = 0
                refusal = outcome.attempt.refusal or ""
                if best.complaint and not outcome.complaint and is_about_the_input(refusal):
                    best = outcome
                follow(outcome, change, depth + (-1 if change.is_a_leap else 1))
        return best

    def _use(self, before: _Stubs, changed: _Stubs) -> None:
        for endpoint in list(self._replies.stubs):
            self._replies.put(
                endpoint, changed.get(endpoint) or before.get(endpoint) or self._replies.firsts[endpoint]
            )

    def _outcome(self, attempt: Attempt) -> _Outcome:
        stubs: _Stubs = {}
        for request in (each.request for each in attempt.upstream if self._is_ours(each.request)):
            if endpoint := self._replies.note(request, self._shape(request, attempt.arguments)):
                stubs[endpoint] = self._replies.stubs[endpoint]
        said = (attempt.reply and attempt.reply.text) or attempt.refusal or ""
        is_content = attempt.refusal is None and not _has_swallowed_an_error(attempt)
        complaint = complaint_in("" if is_content else said, "" if is_content else attempt.logged)
        # A message may quote the reply, and would then be new each time.
        wording = re.sub(r"\w*\d\w*|(?<=.)[{\[].*", "", said[:300].replace("\n", " "))
        gist = None if is_content else (tuple(stubs), repr(complaint), "" if complaint else wording)
        return _Outcome(attempt, stubs, complaint, gist)

    def _is_ours(self, request: Request) -> bool:
        return not any(each.reply_to(request) for each in self._files)

    def _shape(self, request: Request, arguments: Json) -> str:
        """What came of an argument, a credential or the clock may vary."""
        values = (
            str(each) for _, each in jsontext.walk(arguments, width=30) if type(each) in (str, int, float)
        )
        sent = {part.lower() for each in values for part in (each, *each.split("/")) if part}

        def shape(segment: str) -> str:
            plain = unquote(segment)
            if plain.lower() in sent or self._line.redact(plain) != plain:
                return "*"
            for each in sorted(sent, key=lambda each: (-len(each), each)):
                if len(each) > 2 and each in plain.lower():
                    plain = re.sub(rf"(?<![a-z\d]){re.escape(each)}(?![a-z\d])", "*", plain, flags=re.I)
            if plain == unquote(segment):
                return _GENERATED.sub("*", segment)
            return plain if re.fullmatch(r"[\w.:*-]+", plain, re.ASCII) else "*"

        return "/".join(map(shape, request.path[:500].split("/")))

    async def _reshaper(self, tool: str, attempt: Attempt) -> Reshaper:
        if self._vocabulary is None and (process := self._line.process):
            self._vocabulary = await asyncio.to_thread(Vocabulary.of_process, process.pid)
        requests = [each.request for each in attempt.upstream]
        named = [
            word for each in requests[:3] for word in re.findall(r"[A-Za-z_]{3,}", each.path[:300])[::-1]
        ]
        named = re.findall(r"""["'`]([A-Za-z_]\w{1,40})["'`]""", (attempt.refusal or "")[:500])[:4] + named
        named = [each for each in named if each not in repr(attempt.arguments)] + list(words(tool))
        forms = [form for each in named for form in (each, singular(each), f"{singular(each)}s")]
        models = {
            endpoint: list(self._models(endpoint, each))
            for each in requests
            if (endpoint := self._replies.endpoint_of(each))
        }
        forms = [each for each in dict.fromkeys(forms) if self._line.redact(each) == each]
        return Reshaper(self._vocabulary or Vocabulary(), forms, models)

    def _models(self, endpoint: Endpoint, request: Request) -> Iterator[Json]:
        """A write is mostly answered with what it sent, and a read with what the write was."""
        if isinstance(sent := as_data(request.body.decode(errors="replace")), dict):
            yield RECORD | jsontext.rebuild(sent, self._lasting, only=str)
        for other, stub in self._replies.stubs.items():
            is_beside = other.path.removesuffix("/*") == endpoint.path.removesuffix("/*")
            if is_beside and other.host == endpoint.host and stub.body:
                yield stub.body

    def _lasting(self, text: str) -> Json:
        return text if text.isalpha() and self._line.redact(text) == text else member_value("", "string")


async def _with_fewest_guesses(
    outcome: _Outcome, stubs: _Stubs, change: Change, try_with: Callable[[_Stubs], Awaitable[_Outcome | None]]
) -> tuple[_Outcome, Change]:
    """Halves them for as long as the outcome stays the same."""

    fewest = list(change.guesses or ())

    async def suffices(names: list[str]) -> bool:
        nonlocal outcome, fewest
        tried = await try_with(stubs | {change.endpoint: change.stub_with(names)})
        if tried is None or tried.gist != outcome.gist:
            return False
        outcome, fewest = tried, names
        return True

    async def needed(sure: list[str], doubtful: list[str]) -> list[str]:
        if len(doubtful) < 2:
            return doubtful
        left, right = doubtful[: len(doubtful) // 2], doubtful[len(doubtful) // 2 :]
        if await suffices(sure + left):
            return await needed(sure, left)
        right = await needed(sure + left, right)
        return right if await suffices(sure + right) else await needed(sure + right, left) + right

    await needed([], fewest)
    return outcome, Change(change.endpoint, change.stub_with(fewest), (*change.place, *fewest[-1:]))


def _has_swallowed_an_error(attempt: Attempt) -> bool:
    return logs_an_error(attempt.logged) or _words_an_exception(attempt)


def _words_an_exception(attempt: Attempt) -> bool:
    """A recorded bug report may quote one."""
    if not (attempt.reply and mistake_in(attempt.reply.text[:2000])):
        return False
    bodies = (each.response.body[:_LARGEST_BODY].decode(errors="replace") for each in attempt.upstream[:8])
    return not any(map(mistake_in, bodies))


def _has_data_of_its_own(attempt: Attempt, text: str) -> bool:
    inner = (each for _, each in jsontext.walk(as_data(text), width=20))
    has_failed = _words_an_exception(attempt) or any(map(is_an_error_message, inner))
    return holds_data(text) and not is_empty(text, attempt.arguments) and not has_failed


def _judged(outcome: _Outcome) -> Attempt:
    """A success counts only if the upstream answered well, and the tool could use the answer."""
    attempt = outcome.attempt
    if attempt.refusal is not None or attempt.reply is None:
        is_stuck = bool(outcome.stubs and outcome.complaint)
        return replace(attempt, is_final=attempt.is_final or is_stuck, wants_a_reply=is_stuck)
    text, last = attempt.reply.text, attempt.upstream[-1].response if attempt.upstream else None
    has_data = _has_data_of_its_own(attempt, text)
    if (
        last
        and not last.is_good
        and not (has_data and any(each.response.is_good for each in attempt.upstream))
    ):
        return replace(attempt, refusal=f"{text} (after its upstream answered {last.status})", is_hollow=True)
    if outcome.gist and not has_data:
        why = f"{text} (it caught an error)"
        return replace(attempt, refusal=why, is_final=True, is_hollow=True, wants_a_reply=True)
    return attempt
