"""What a tool gave when it worked, and how far a later reply departs from that."""

import re
from dataclasses import dataclass, field

from farm.jsontext import Json

LONGEST_NOTICE = 400
"""A longer reply is data, whatever it resembles."""
_MAX_FORMS = 16
_MANY_WORDINGS = 3
_NUMBER = re.compile(r"(?<![0-9A-Za-z_])[0A-Za-z_]*+[1-9][0-9A-Za-z_]*")
_WORD = re.compile(r"[\u3040-\u9fff]|(?<!\w)[^\W\d_\u3040-\u9fff]{2,}(?!\d)")
_KEY = re.compile(r"""["'][^"'\n]{1,60}["']:""")
_RECORD = re.compile(r"""\s*(?:\{\s*["'}]|\[\s*(?:[\[\]{("']|-?\d+(?:\.\d+)?\s*[,\]]))""")


@dataclass(slots=True)
class Usual:
    sent: Json = None
    """Where nothing was learned, the one call that it speaks for."""
    forms: set[str] = field(default_factory=set)
    """Its short texts, whatever the numbers and ids in them."""
    words: set[str] = field(default_factory=set)
    keys: frozenset[str] | None = None
    """Those that all of its records had."""
    wordings: int = 0
    """How many of its texts were unlike all before them."""
    all_records: bool = True
    all_figures: bool = True
    replies: int = 0
    is_settled: bool = False
    """The calls to come are those that gave these replies, and those were repeated."""

    def note(self, text: str) -> None:
        start, is_a_record = text[:LONGEST_NOTICE], is_record(text)
        self.replies += 1
        self.all_records &= is_a_record
        self.all_figures &= any(map(str.isdecimal, start))
        if is_a_record and (keys := frozenset(_KEY.findall(start))):
            self.keys = keys if self.keys is None else self.keys & keys
        elif not is_a_record and len(self.forms) < _MAX_FORMS:
            self.wordings += self._is_new(start)
            self.forms.add(_NUMBER.sub("1", start))
            self.words.update(_words(start))

    @property
    def is_full(self) -> bool:
        return self.replies >= _MAX_FORMS

    def has_given(self, text: str) -> bool:
        return len(text) < LONGEST_NOTICE and _NUMBER.sub("1", text) in self.forms

    def says_little_of(self, sent: Json) -> bool:
        """Free text always differs, and so may the reply to another call."""
        return self.wordings >= _MANY_WORDINGS or (self.sent is not None and self.sent != sent)

    def departs(self, text: str, sent: Json) -> bool:
        """Whether it is a short notice, unlike what the tool gave."""
        if len(text) > LONGEST_NOTICE or self.says_little_of(sent):
            return False
        if text[:1] == "{":
            if self.keys is None:
                return True
            return not all(map(text.__contains__, self.keys)) and not self.keys >= set(_KEY.findall(text))
        if text.count("\n") > 1 or is_record(text):
            return False
        is_another_state = " " not in text and text.isascii() and any(map(str.isalpha, self.forms))
        return not is_another_state and self._is_new(text)

    def has_lost_its_data(self, text: str) -> bool:
        """For one that departs: a sentence, where the same call always gave a record or always gave figures."""
        said = _words(text)
        if not self.is_settled or is_record(text) or len(said) < 2:
            return False
        has_no_figure = self.wordings == 1 and not any(map(str.isdecimal, text))
        return self.all_records or (self.all_figures and has_no_figure and self.words.isdisjoint(said))

    def _is_new(self, text: str) -> bool:
        said = _words(text)
        return 2 * len(said & self.words) < len(said) or not self.forms


def is_record(text: str) -> bool:
    """JSON, or the same as Python prints it."""
    return bool(text[:1] in "{[ \n" and _RECORD.match(text))


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.lower()))
