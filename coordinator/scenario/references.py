"""Checks what a flow refers to: variables, feeds, paths in replies and patterns."""

from collections.abc import Collection, Iterator, Sequence

from coordinator.scenario.document import YamlNode
from coordinator.scenario.format import CallEntry
from coordinator.scenario.mistakes import Mistakes, Place, nearest, quote
from workers.calls.paths import BY_PATTERN, path_references
from workers.calls.templates import BUILT_IN, REFERENCE, fill, references
from workers.identity import USER


def texts(node: YamlNode) -> Iterator[YamlNode]:
    if isinstance(node.value, str):
        yield node
    for _, child in node.children():
        yield from texts(child)


class References:
    def __init__(self, feeds: Collection[str], mistakes: Mistakes, *, has_identities: bool = False) -> None:
        self._feeds, self._mistakes = feeds, mistakes
        self._of_identity = {USER} if has_identities else set()
        self._of_session = {"tag", "uuid"}
        self.columns: dict[str, dict[str, Place]] = {}
        """Those in use, by feed, each with its first use."""

    def check_flow(self, calls: Sequence[tuple[CallEntry, YamlNode]]) -> tuple[str, ...]:
        """Returns the feeds that the flow draws on."""
        return self._check(calls, {*BUILT_IN, *self._of_session})

    def check_once(self, calls: Sequence[tuple[CallEntry, YamlNode]]) -> None:
        """For the set-up, whose variables all that is checked later may use, and the teardown."""
        if self._check(calls, self._of_session):
            self._mistakes.add(
                calls[0][1].place, "a feed gives a row to each turn, so setup and teardown cannot use one."
            )

    def _check(self, calls: Sequence[tuple[CallEntry, YamlNode]], known: set[str]) -> tuple[str, ...]:
        feeds = set()
        ever_saved = {name for call, _ in calls for name in call.save}
        for call, node in calls:
            for text in _templates(node):
                if "${" in REFERENCE.sub("", text.value):
                    self._mistakes.add(text.place, "this ${ is not closed. Write $${ for a plain ${.")
                for name in references(text.value):
                    if "." in name:
                        feeds.add(self._check_column(name, text.place))
                    elif name not in known:
                        self._mistakes.add(text.place, self._why_unknown(name, known, ever_saved))
            self._check_reading(call, node, known)
            known.update(call.save)
        return tuple(sorted(feeds - self._of_identity))

    def _check_column(self, name: str, place: Place) -> str:
        feed, _, column = name.partition(".")
        if feed not in self._feeds and feed not in self._of_identity:
            hint = "Give --identities." if feed == USER else nearest(feed, self._feeds)
            self._mistakes.add(place, f"there is no feed {quote(feed)}. {hint}")
        self.columns.setdefault(feed, {}).setdefault(column, place)
        return feed

    def _why_unknown(self, name: str, known: set[str], ever_saved: set[str]) -> str:
        if name in ever_saved:
            return f"{quote(name)} is used before it is saved."
        if name in self._feeds:
            return f"{quote(name)} is a feed. Name a column, as in ${{{name}.id}}."
        return f"there is no variable {quote(name)} in this flow. {nearest(name, sorted(known))}"

    def _check_reading(self, call: CallEntry, node: YamlNode, known: set[str]) -> None:
        for name, path in call.save.items():
            if not name.isidentifier() or name in BUILT_IN:
                problem = "a variable's name takes letters, digits and underscores, and is not n or uuid."
                self._mistakes.add(node["save"].keys[name], problem)
            self._check_path(path, node["save"][name].place, known)
        if call.paging:
            self._check_path(call.paging.next, node["paging"]["next"].place, set())
        if not call.expect:
            return
        for path in call.expect.equals:
            self._check_path(path, node["expect"]["equals"].keys[path], known)
        if call.expect.matches is not None:
            place = node["expect"]["matches"].place
            if any(references(call.expect.matches)):
                self._mistakes.add(place, "matches takes no ${…}, but contains and equals do.")
            self._check_pattern(call.expect.matches, place)

    def _check_path(self, path: str, place: Place, known: set[str]) -> None:
        try:
            unknown = [name for name in path_references(path) if name not in known]
        except ValueError as error:
            self._mistakes.add(place, f"{quote(path)} is not a path in a reply: {error}.")
            return
        for name in unknown:
            self._mistakes.add(place, self._why_unknown(name, known, set()))
        if path.startswith(BY_PATTERN):
            self._check_pattern(fill(path, lambda name: "x").removeprefix(BY_PATTERN), place)

    def _check_pattern(self, pattern: str, place: Place) -> None:
        import regex

        try:
            regex.compile(pattern)
        except (regex.error, RecursionError, OverflowError) as error:
            self._mistakes.add(place, f"{quote(pattern)} is not a regular expression: {error}.")


def _templates(call: YamlNode) -> Iterator[YamlNode]:
    checks = call["expect"].value if "expect" in call.keys else {}
    for holder, keys in (
        (call.value, ("resource", "args", "headers", "_meta")),
        (checks, ("contains", "equals")),
    ):
        for key in keys:
            if key in holder:
                yield from texts(holder[key])
