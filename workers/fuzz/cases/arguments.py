"""The cases that vary one subject's arguments."""

from functools import cached_property

from farm.schema import Category, Mutator
from workers.fuzz.cases.plan import SubjectPlan
from workers.fuzz.cases.steps import Case

_BRIEF_WAIT_SECS = 0.02


class ArgumentCases:
    """The systematic pass, whose length this has, then random cases without end. None is not worth sending."""

    def __init__(self, plan: SubjectPlan, seed: int) -> None:
        self._plan, self._seed = plan, seed

    @cached_property
    def _mutator(self) -> Mutator:
        subject = self._plan.subject
        return Mutator(subject.schema, self._seed, self._plan.base, read_only=subject.read_only)

    def __len__(self) -> int:
        return len(self._mutator)

    def __getitem__(self, index: int) -> Case | None:
        beyond = index - len(self._mutator)
        mutation = self._mutator.systematic(index) if beyond < 0 else self._mutator.random(beyond)
        arguments, wait = mutation.value, self._plan.wait
        # The systematic pass has tried the long waits, and each more would only cost time.
        if (
            wait
            and mutation.category is Category.COMBINATION
            and wait.secs_asked(arguments) > _BRIEF_WAIT_SECS
        ):
            arguments = {**arguments, wait.name: self._plan.base.get(wait.name, wait.default)}
        return self._plan.case(arguments, str(mutation.category), mutation.description, mutation.origin)
