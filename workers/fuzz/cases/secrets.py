"""Cases hold a placeholder for each credential, which is put back only on the way to the server.

So no report can hold one, whole or mutated. They are numbered in the order in which the tools' schemas name
them, so that `replay` can put them back too.
"""

import re
from collections.abc import Iterable
from dataclasses import replace

import msgspec

from farm import jsontext
from farm.client import Tool
from farm.jsontext import Json, rebuild
from farm.redaction import MASK, Redactor
from workers.fuzz.cases.plan import SubjectPlan
from workers.fuzz.cases.steps import Step

_PLACEHOLDER = re.compile(r"\[redacted(?: \d+)?\]")
_KEYWORDS_WITH_DATA = ("default", "const", "enum", "example", "examples", "description")


class Placeholders:
    def __init__(self, tools: Iterable[Tool] = (), redact: Redactor | None = None) -> None:
        self._redact = redact or Redactor()
        self._secrets: dict[str, str] = {}
        for tool in sorted(tools, key=lambda tool: tool.name):
            self._hide_in_schema(tool.input_schema)

    def hide(self, plan: SubjectPlan) -> SubjectPlan:
        subject = replace(plan.subject, schema=self._hide_in_schema(plan.subject.schema))
        setup = tuple(msgspec.structs.replace(step, params=self._hide(step.params)) for step in plan.setup)
        return replace(plan, subject=subject, base=self._hide(plan.base), setup=setup)

    def reveal(self, steps: tuple[Step, ...]) -> tuple[Step, ...]:
        return tuple(map(self._reveal, steps)) if self._secrets else steps

    def can_reveal(self, steps: Iterable[Step]) -> bool:
        return all(
            found in self._secrets for step in steps for found in _PLACEHOLDER.findall(step.describe())
        )

    def _reveal(self, step: Step) -> Step:
        def secret(found: re.Match[str]) -> str:
            return self._secrets.get(found[0], found[0])

        return msgspec.structs.replace(
            step,
            params=rebuild(step.params, lambda text: _PLACEHOLDER.sub(secret, text), only=str, keys=True),
            text=_PLACEHOLDER.sub(lambda found: jsontext.dumps(secret(found)).decode()[1:-1], step.text),
        )

    def _hide(self, value: Json) -> Json:
        return rebuild(
            value, lambda text: self._redact.replace(text, self._placeholder_for), only=str, keys=True
        )

    def _hide_in_schema(self, schema: Json) -> Json:
        if isinstance(schema, list):
            return list(map(self._hide_in_schema, schema))
        if not isinstance(schema, dict):
            return schema
        return {
            key: self._hide(value) if key in _KEYWORDS_WITH_DATA else self._hide_in_schema(value)
            for key, value in schema.items()
        }

    def _placeholder_for(self, secret: str) -> str:
        if secret == MASK:
            return secret
        new = f"[redacted {len(self._secrets) + 1}]" if self._secrets else MASK
        placeholder = next((known for known, each in self._secrets.items() if each == secret), new)
        self._secrets[placeholder] = secret
        return placeholder
