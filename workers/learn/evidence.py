"""Tells a real success from a miss that is worded like one, by asking for a thing that does not exist."""

import re
from dataclasses import replace

from farm.jsontext import Json
from farm.meaning import Effect
from farm.meaning.contents import is_empty, may_be_a_miss
from farm.meaning.error_words import is_a_failed_write
from farm.meaning.replies import is_an_outage
from farm.meaning.roles import Role
from farm.schema.values import at, replaced
from workers.learn.arguments import Argument
from workers.learn.attempt import Attempt
from workers.learn.drafts import Draft
from workers.learn.facts import Origin
from workers.learn.session import LearningSession

_LONGEST_MISS = 300


class Witness:
    """Judges one tool's replies."""

    def __init__(self, session: LearningSession) -> None:
        self._session = session
        self._misses: dict[Argument, Attempt] = {}

    async def judge(self, draft: Draft, attempt: Attempt) -> Attempt:
        reply, signature = attempt.reply, draft.signature
        references = [each for each in draft.choices if each.role.refers and each.optional is None]
        references = [] if attempt.was_passed_on else references
        if await self._is_hollow(draft, attempt, references):
            why = f"{(reply and reply.text) or 'nothing'} (its answer to any name, and no listing gave one)"
            return replace(attempt, refusal=why, is_hollow=True)
        has_made = signature.effect.makes and attempt.refusal is None and self._session.error_text.built_in
        if has_made and reply and is_a_failed_write(reply.text, attempt.arguments):
            return replace(attempt, refusal=reply.text)
        argument = next((each for each in references if draft.choices[each].origin is not Origin.NEW), None)
        if reply is None or not reply.ok or argument is None or not self._session.error_text.built_in:
            return attempt
        reads, text = signature.effect is Effect.READS, reply.text
        if attempt.refusal is not None:
            is_data = reads and draft.choices[argument].strong and not text.lstrip().startswith("{")
            is_data = is_data and not is_an_outage(text, attempt.arguments)
            if is_data and (miss := await self._miss(argument, draft, attempt)).reply and not miss.reply.ok:
                return self.trust(draft, attempt)
            return attempt
        if (len(text) > _LONGEST_MISS and not reads) or not (reads or may_be_a_miss(text)):
            return attempt
        miss = await self._miss(argument, draft, attempt)
        if miss.refusal is not None or miss.reply is None or not (pattern := _pattern_of(miss, argument)):
            return attempt
        if signature.profile.may_find_nothing and not _names_it(miss, argument):
            return attempt
        if re.search(pattern, text) is None:
            if may_be_a_miss(miss.reply.text) or draft.choices[argument].fact:
                self._learn(draft, pattern)
            return attempt
        # It answers alike whether or not the thing exists. So does a tool that only computes, or an empty list.
        is_doubtful = draft.choices[argument].origin is not Origin.MADE or argument.role is Role.ID
        is_empty_list = text.strip() == "[]" and draft.choices[argument].strong
        if may_be_a_miss(text) and is_doubtful and not is_empty_list:
            if draft.choices[argument].strong and not _names_it(miss, argument):
                return attempt
            self._learn(draft, pattern)
            return replace(attempt, refusal=text or "an empty reply, as for a thing that does not exist")
        return attempt

    async def _is_hollow(self, draft: Draft, attempt: Attempt, references: list[Argument]) -> bool:
        """An empty answer about a thing that nothing listed, where one that does not exist gets the same."""
        if attempt.refusal is not None or attempt.reply is None or draft.signature.effect is not Effect.READS:
            return False
        for argument in references:
            choice, text = draft.choices[argument], attempt.reply.text
            if choice.strong or choice.origin is Origin.MADE or choice.template == ".":
                continue
            if is_empty(text, attempt.arguments):
                miss = await self._miss(argument, draft, attempt)
                if miss.refusal is None and miss.reply and is_empty(miss.reply.text, miss.arguments):
                    return True
        return False

    async def _miss(self, argument: Argument, draft: Draft, attempt: Attempt) -> Attempt:
        if argument not in self._misses:
            sent, unused = at(attempt.arguments, argument.path), argument.unused_value()
            if argument.role is Role.PATH and isinstance(unused, str):
                unused = re.sub(r"[^/.]*(\.\w+)?$", rf"{unused}\1", sent.rstrip("/."), count=1)
            arguments = replaced(attempt.arguments, argument.path, unused)
            self._misses[argument] = (
                Attempt(arguments, None)
                if unused is None
                else await self._session.call(draft.signature.tool.name, arguments)
            )
        return self._misses[argument]

    def _learn(self, draft: Draft, pattern: str) -> None:
        rule = self._session.error_text
        self._session.error_text = replace(rule, learned={**rule.learned, draft.signature.tool.name: pattern})

    def trust(self, draft: Draft, attempt: Attempt) -> Attempt:
        rule, name = self._session.error_text, draft.signature.tool.name
        trusting = replace(rule, trusted=rule.trusted | {name})
        if attempt.reply and trusting.in_reply(attempt.reply, {"name": name}) is None:
            self._session.error_text = trusting
            return replace(attempt, refusal=None)
        return attempt


def _value(miss: Attempt, argument: Argument) -> Json:
    return at(miss.arguments, argument.path)


def _names_it(miss: Attempt, argument: Argument) -> bool:
    return miss.reply is not None and str(_value(miss, argument)) in miss.reply.text


def _pattern_of(miss: Attempt, argument: Argument) -> str | None:
    """What matches this reply, whichever thing it was asked for."""
    assert miss.reply is not None
    text, end = miss.reply.text, r"\Z"
    title = re.match(r"\s*.*", text[: _LONGEST_MISS + 1])
    if (
        title
        and len(text) > _LONGEST_MISS
        and may_be_a_miss(title[0])
        and str(_value(miss, argument)) in title[0]
    ):
        text, end = title[0], r"\n"  # The advice that follows may vary.
    if len(text) > _LONGEST_MISS or (not text and miss.reply.result.get("content")):
        return None
    parts = text.split(str(_value(miss, argument)))
    if len(parts) > 1 and not re.search(r"\w", "".join(parts)):
        return None
    return r"\A" + r"[^\s\"']{1,200}".join(re.escape(part).replace("\\ ", " ") for part in parts) + end
