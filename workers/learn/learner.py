"""Learns each tool in turn: first what lists things, then what makes them, then what needs them."""

import asyncio
import contextlib
import math
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from farm.client import Tool
from farm.jsontext import JsonObject
from farm.meaning import Effect, clues
from farm.meaning.error_words import may_be_data
from farm.meaning.profile import nouns_in, things_in
from farm.meaning.refusals import is_about_the_input
from farm.meaning.replies import ErrorText
from farm.meaning.roles import Role
from farm.protocol.messages import as_object
from farm.sandbox.refusals import Refusal, explain
from farm.upstream.settings import UpstreamSettings
from workers.learn.arguments import Signature
from workers.learn.attempt import Attempt
from workers.learn.breakers import BreakWatch, may_break
from workers.learn.choices import Chooser, Surroundings
from workers.learn.cleaning import Cleaner
from workers.learn.drafts import Draft, Drafter
from workers.learn.evidence import Witness
from workers.learn.facts import Origin, Sighting
from workers.learn.growing import Grower
from workers.learn.harvest import Harvester
from workers.learn.keeping import keep
from workers.learn.knowledge import Knowledge
from workers.learn.lesson import Lesson
from workers.learn.line import LearningEnded, Line
from workers.learn.lookups import IdFinder
from workers.learn.missing import with_missing
from workers.learn.outcome import outcome_of
from workers.learn.paths import PathStyle
from workers.learn.resources import shown_values
from workers.learn.result import Learned, LearnedTool
from workers.learn.search import TriedDraft, identity, search
from workers.learn.session import LearningSession, Playthrough, Requester
from workers.learn.shared import SharedArguments
from workers.learn.variants import settle_usual, working_variants

_FIRST_TRIES, _MOST_TRIES, _TRIES_IN_ALL = 10, 40, 50
_MAX_ASKED_FOR = 8
_MAX_ROUNDS = 4
_GRACE_SECS, _CLEANING_SECS = 2, 10


@dataclass(frozen=True, slots=True)
class Syllabus:
    """What to learn, and within which bounds."""

    tools: Sequence[Tool]
    seed: int
    given: Mapping[str, JsonObject] = field(default_factory=dict)
    error_text: ErrorText = field(default_factory=ErrorText)
    surroundings: Surroundings = field(default_factory=Surroundings)
    requesters: Mapping[str, Requester] = field(default_factory=dict)
    """For those of `tools` that are really prompts or resource templates."""
    is_for_load: bool = False
    upstream: UpstreamSettings | None = None
    """That of a sandboxed server. Its `grown` replies are changed in place."""
    secs: float = 60
    reopen: Callable[[], Awaitable[None]] | None = None
    """Starts afresh with the server. With it, tools that break the others are looked for."""


class Learner:
    """Its calls are made one at a time, so that the result depends on the seed and the server alone."""

    def __init__(
        self,
        syllabus: Syllabus,
        line: Line,
        on_progress: Callable[[str, int], None] = lambda tool, reached: None,
    ) -> None:
        self._syllabus, self._on_progress, self._knowledge = syllabus, on_progress, Knowledge()
        callees = {tool.name: syllabus.requesters.get(tool.name, tool) for tool in syllabus.tools}
        grower = Grower(syllabus.upstream, line, syllabus.secs / 12) if syllabus.upstream else None
        self._session = LearningSession(line, self._knowledge, callees, syllabus.error_text, grower)
        self._things = things_in(syllabus.tools)
        self._harvester = Harvester(self._knowledge, self._session, self._things)
        types = Counter(kind for tool in syllabus.tools for kind in clues.extensions_in(tool.description)[:1])
        usual = [kind for kind, tools in types.most_common(1) if tools >= len(syllabus.tools) / 4]
        self._file_type = usual[0] if usual else "txt"
        self._lessons: list[Lesson] = []
        self._id_finder = IdFinder(self._knowledge, self._session, self._harvester)
        self._cleaner = Cleaner(self._knowledge, self._session)
        self._watch = syllabus.reopen and BreakWatch(self._session, self._knowledge, syllabus.reopen)

    async def learn(self) -> Learned:
        """Cleans up after itself, also when it is cancelled or fails."""
        upstream = self._syllabus.upstream
        with upstream.grown.growing() if upstream else contextlib.nullcontext():
            return await self._learn_in_time()

    async def _learn_in_time(self) -> Learned:
        cut_short, secs = None, self._syllabus.secs
        learning = asyncio.ensure_future(self._learn_all())
        try:
            await asyncio.wait_for(asyncio.shield(learning), secs if math.isfinite(secs) else None)
        except LearningEnded as ended:
            cut_short = str(ended)
        except TimeoutError:
            cut_short = f"it reached its limit of {secs:.3g} s"
        finally:
            finishing = asyncio.ensure_future(self._finish(learning))
            try:
                await asyncio.shield(finishing)
            finally:
                await finishing
        tools = {
            each.signature.tool.name: outcome_of(each, self._knowledge, self._session, self._cleaner)
            for each in self._lessons
            if each.tried
        }
        if cut_short and (host := self._host_of_most()):
            why = f"it was not tried, since most tools failed where {explain([Refusal('blocked', host)])}"
            for each in (each for each in self._lessons if not each.tried):
                tools[each.signature.tool.name] = LearnedTool(
                    each.call(Draft(each.signature)), each.signature.effect, why, host
                )
        in_order = {tool.name: tools[tool.name] for tool in self._syllabus.tools if tool.name in tools}
        return Learned(in_order, self._session.error_text, self._session.calls, cut_short)

    async def _prepare(self) -> None:
        for tool in self._syllabus.tools:
            await asyncio.sleep(0)
            signature = Signature(tool, self._syllabus.seed, self._things)
            name = self._knowledge.identifier(tool.name)
            new_name = self._knowledge.identifier(f"{name}_new")
            self._lessons.append(Lesson(signature, name, new_name, Witness(self._session)))
        self._lessons.sort(
            key=lambda each: (
                each.signature.effect,
                each.signature.profile.undoes,
                _references(each.signature),
            )
        )
        self._harvester.shared = SharedArguments([each.signature for each in self._lessons])
        for arguments in self._syllabus.given.values():
            self._knowledge.add_facts(self._harvester.given(arguments))
        if any(each.signature.required for each in self._lessons):
            async for sighting, shown_by in shown_values(self._session):
                self._knowledge.add_facts(self._harvester.found(sighting, nouns_in(shown_by)))
        for path in self._syllabus.surroundings.files:
            self._knowledge.add_facts(self._harvester.found(Sighting(path, "path")))

    async def _learn_all(self) -> None:
        await self._prepare()
        lessons = self._lessons
        # These show what was there before this run made anything.
        for lesson in sorted(lessons, key=lambda each: may_break(each.signature)):
            if lesson.signature.effect is Effect.READS and not _references(lesson.signature):
                await self._study(lesson, _FIRST_TRIES)
        if any(each.signature.profile.opens for each in lessons):
            await self._try_before_anything_is_open()
        await self._study_those_ready()
        # The last kinds may use up a thing of the user's that the others need.
        for last in (Effect.CHANGES, Effect.DELETES):
            for _ in range(_MAX_ROUNDS):
                known = len(self._knowledge.calls)
                for lesson in (each for each in lessons if each.signature.effect <= last):
                    if await self._study(lesson, _MOST_TRIES) and lesson.signature.effect is not Effect.READS:
                        await self._study_those_ready()
                if len(self._knowledge.calls) == known:
                    break
        for lesson in lessons:
            if (tried := lesson.tried) and not lesson.reached and _only_sounds_refused(lesson):
                lesson.tried = replace(tried, attempt=lesson.witness.trust(tried.draft, tried.attempt))
        for lesson in lessons:
            if not (lesson.tried and lesson.reached) or lesson.breaks:
                continue
            # Other arguments may lead to other endpoints, whose replies the fuzzer will need too.
            if self._syllabus.is_for_load or lesson.tried.attempt.upstream:
                lesson.variants = await working_variants(lesson.tried, self._syllabus.seed, self._session)
            if self._syllabus.is_for_load:
                await settle_usual(lesson.tried, self._session)
        await self._check_the_disturbed()

    async def _check_the_disturbed(self) -> None:
        """A reply that has grown for one tool may no longer suit another. The second round only looks."""
        if (grower := self._session.grower) is None:
            return
        for grower.may_grow in (True, False):
            names, grower.disturbed = grower.disturbed, set()
            for lesson in self._lessons:
                if lesson.tried and lesson.reached and lesson.signature.tool.name in names:
                    lesson.tried = replace(
                        lesson.tried, attempt=await self._try(lesson, lesson.tried.draft, [])
                    )

    async def _finish(self, learning: "asyncio.Future[None]") -> None:
        secs = self._syllabus.secs
        was_stopped = self._session.is_stopping = not learning.done()
        # Only the reply to the call in flight names what that call is making.
        with contextlib.suppress(LearningEnded, TimeoutError):
            await asyncio.wait_for(learning, min(_GRACE_SECS, secs / 8))
        self._session.is_stopping = False
        with contextlib.suppress(LearningEnded, TimeoutError):
            await asyncio.wait_for(self._clean_up(was_stopped), min(_CLEANING_SECS, secs / 4))

    async def _clean_up(self, was_stopped: bool) -> None:
        """Tools that delete are learned last, so after an early stop they are still to be tried on our own things."""
        for lesson in self._lessons if was_stopped else ():
            signature = lesson.signature
            is_aimed = any(each.role.refers for each in signature.required)
            if (
                signature.effect is Effect.DELETES
                and is_aimed
                and signature.tool.name not in self._syllabus.given
            ):
                lesson.searched_with = None
                await self._study(lesson, _FIRST_TRIES, if_ready=True)
        await self._cleaner.clean_up()

    async def _try_before_anything_is_open(self) -> None:
        """Afterwards, a call that needs a login or a current document would seem to need nothing."""
        for lesson in self._lessons:
            profile = lesson.signature.profile
            is_due = (profile.effect.makes or profile.effect is Effect.CHANGES) and not (
                profile.opens or profile.undoes
            )
            if is_due and not await self._study(lesson, _FIRST_TRIES, if_ready=True) and not lesson.settled:
                lesson.tried = None

    async def _study_those_ready(self) -> None:
        """A later kind of tool has its turn once no earlier kind can add to what is known."""
        last = Effect.CREATES
        while True:
            await self._id_finder.find_ids(self._lessons)
            due = [each for each in self._lessons if each.signature.effect <= last and not each.tried]
            tries = _MOST_TRIES if last.makes else _FIRST_TRIES
            if not any([await self._study(each, tries, if_ready=True) for each in due]):
                if last is Effect.DELETES:
                    return
                last = Effect(last + 1)

    async def _study(self, lesson: Lesson, tries: int, if_ready: bool = False) -> bool:
        """Whether it found a call that it had not."""
        state, tool = (len(self._knowledge.calls), if_ready), lesson.signature.tool
        if lesson.settled or lesson.searched_with == state:
            return False
        if self._session.secs_at_walls > self._syllabus.secs / 4 and (host := self._host_of_most()):
            raise LearningEnded(f"most tools wait for {host}, which the sandbox blocks")
        if if_ready and lesson.unready_with == len(self._knowledge.facts):
            return False
        await asyncio.sleep(0)
        chooser = Chooser(
            PathStyle(lesson.signature, self._folders(), self._file_type), lesson.new_name, self._knowledge
        )
        is_given = tool.name in self._syllabus.given
        is_ready = is_given or chooser.is_ready(with_ours=if_ready)
        if not is_ready and (if_ready or lesson.reached):
            lesson.unready_with = len(self._knowledge.facts) if if_ready else None
            return False
        lesson.searched_with = state
        reached = sum(each.reached for each in self._lessons)
        # Our own things come first: they are the same for every run and every session.
        drafter, played = Drafter(chooser, self._knowledge, if_ready), list[Playthrough]()

        async def try_draft(draft: Draft) -> Attempt:
            if (key := identity(draft)) not in lesson.attempts:
                self._on_progress(tool.name, reached)
                lesson.attempts[key] = await self._try(lesson, draft, played)
            return lesson.attempts[key]

        working = await self._watch.working_before(lesson, self._lessons) if self._watch else []
        if is_given:
            draft = Draft(lesson.signature, given=self._syllabus.given[tool.name])
            tried: TriedDraft | None = TriedDraft(draft, await try_draft(draft))
        else:
            tried = await search(drafter, self._knowledge, try_draft, tries)
        if self._watch and tried and (broken := await self._watch.broken_since(working)):
            lesson.tried, lesson.settled, lesson.breaks = tried, True, broken
            return False
        if tried is None or tried.attempt.refusal is not None or not played:
            if not lesson.reached:
                lesson.tried = tried
                lesson.settled = len(lesson.attempts) >= _TRIES_IN_ALL or bool(
                    tried and tried.attempt.is_final
                )
                fuller = with_missing(tool, tried.attempt.refusal or "") if tried and not is_given else None
                if fuller and not lesson.settled and len(lesson.signature.required) < _MAX_ASKED_FOR:
                    lesson.signature = Signature(fuller, self._syllabus.seed, self._things)
                    lesson.searched_with = None
                    return await self._study(lesson, tries, if_ready)
            return False
        if lesson.reached:
            lesson.name = self._knowledge.identifier(tool.name)  # Others may stand on its earlier call.
        lesson.tried, lesson.settled = tried, is_ready
        await keep(lesson, played[-1], self._knowledge, self._session, self._harvester)
        return True

    async def _try(self, lesson: Lesson, draft: Draft, succeeded_in: list[Playthrough]) -> Attempt:
        played = await self._session.having_played(self._knowledge.chain(draft.sources))
        if isinstance(played, Attempt):
            return Attempt(None, None, f"a call that sets it up failed: {played.refusal}", walls=played.walls)
        attempt = await lesson.witness.judge(draft, await self._session.attempt(lesson.call(draft), played))
        if attempt.refusal is None:
            succeeded_in.append(played)
            self._session.note_success(lesson.signature.tool.name, attempt)
        return attempt

    def _host_of_most(self) -> str | None:
        """A blocked host that most of the tools tried so far need."""
        hosts = Counter(each.blocked_host for each in self._lessons if each.tried)
        return next((host for host, tools in hosts.items() if 2 * tools > hosts.total()), None)

    def _folders(self) -> list[str]:
        """Where new files may go: the server's own folder, and those that it names."""
        named = (
            str(fact.seen)
            for fact in self._knowledge.facts
            if fact.role is Role.PATH and fact.origin is Origin.FOUND
        )
        absolute = [path for path in named if path.startswith("/") and "." not in path.rpartition("/")[2]]
        own = self._syllabus.surroundings.folder
        return list(dict.fromkeys([*([own] if own else []), *absolute]))[:3]


def _only_sounds_refused(lesson: Lesson) -> bool:
    """A reader that takes no thing, and that met every input with weak words about none of it."""
    signature = lesson.signature
    if signature.effect is not Effect.READS or _references(signature) > sum(
        each.role is Role.TEXT for each in signature.required
    ):
        return False
    names = [each.name for each in signature.arguments]
    return not lesson.walls and all(
        each.reply
        and each.reply.ok
        and each.reply.text[:1].isalpha()
        and not is_about_the_input(each.reply.text[:12])
        and may_be_data(each.reply.text, [*names, *map(str, as_object(each.arguments).values())])
        for each in lesson.attempts.values()
    )


def _references(signature: Signature) -> int:
    return sum(each.role not in (Role.OTHER, Role.INDEX) for each in signature.required)
