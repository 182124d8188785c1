"""What an argument is for, judged by its name and description, and by its tool's."""

import re
from collections.abc import Iterable
from enum import Enum, auto

from farm.meaning import samples
from farm.meaning.profile import Effect, Profile
from farm.meaning.words import by_word, singular_words, word_set, words
from farm.protocol.catalog import Tool


class Role(Enum):
    PATH = auto()
    ID = auto()
    NAME = auto()
    INDEX = auto()
    TEXT = auto()
    SQL = auto()
    OTHER = auto()

    @property
    def refers(self) -> bool:
        """Whether it may name a thing that exists."""
        return self in (Role.PATH, Role.ID, Role.NAME)


ROLE_OF_WORD = by_word(
    {
        "path file filename filepath dir directory folder cwd root workdir glob": Role.PATH,
        "id uuid guid identifier handle sha hash pk": Role.ID,
        "name title key slug label ref": Role.NAME,
        "text content body message description comment note query search keyword term summary": Role.TEXT,
    }
)
THINGS = word_set(
    "branch table user username project database collection bucket channel repo repository workspace "
    "document sheet target source src destination dest revision namespace owner organization org"
)
FILES = word_set("file filename filepath")
FOLDERS = word_set("dir directory folder cwd root repo repository workdir")
KEPT_IN_FILES = FOLDERS | word_set(
    "file document doc workbook spreadsheet presentation note notebook database db pdf page"
)
FOR_OUTPUT = word_set("new output out dest destination save")
SEEKING = word_set("find search old target anchor query keyword term header heading match")
PARTS = word_set("from to source target parent child")
"""These name an argument for its part in the call, and not for its kind of thing."""
ENDS = word_set("end last to")
WAITS = word_set("duration delay sleep wait")
COUNTED_FROM_ZERO = word_set("offset skip index cursor start")

_ADDRESSES = word_set("connection dsn host hostname endpoint")
_NUMBERED = word_set("number num no")
_INDEX_WORDS = word_set("index idx row col column pos position line start end page slide number")
_NO_TOPIC = word_set("result data item value with the a new created added saved number available found")
_OPPOSITES = dict(
    zip(
        ("min", "minimum", "start", "begin", "from", "since", "after", "low", "lower", "first", "earliest"),
        ("max", "maximum", "end", "end", "to", "until", "before", "high", "upper", "last", "latest"),
        strict=True,
    )
)
_SAYS_PATH = re.compile(r"^\W*(?:\w+ ){0,4}(?:path|file ?name|directory|folder)s?\b", re.IGNORECASE)
_SAYS_FOLDER = re.compile(r"(?:(?!file)\w+ ){0,5}(?:directory|folder|repository)\b(?!.*\w\.[a-z]{2})", re.I)
_SAYS_ID = re.compile(r"^\W*(?:\w+ ){0,3}(?:id|identifier|uuid)s?\b", re.IGNORECASE)
_SAYS_SQL = re.compile(r"SQL|\bSELECT\b|\bINSERT\b|DuckDB|Postgres")
_A_MEASURE = re.compile(
    r"(?<!ac)count|total|size|length|position|rank|page|remaining|version|revision|elapsed|bytes|\bnow\b|\bhave\b",
    re.IGNORECASE,
)
_A_TIME = re.compile(r"time|date|_at$|created|updated|ms$", re.IGNORECASE)


def role_of_number(name: str, about: str, things: frozenset[str], *, is_whole: bool) -> Role:
    """`things` are the kinds of thing that the server has."""
    named = singular_words(name)
    if is_process_id(name):
        return Role.OTHER
    if _is_named_as_id(named, things) or _SAYS_ID.match(about):
        return Role.ID
    is_index = not _INDEX_WORDS.isdisjoint(named) and {"max", "count", "per"}.isdisjoint(named)
    return Role.INDEX if is_index and is_whole else Role.OTHER


def role_of_text(
    name: str, about: str, things: frozenset[str], tool: Tool, profile: Profile, *, text_format: str | None
) -> Role:
    named = singular_words(name)
    last = named[-1] if named else ""
    if is_process_id(name):
        return Role.OTHER
    if _is_named_as_id(named, things):
        return Role.ID
    if takes_sql(name, about, tool):
        return Role.SQL
    is_an_end = last in ("source", "src", "destination", "dest", "target", "from", "to")
    if (
        ROLE_OF_WORD.get(last) is Role.PATH
        or _SAYS_PATH.match(about)
        or (is_an_end and "file" in profile.nouns)
    ):
        return Role.PATH
    if text_format not in (None, "uuid", "regex"):
        return Role.OTHER
    if _SAYS_ID.match(about):
        return Role.ID
    if last in ROLE_OF_WORD:
        return ROLE_OF_WORD[last]
    if "text" in named[:1] or last == "pattern":
        return Role.TEXT
    if (last in samples.LANGUAGES and last not in THINGS) or (
        last in ("source", "target") and "e.g" in about
    ):
        return Role.OTHER
    is_thing = last in things or last in ("from", "to", "parent") or profile.effect is Effect.DELETES
    return Role.NAME if is_thing else Role.OTHER


def takes_sql(name: str, about: str, tool: Tool) -> bool:
    named, of_tool = singular_words(name), words(tool.name)
    about_tool = "" if "search" in of_tool else tool.description[:500]
    says_so = "sql" in of_tool or _SAYS_SQL.search(f"{about} {about_tool}") is not None
    return "sql" in named or (named[-1:] in (("query",), ("statement",)) and says_so)


def wants_folder(name: str, about: str, tool_nouns: frozenset[str]) -> bool:
    named = set(singular_words(name))
    if named & FILES:
        return False
    if named & {"project", *FOLDERS} or _SAYS_FOLDER.match(about):
        return True
    return "file" not in tool_nouns and not FOLDERS.isdisjoint(tool_nouns)


def leads_elsewhere(name: str) -> bool:
    """A guess for it would turn the call away from the store that the server was started with."""
    return not _ADDRESSES.isdisjoint(words(name))


def is_process_id(name: str) -> bool:
    return singular_words(name)[-1:] == ("pid",) or singular_words(name)[-2:] == ("process", "id")


def topic_of_argument(name: str) -> frozenset[str]:
    """The words that say what it refers to: `task` in `task_id`."""
    return frozenset(singular_words(name)).difference(ROLE_OF_WORD, _NUMBERED)


def topic_of_key(key: str) -> frozenset[str]:
    """The same, for the words that stand with a value in a reply."""
    return frozenset(singular_words(key)).difference(ROLE_OF_WORD, _NO_TOPIC)


def is_a_measure(key: str) -> bool:
    """Like a new id, its value differs from call to call."""
    return _A_MEASURE.search(key) is not None


def is_a_time(key: str) -> bool:
    return _A_TIME.search(key) is not None


def ranges(names: Iterable[str]) -> list[tuple[str, str]]:
    """The pairs of fields that bound a range, such as (`min_price`, `max_price`), lower end first."""
    by_words = {words(name): name for name in names}
    return [
        (name, by_words[opposite])
        for parts, name in by_words.items()
        for index, word in enumerate(parts)
        if word in _OPPOSITES
        and (opposite := (*parts[:index], _OPPOSITES[word], *parts[index + 1 :])) in by_words
    ]


def _is_named_as_id(named: tuple[str, ...], things: frozenset[str]) -> bool:
    is_numbered = len(named) > 1 and named[-1] in _NUMBERED and named[-2] in things - _INDEX_WORDS
    return is_numbered or (bool(named) and ROLE_OF_WORD.get(named[-1]) is Role.ID)
