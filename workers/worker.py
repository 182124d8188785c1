"""What every kind of worker has in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field

from farm.client import Bearer, Client, Target
from farm.client.session import Answers
from farm.meaning.replies import ErrorText
from workers.identity import Identity


@dataclass(frozen=True, slots=True)
class Access:
    """How to reach the server, with its revision and transport already detected."""

    target: Target
    timeout_secs: float
    connect_timeout_secs: float
    answers: Answers = field(default_factory=dict)
    identities: tuple[Identity, ...] = ()
    """`target` holds the headers of the first."""
    task_tools: frozenset[str] = frozenset()
    """Those that must be asked to run as tasks."""
    error_text: ErrorText = field(default_factory=ErrorText)
    given_secrets: tuple[str, ...] = field(default=(), repr=False)
    """Those in the calls that the user wrote out."""

    def secrets(self) -> Iterator[str]:
        """For a worker's redactor: a server may echo any user's token to any other."""
        yield from self.given_secrets
        for identity in self.identities:
            yield from identity.secrets()

    def client(
        self, bearer: Bearer, connect_timeout_secs: float | None = None, identity: Identity | None = None
    ) -> Client:
        """Not yet connected."""
        return Client(
            identity.applied_to(self.target) if identity else self.target,
            timeout_secs=self.timeout_secs,
            connect_timeout_secs=connect_timeout_secs or self.connect_timeout_secs,
            answers=self.answers,
            bearer=bearer,
            task_tools=self.task_tools,
        )


class Worker(ABC):
    """The coordinator calls its public async methods, from this process or another.

    Their arguments and results must pickle, and none may block the event loop for long: a worker that is
    silent for some seconds is taken for lost.
    """

    def __init__(self, bearer: Bearer) -> None:
        self.bearer = bearer
        """The pool keeps its token fresh."""

    @abstractmethod
    async def close(self) -> None:
        """Stops all work, deletes sessions and ends launched servers. May be called at any time, and twice."""
