"""The state of one tool's learning."""

from dataclasses import dataclass, field

from farm.jsontext import JsonObject
from farm.meaning import Effect
from farm.meaning.refusals import blames_the_server
from farm.sandbox.refusals import Refusal
from workers.calls import Call
from workers.learn.arguments import Signature
from workers.learn.attempt import Attempt
from workers.learn.drafts import Draft
from workers.learn.evidence import Witness
from workers.learn.repeating import Repetition
from workers.learn.search import TriedDraft


@dataclass(slots=True)
class Lesson:
    signature: Signature
    name: str
    """Its call's id, once that is known."""
    new_name: str
    witness: Witness
    tried: TriedDraft | None = None
    attempts: dict[str, Attempt] = field(default_factory=dict)
    searched_with: tuple[int, bool] | None = None
    """How many calls were known at its last search, and whether that kept to our own things."""
    unready_with: int | None = None
    """How many facts there were when it last lacked a thing of ours."""
    settled: bool = False
    repetition: Repetition = field(default_factory=Repetition)
    variants: tuple[JsonObject, ...] = ()
    breaks: str | None = None

    @property
    def reached(self) -> bool:
        return self.tried is not None and self.tried.attempt.refusal is None

    @property
    def walls(self) -> list[Refusal]:
        """From all its tries, since the closest may be one that the server refused before it came to a wall."""
        return [] if self.reached else [wall for each in self.attempts.values() for wall in each.walls]

    @property
    def blocked_host(self) -> str | None:
        return next((wall.about for wall in self.walls if wall.kind == "blocked"), None)

    @property
    def is_beyond_arguments(self) -> bool:
        """Every try was refused for the server's own reasons."""
        made = [each for each in self.attempts.values() if each.arguments is not None]
        if self.tried and self.tried.attempt.wants_a_reply:
            return True
        ours = [*(each.arguments for each in made[:1]), *(each.name for each in self.signature.arguments)]
        return bool(made) and all(
            not each.is_hollow and blames_the_server(each.refusal or "", ours)
            for each in made[:1] + made[-1:]
        )

    def call(self, draft: Draft) -> Call:
        writes = self.signature.effect is not Effect.READS
        return Call(self.signature.tool.name, draft.template, self.new_name, writes=writes)
