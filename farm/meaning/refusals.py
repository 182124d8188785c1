"""Who refused a call, and why, by the words of the refusal."""

import re

from farm.jsontext import Json
from farm.meaning.clues import ABOUT_FORM, missing_names
from farm.meaning.runtimes import without_preamble
from farm.meaning.trouble import tells_of_an_outage

# All that some SDKs say about an exception.
_SDK_ALONE = re.compile(
    r"Error (?:executing|calling) tool '?[^\s:]+'?|An error occurred(?: invoking '[^']+')?\."
)
_UNEXPLAINED = r"(?:an? )?(?:internal|unexpected|unknown)(?: server)? error"
_NO_WORDS = re.compile(
    rf"Error \w+ing \w+(?: '?[^\s']+(?<!:)'?)?|{_SDK_ALONE.pattern}|{_UNEXPLAINED}\.?|", re.I
)
_NO_REASON = re.compile(rf"\b{_UNEXPLAINED}|went wrong|error occurred", re.I)
_NO_REASON_FIRST = re.compile(rf"{_UNEXPLAINED}|^$|error \w+ing |<", re.I)
_VALIDATOR = re.compile(
    r'"code": ?"|validation error|Invalid (?:input|arguments|params)|Input should be', re.I
)
_OUTPUT_REFUSED = re.compile(
    r"Output validation error|Invalid structured content|has an output ?schema but|validating tool output"
    r"|Invalid tools/call result|Unexpected return type from tool|Handler returned an invalid result"
    r"|[Ss]tructured content does not match"
)
_ABOUT_THE_INPUT = re.compile(
    r"\b(?:invalid|unknown (?!error)|unsupported|required|missing|must|expected"
    r"|not (?:a |an |be )?(?:found|exist|valid|allowed)"
    r"|no such|already|outside|too (?:long|large|many|short)|denied|empty"
    r"|ENOENT|ENOTDIR|EISDIR|EEXIST|ENAMETOOLONG)\b",
    re.I,
)
_TOO_MUCH_OR_NOTHING = re.compile(
    r"\btoo (?:large|big|long|many)|\bexceed|^(?:error\W+)?no \w+|\bis empty"
    r"|\bno [\w ]{1,30} (?:found|available|yet|left|selected|open|active)|\bnot (?:connected|logged in|selected)",
    re.I,
)
_QUOTED_NAME = re.compile(r"""(?<!\w)['"`]([A-Za-z_][\w.-]{2,60})['"`](?!\w|:\s*["'\d{\[tfn])""")
_OFFERS = re.compile(r"available|existing|one of|did you mean|try|use |required|^\s*[{\[]", re.I)
_DASH_GUARD = re.compile(r"(?:start|begin)s?(?:n?ing)? with|leading|not (?:allowed|permitted)", re.I)
_USAGE = re.compile(r"\busage:|\bSYNOPSIS\b", re.I)
_OPENING = 300


def is_the_sdks_alone(text: str) -> bool:
    """It says only that a tool raised."""
    return _SDK_ALONE.fullmatch(text) is not None


def says_nothing(text: str) -> bool:
    return _NO_WORDS.fullmatch(text) is not None


def gives_no_reason(text: str) -> bool:
    return _NO_REASON.search(text, 0, 200) is not None


def opens_without_a_reason(text: str) -> bool:
    return _NO_REASON_FIRST.match(without_preamble(text)) is not None


def is_a_validators(text: str) -> bool:
    return _VALIDATOR.search(text) is not None


def refuses_the_output(text: str) -> bool:
    """An SDK has held the tool's own result to its schema."""
    return _OUTPUT_REFUSED.search(text, 0, _OPENING) is not None


def is_about_the_input(text: str) -> bool:
    return is_a_validators(text) or _ABOUT_THE_INPUT.search(text) is not None


def blames_the_server(text: str, sent: Json) -> bool:
    """Other arguments would not help: it tells of an outage, or refuses a name that is none of ours."""
    text, ours = text[:_OPENING], repr(sent)
    if tells_of_an_outage(text) and not is_about_the_input(text):
        return True
    is_foreign = any(name not in ours for name in _QUOTED_NAME.findall(text))
    return is_foreign and not (missing_names(text) or ABOUT_FORM.search(text) or _OFFERS.search(text))


def has_too_much_or_nothing(text: str) -> bool:
    """A sound store may refuse a read so, once it has grown or another part of it has been chosen."""
    return _TOO_MUCH_OR_NOTHING.search(text, 0, _OPENING) is not None


def guards_against_dashes(text: str) -> bool:
    return _DASH_GUARD.search(text, 0, _OPENING) is not None


def shows_usage(text: str) -> bool:
    return _USAGE.search(text) is not None


def refuses_option(text: str, option: str) -> bool:
    """As a program's parser of options does."""
    pattern = (
        r"(?:(?:unrecogni[sz]ed|unknown|illegal|invalid|bad|no such|unexpected) (?:command[ -]line )?"
        r"(?:option|flag|switch)s?|unrecogni[sz]ed arguments?|unexpected argument|flag provided but not defined)"
        rf"\W{{1,6}}{option}|option \W*{option}\W* (?:not recogni[sz]ed|is unknown)"
        r"|(?:illegal|invalid) option -- \W?-"
    )
    return re.search(pattern, text, re.I) is not None
