"""In a sequence from the corpus, an argument may stand for the id that an earlier call's reply gives."""

import re
from collections.abc import Iterator

from farm.jsontext import Json, JsonObject
from farm.protocol.messages import as_object
from farm.schema import hints
from workers.fuzz.cases.steps import Link

EARLIER_REPLY = "an earlier reply"
"""The source of such a link."""
_STAND_INS: dict[type, Json] = {str: "6f0e0000-0000-4000-8000-0000000000ea", int: 918_273_645}
"""Stored corpora hold these."""
_LONGEST_READ = 20_000
_VALUE = r"""[\\"'*`]{0,4}\s?[:=#][\\"'*`\s]{0,6}([\w-]{0,64}\d[\w-]{0,64})"""
_ANY_ID = re.compile(
    rf"(?:\b|_|(?<=[a-z])(?=I))(?i:id){_VALUE}|([0-9a-f]{{8}}(?:-[0-9a-f]{{4}}){{3}}-[0-9a-f]{{12}})"
)


def stand_ins_for_ids(schema: Json) -> JsonObject:
    """For each argument of a tool that is an id, whether required or not."""
    return {
        name: _STAND_INS[int if "'string'" not in str(member) and "'integer'" in str(member) else str]
        for name, member in as_object(as_object(schema).get("properties")).items()
        if hints.words(name)[-1:] == ("id",) and not hints.is_process_id(name)
    }


def links_to_earlier_ids(arguments: Json) -> Iterator[Link]:
    for name, value in arguments.items() if isinstance(arguments, dict) else ():
        if type(value) in _STAND_INS and value == _STAND_INS[type(value)]:
            yield Link((name,), EARLIER_REPLY, name, value)


def id_in(text: str, name: str = "id") -> str | None:
    """The one that is labelled with this name, or else the first."""
    text = text[:_LONGEST_READ]
    found = re.search(rf"\b{re.escape(name)}{_VALUE}", text) or _ANY_ID.search(text)
    return found[found.lastindex or 0] if found else None
