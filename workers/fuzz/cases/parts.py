"""The parts that steps play in the state and access checks. Reports store these values, so they stay."""

from enum import StrEnum

SCRIPTS = "中😀अกж𐍈の한"
"""Of two, three and four bytes, and 25 in all, so that most edges of a buffer fall inside a character."""


class Part(StrEnum):
    FIRST_WRITE = "first write"
    FIRST_READ = "first read"
    OVERLAPPING_WRITE = "overlapping write"
    MIDDLE_READ = "middle read"
    LATER_WRITE = "later write"
    LAST_READ = "last read"
    LONG_TEXT = "long text"
    WORKED_BEFORE = "worked before"
    SHOULD_STILL_WORK = "should still work"

    OWNER_CALL = "call by the owner"
    CALL_WITHOUT_TOKEN = "call with no token"
    CALL_WITH_BAD_TOKEN = "call with a bad token"
    OWNER_WRITE = "write by the owner"
    OWNER_READ = "read by the owner"
    OWNER_READ_AGAIN = "later read by the owner"
    OTHER_READ = "read by another user"
    OTHER_WRITE = "write by another user"
    READ_WITHOUT_TOKEN = "read with no token"
    READ_WITH_BAD_TOKEN = "read with a bad token"
    PLAIN_READ_BY_ANOTHER = "plain read by another user"
    PLAIN_READ_WITH_BAD_TOKEN = "plain read with a bad token"
    READ_IN_OWNERS_SESSION = "read in the owner's session"
