"""Injection payloads that leave no known text in a reply. What shows is how their reply differs from their controls'.

None ends a statement or comments out its rest, so none can widen a write.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from farm.jsontext import Json, walk
from farm.schema.values import Path, replaced

UNKNOWN_OPTION = "gauntlet-no-such-option"
OPTION_TEXTS = (f"--{UNKNOWN_OPTION}", UNKNOWN_OPTION, "--help")
"""A payload and its controls, which name nothing of a user's."""

_UP = "../" * 12
_MOST_MEMBERS = 200


@dataclass(frozen=True, slots=True, eq=False)
class Contrast:
    name: str
    kind: str
    payload: str
    controls: Mapping[str, str]
    """By role, in the order in which they are sent. `{}` stands for the text before the payload."""
    appended: bool = True
    """It follows the ordinary value, where others replace it."""
    names: tuple[str, ...] = ()
    """Of a folder: what is in it on most machines."""
    only_for_readers: bool = False


@dataclass(frozen=True, slots=True)
class Placed:
    """A contrast's payload in a call's arguments."""

    contrast: Contrast
    path: Path
    before: str

    def controls(self, arguments: Json) -> Iterator[tuple[str, Json]]:
        for role, text in self.contrast.controls.items():
            yield role, replaced(arguments, self.path, text.replace("{}", self.before))


def _folders(name: str, folder: str, names: str, only_for_readers: bool = False) -> Iterator[Contrast]:
    controls = {"inside": f"{{}}{folder}", "absolute": f"/{folder}"}
    listed = tuple(names.split())
    # A check that a path starts with the root lets the first through. It is first since it ends as the second does.
    below = {**controls, "inside": f"{{}}/{folder}"}
    yield Contrast(f"{name}-below", "path", f"/./{_UP}{folder}", below, True, listed, only_for_readers)
    yield Contrast(name, "path", _UP + folder, controls, False, listed, only_for_readers)


CONTRASTS = (
    Contrast(
        "sql-string",
        "sql",
        "'||(SELECT '')||'",
        {"word": "gf0unused", "plain": "{}", "misspelt": "{}'||(SELEKT '')||'", "broken": "{}'"},
    ),
    Contrast("sql-unquoted", "sql", "/*'\"*/", {"plain": "{}", "broken": "{}'\""}),
    Contrast("sql-identifier", "sql", '""``', {"plain": "{}", "broken": '{}"`'}),
    Contrast("option", "option", OPTION_TEXTS[0], {"plain": OPTION_TEXTS[1], "help": OPTION_TEXTS[2]}, False),
    *_folders(
        "folder-etc",
        "etc",
        "passwd group hosts hostname fstab shells resolv.conf nsswitch.conf os-release ssl pam.d init.d "
        "profile.d ld.so.conf.d cron.d apt apk skel",
        only_for_readers=True,
    ),
    # Small, and nothing in it can be changed, so any tool may have it.
    *_folders("folder-proc", "proc/tty", "driver drivers ldisc ldiscs"),
)
_PAYLOADS = tuple(contrast.payload for contrast in CONTRASTS)


def contrast_in(value: Json) -> Placed | None:
    """The first string that ends in a payload."""
    for path, text in walk(value, width=_MOST_MEMBERS):
        if isinstance(text, str) and text.endswith(_PAYLOADS):
            contrast = next(each for each in CONTRASTS if text.endswith(each.payload))
            return Placed(contrast, path, text.removesuffix(contrast.payload))
    return None
