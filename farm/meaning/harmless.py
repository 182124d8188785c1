"""Keeps damage out of text that is made from a server's own constants, among which are its lists of banned things."""

import re
from collections.abc import Iterable, Iterator

from farm.jsontext import Json
from farm.meaning.formats import with_reserved_hosts
from farm.meaning.roles import is_process_id
from farm.meaning.words import words

# Even a tool that only reads may hand these to a shell or a database.
_DESTRUCTIVE = re.compile(
    r"(?<![a-z])(?:rm|rmdir|shred|mv|dd|mkfs|chmod|chown|sudo|p?kill|killall|shutdown|reboot|halt|poweroff)(?![a-z])"
    r"|\b(?:drop|delete|truncate|update|insert|alter|replace|attach)\s",
    re.IGNORECASE,
)
_DESTRUCTIVE_ACTION = re.compile(
    r"(?<![a-z])(?:del|delete|remove|unlink|drop|truncate|purge|wipe|erase|destroy|clear|clean|prune|reset"
    r"|overwrite|force)(?![a-z])",
    re.IGNORECASE,
)
_FILE_NAME = re.compile(
    r"\w\.(?:jsonl?|ya?ml|toml|ini|cfg|conf|lock|db|sqlite3?|md|txt|csv|log|py|[cm]?[jt]s)$"
)
_LEAVES_ITS_FOLDER = re.compile(
    r"^[~.]|^-+[a-zA-Z]|\.\.|^/+[^/]*$"
    r"|^/+(?:bin|boot|dev|etc|home|lib\w*|media|mnt|opt|private|proc|root|run|sbin|srv|sys|tmp|usr|var|Users)\b"
)
_OTHER_HOST = re.compile(r"//(?!example\.invalid(?:/|$))")
_RESERVED_URL = re.compile(r"\w+://(?:[\w-]+\.)*example\.invalid/")
_ONE_WORD = re.compile(r"[\w:=.,-]*")
_COMMANDS = {"command", "cmd", "script", "shell"}
_AIMED = {*_COMMANDS, "url", "uri", "host", "hostname", "domain", "ip", "address", "email"}
_PLAIN = re.compile(r"\w[\w :=,-]*")
_ADDRESSES = {"hostname", "idn-hostname", "ipv4", "ipv6", "email", "idn-email"}


def harmless_word(word: str, read_only: bool, *, may_delete: bool = False) -> str | None:
    if _DESTRUCTIVE.search(word):
        return None
    if not read_only and (_FILE_NAME.search(word) or (not may_delete and _DESTRUCTIVE_ACTION.search(word))):
        return None
    return word + "example.invalid/" if word.endswith("://") else str(with_reserved_hosts(word))


def plain_values(constants: Iterable[Json], name: str) -> Iterator[Json]:
    """Those that any tool may get as the whole of the argument `name`."""
    for word in () if is_process_id(name) or not _AIMED.isdisjoint(words(name)) else constants:
        if not isinstance(word, str) or (harmless_word(word, False) == word and _PLAIN.fullmatch(word)):
            yield word


def takes_words(name: str, text_format: str | None, read_only: bool) -> bool:
    return text_format not in _ADDRESSES and (read_only or not is_process_id(name))


def is_harmless(text: str, name: str, text_format: str | None, read_only: bool) -> bool:
    """Words that are harmless alone may not be so together, or in this place."""
    if text_format and text_format.startswith(("ur", "iri")):
        return bool(_RESERVED_URL.match(text))
    if _OTHER_HOST.search(text) or with_reserved_hosts(text) != text:
        return False
    is_a_command = not _COMMANDS.isdisjoint(words(name))
    return read_only or not (
        _LEAVES_ITS_FOLDER.search(text) or (is_a_command and not _ONE_WORD.fullmatch(text))
    )
