"""A bearer token that can be replaced while calls are in flight."""

from collections.abc import Callable

from farm.redaction import Redactor


class Bearer:
    """One per process is enough: every client that is given it follows its changes."""

    def __init__(self, token: str | None = None) -> None:
        self.token: str | None = None
        self.rejected = False
        """The server answered the current token with 401."""
        self.redact = Redactor()
        """Knows every token so far, and the secrets of each target that this has served."""
        self.watchers: set[Callable[[], None]] = set()
        self.replace(token)

    def replace(self, token: str | None) -> None:
        if token is not None and token != self.token:
            self.token, self.rejected = token, False
            self.redact.add(token)
            for watcher in list(self.watchers):
                watcher()
