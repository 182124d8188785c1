"""What a run may call. Every case is held to it, whether generated, from a corpus or from a stored report."""

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field

from farm import jsontext
from farm.jsontext import Json
from farm.meaning.writing import asks_to_write
from farm.protocol.messages import as_object
from workers.fuzz.cases.steps import Step

_NAME = re.compile(r'"name"\s*:\s*("(?:[^"\\]|\\.)*")')


@dataclass(frozen=True, slots=True)
class Leave:
    left_out: Mapping[str, str] = field(default_factory=dict)
    """The server's tools that must not be called, each with what would allow it."""
    readers: Mapping[str, Set[str]] = field(default_factory=dict)
    """Those that may be called only to read, each with the names of its files to save to."""

    def objection(self, steps: Sequence[Step]) -> str | None:
        for step in steps if self.left_out or self.readers else ():
            for name, arguments in _calls_in(step):
                if name in self.left_out:
                    return f"it calls {name}, which is left out ({self.left_out[name]})"
                if name in self.readers and asks_to_write(arguments, self.readers[name]):
                    return (
                        f"it gives {name} a file to save to, or a statement that writes (give --allow-writes)"
                    )
        return None


def _calls_in(step: Step) -> Iterator[tuple[str, Json]]:
    if isinstance(name := step.calls, str):
        yield name, as_object(step.params).get("arguments")
    # A lenient server may find a call in a damaged message.
    for quoted in _NAME.findall(step.text):
        message = step.text
        with contextlib.suppress(ValueError):
            message = jsontext.loads(step.text)
        with contextlib.suppress(ValueError):
            yield jsontext.loads(quoted), message
