"""Following a server's memory through the replacement of its processes."""

from collections.abc import Mapping


class Turnover:
    """A worker that is replaced takes its leak with it. Counting on from where it ended keeps the leak in sight.

    Only the first processes and their successors are followed, so one that is started for a call leaves nothing.
    """

    def __init__(self) -> None:
        self._followed: dict[int, int] = {}
        self._seen: set[int] = set()
        self._places = self._carried = 0

    def hidden_bytes(self, sizes: Mapping[int, int]) -> int:
        """What to add to the sum of `sizes`, which has each process's memory now, oldest first."""
        if not self._places:
            self._followed, self._places = dict(sizes), len(sizes)
        self._carried += sum(size for key, size in self._followed.items() if key not in sizes)
        self._followed = {key: sizes[key] for key in self._followed if key in sizes}
        successors = [key for key in sizes if key not in self._followed][: self._places - len(self._followed)]
        hidden = self._carried - sum(sizes[key] for key in successors)
        for key in self._seen.intersection(successors):  # At first sight it may still have been starting.
            self._followed[key] = sizes[key]
            self._carried -= sizes[key]
        self._seen = set(sizes)
        return hidden
