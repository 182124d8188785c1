"""What the corpus is made of, and what the coordinator tells workers about it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from farm.schema.splices import Word
from workers.calls import Call

GUIDED = "guided"
"""The category of a case that was made from the corpus."""
MAX_CALLS = 6
FEWEST_CASES = 20
"""For each tool, in a run that ends by the clock. The most telling come first."""


@dataclass(frozen=True, slots=True)
class CorpusEntry:
    calls: tuple[Call, ...]
    """The last is the one to mutate. The others make the state that it needs."""
    words: tuple[Word, ...] = ()
    """The constants in the code that it was first to reach."""
    works: bool = False
    """It succeeded, and so may come before another call."""
    ids: Mapping[str, str] = field(default_factory=dict)
    """Where its reply has an id, by the words that stand with it."""
    words_by_argument: Mapping[str, tuple[Word, ...]] = field(default_factory=dict)

    @property
    def subject(self) -> str:
        return self.calls[-1].tool


@dataclass(frozen=True, slots=True)
class Draw:
    """A run of cases for a subject's queue."""

    subject: str
    indices: range
    entry: int | None = None
    """Its place in the corpus. With none, the cases are those of a run without guidance."""
    verbatim: tuple[CorpusEntry, ...] = ()
    """In place of mutations, these as they are."""

    @property
    def is_plain(self) -> bool:
        return self.entry is None and not self.verbatim


@dataclass(frozen=True, slots=True)
class Round:
    entries: tuple[CorpusEntry, ...]
    """Those that have joined the corpus since the last round."""
    words: tuple[Word, ...]
    """Those that have joined the dictionary."""
    draws: tuple[Draw, ...]
    needs_a_new_server: bool = False
