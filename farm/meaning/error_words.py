"""Whether a text, by its words alone, is an error.

It must say so at its start and be about the call or the server. A log, a search result or an echo that merely
holds such words is not one.
"""

import re
from collections.abc import Iterable

from farm import jsontext
from farm.jsontext import Json, JsonObject
from farm.meaning.contents import (
    LONGEST_ENDING,
    LONGEST_JSON,
    LONGEST_SENTENCE,
    MAX_ECHOES,
    as_data,
    may_be_a_miss,
    strings_in,
)
from farm.meaning.trouble import TOO_MANY, tells_of_an_outage, tells_of_trouble
from farm.meaning.usual import is_record
from farm.meaning.words import words
from farm.protocol.messages import as_object

RATE_LIMIT = (
    r"rate[ _-]?limit(?:ed\b|s?[ _-]?(?:was |has been )?(?:exceeded|reached|hit)\b)|too many (?:requests|calls)"
    r"|quota (?:exceeded|exhausted)|exceeded (?:your|the) [\w -]{0,30}(?:quota|rate limit)"
    rf"|{TOO_MANY}"
)

_THING = r"(?:[\w'\"`./:#@-]+ )"
# Words that make an error of whatever they start.
_OPENING = re.compile(
    r"(?:❌|⛔|🚫|✗|✘)(?! ?(?:the )?user (?:declined|cancel))"
    r"|[\W_]*(?:"
    r"(?:\w++ ){0,3}(?<!no )(?<!0 )(?:error|exception|failure|fatal)[\])*]*\s*+"
    r"(?::(?! ?[-±]?\d+[.,]\d| ?\d+ ?%)|!|- |-?\d+\s*:|\[|$)"
    r"|\[error\]|error (?:(?!handling)\w+ing|in|while|when|during|from|occurred|code)\b"
    r"|(?-i:[\w.]*[a-z](?:Error|Exception))[:(]"
    r"|errors:\s*$|(?:completed|finished) with [1-9]\d* errors?|\S+: error(?::| -) "
    r"|an? (?:\w+ )?(?:error|exception) (?:has )?(?:occurred|happened|was)|something went wrong"
    r"|traceback \(most recent|(?-i:E[A-Z]{4,}):"
    r"|(?:sorry, )?(?:i |we )?(?:failed(?: to\b|:)|unable to |cannot |can['’]t |could ?n['’o]t )"
    r"|(?:invalid|unsupported|unrecogni[sz]ed|malformed|illegal) (?!\w+: *\d+$)\w"
    r"|unknown (?:\w+ ){0,2}\w+(?::| ['\"`]|\.?$)|missing (?:required|\w+ (?:argument|parameter|field))"
    r"|no such |not found\b|not (?:authenticated|authori[sz]ed|connected|implemented|logged in|initiali[sz]ed)"
    rf"|(?:access|permission) denied|unauthori[sz]ed\b|forbidden\b|bad request\b|{RATE_LIMIT}"
    r"|(?:http )?[45]\d\d (?:bad|unauth|forbid|not found|too many|internal server|service unavail|gateway time)"
    r"|(?:please|you must|you need to) (?:provide|specify|supply|set|log ?in|configure|create|call|open)\b"
    r"|must (?:provide|specify|supply)\b"
    r"|(?:erreur|fehler|erro|errore|fout|błąd|hata|ошибка|错误|錯誤|エラー|오류)\s*[:：](?! ?\d+[.,]\d)"
    r")",
    re.IGNORECASE,
)
# Words that do so as the verb of a reply's only sentence.
_PREDICATE = re.compile(
    rf"\W*{_THING}{{1,9}}?(?:"
    r"(?:does|do|did) ?n['’o]t exist|(?:(?:is|was|are|were) )?not found|(?:could ?n['’o]t|cannot|can['’]t) be \w+"
    r"|(?:(?:is|was) )?already exists?|(?:is|are) (?:required|missing|invalid|out of (?:range|bounds))"
    r"|(?:is|are) ?n['’o]t (?:an? )?(?:valid|allowed|supported|permitted|configured|installed|initiali[sz]ed)"
    r"|must (?:not )?(?:be|have|contain|provide|start|end)|out of (?:range|bounds)|failed(?=[:.!]|$| with| for| due)"
    r")\b"
    rf"|\W*(?:there is )?no {_THING}{{0,2}}[a-z]+(?<!s) (?:(?:was |is )?found |exists )?"
    r"(?:with (?:the |that |this )?(?:id|name|key)|named|called)\b"
    rf"|\W*no {_THING}{{1,4}}(?:is|has been) (?:currently )?(?:loaded|open|selected|configured|linked|provided|set)\b"
    r"|[^\n:：]{0,60}(?:不存在|失[败敗]|找不到|[无無][法效]|格式[错錯][误誤]|見つかりません)",
    re.IGNORECASE,
)
# Every predicate holds one of these, which are quicker to look for.
_MAY_HOLD_PREDICATE = re.compile(r"n['’o]|exist|required|missing|invalid|out of|must|failed|[^\0-\u2fff]")
# These are as common in data, such as a policy or a checklist, unless they are said of the call or the server.
_WEAK = re.compile(
    r"[❌⛔🚫✗✘]|\W*(?:invalid|unsupported|unrecogni[sz]ed|malformed|illegal|unknown|forbidden) "
    r"|.{1,200}? (?:(?:cannot|can['’]t|must(?: not)?) \w+|(?:is|are) (?:required|n['’o]t \w+)) \w",
    re.IGNORECASE,
)
_OF_THE_SERVER = re.compile(
    r"error|fail|not found|n['’o]t exist|key\b|token|credential|auth|config|session|connect|log(?:ged)? ?in|\bfirst\b"
    r"|provide|specif|argument|param|input|request|\bset\b|^\W*(?:no|not|cannot|could|unable)\b.*$",
    re.IGNORECASE,
)
_REFUSES_A_NAME = re.compile(
    r"not found|n['o]t exist|already exists|n['o]t (?:an? )?(?:valid|allowed|supported)"
)
_ORDINARY_NAME = re.compile(r"[\w./-]{1,100}", re.ASCII)
_CLAUSE_END = re.compile(r"(?<=[a-z]{2}[.!]) |(?<=\w): ")
_HEADING = re.compile(r"(?:#+ .*\n+)?#+ (?:\w+ )?(?:error|\w*[错錯][误誤])\n", re.IGNORECASE)
_TITLED = re.compile(r"#+ (.{1,120})\n+(.{1,400})")
# A validator's list of issues, after a few words in any language.
_ZOD_ISSUES = re.compile(
    r'[^\n\[]{0,200}\[\s*\{[^{}]{0,200}"code": ?"(?:invalid_\w+|too_small|too_big|unrecognized_keys)"'
    r'[^{}]{0,400}"path": ?\['
)
_LOG_LINE = re.compile(
    r"^\W*(?:\d{1,4}[-:/]\d\d|(?:DEBUG|INFO|WARN|WARNING|ERROR|TRACE|FATAL)\b|\S+:\d+:)", re.I | re.M
)
_COUNT = re.compile(r"\b\d+ (?:failed|passed)\b|^\W*(?:found|showing|results?|\d+ \w+s)\b", re.IGNORECASE)
_FLAGS = {"success": False, "ok": False, "succeeded": False, "iserror": True, "is_error": True, "error": True}
_STATUSES = ("status", "statuscode", "status_code")
_TELLING = frozenset({*_FLAGS, *_STATUSES, "errors", "message", "result"})
# A short record with none of those keys is not worth parsing.
_MAY_TELL = re.compile(r"err|succe|ok[\"']|status|message|result|not |n't |already |\\u")
_TELLING_IN_PYTHON = re.compile(r"'(?:error|errors|success|ok|status)':")
_BAD_STATUS = re.compile(
    r"error|fail(?:ed|ure)?|[a-z_ ]*not[_ ]found|invalid\w*|denied|[45]\d\d", re.IGNORECASE
)
_ABOUT_AN_ERROR = re.compile(
    r"err|status|message|msg|code|reason|detail|hint|suggest|help|type|result|stack|trace|time|retry|tool|^request_?id$",
    re.I,
)


def may_be_data(text: str, about_the_call: Iterable[str]) -> bool:
    """For a text that reads like an error: its words are weak, and of neither the server nor the call."""
    first = text[:LONGEST_SENTENCE].strip().partition("\n")[0]
    if (
        not _WEAK.match(first)
        or is_record(first)
        or _OF_THE_SERVER.search(first)
        or tells_of_an_outage(first)
    ):
        return False
    return not any(word in first.lower() for each in about_the_call for word in words(each) if len(word) > 1)


def is_a_failed_write(text: str, sent: Json) -> bool:
    """A reader may give the record of a thing that failed. From a writer, that record is about the call."""
    status = as_object(as_data(text)).get("status")
    return status != as_object(sent).get("status") and is_error_object({"status": status}, sent)


def is_an_error_message(value: Json) -> bool:
    """Such a value is no use as an argument: a refusal in the same words would be taken for its echo."""
    return isinstance(value, str) and " " in value.strip() and reads_as_error(value, None)


def reads_as_error(text: str, sent: Json) -> bool:
    text = text.strip()
    if text[:1] == "{" and len(text) <= LONGEST_SENTENCE and not _MAY_TELL.search(text.lower()):
        return False
    if text[:1] in ("{", "[", '"') and len(text) <= LONGEST_JSON:
        try:
            value = jsontext.loads(text)
        except ValueError:
            if text.startswith("{'") and len(text) <= LONGEST_SENTENCE and _TELLING_IN_PYTHON.search(text):
                return is_error_object(as_data(text), sent)
        else:
            return _is_error_prose(value, sent) if isinstance(value, str) else is_error_object(value, sent)
    return (not text.startswith("{") and _is_error_prose(text, sent)) or _refuses_odd_name(text, sent)


def _is_error_prose(text: str, sent: Json) -> bool:
    titled = _TITLED.match(text)
    # Under a heading that says no, the first line decides. The rest is advice.
    says_no = titled and (may_be_a_miss(titled[1]) or tells_of_trouble(titled[1]))
    if titled and says_no and _is_error_prose(titled[2].lstrip("# "), None):
        return not any(titled[2] in each for each in strings_in(sent))
    first, _, rest = text[:LONGEST_SENTENCE].partition("\n")
    found = _OPENING.match(first)
    if not found and first.endswith(("[", "]")):
        found = _ZOD_ISSUES.match(text)
    is_short = len(text) <= LONGEST_SENTENCE
    if not found and is_short:
        found = _HEADING.match(text)
    may_hold = not found and is_short and _MAY_HOLD_PREDICATE.search(first.lower())
    if may_hold and rest.count("\n") < 3 and not _COUNT.search(first):
        # What follows a label is data, as in "Note 3: the key was not found".
        found = _PREDICATE.match(_CLAUSE_END.split(first, 1)[0])
    if not found or len(_LOG_LINE.findall(text[: 4 * LONGEST_SENTENCE])) > 1:
        return False
    # It is an echo if the words stop being an error's without what we sent.
    if text in (each.strip() for each in strings_in(sent)):
        return False
    for echo in (each.strip().partition("\n")[0] for each in strings_in(sent)):
        if len(echo) > 4 and (start := first.lower().find(echo[:80].lower())) >= 0 and start < found.end():
            alone = echo[:LONGEST_SENTENCE]
            if _OPENING.match(alone) or _PREDICATE.match(alone) or _PREDICATE.match(f"It {alone}"):
                return _is_error_prose(f"{first[:start]}x{first[start + len(echo) :]}", None)
    return True


def _refuses_odd_name(text: str, sent: Json) -> bool:
    """As "File {}.txt does not exist" does, which is read as it would be for an ordinary name."""
    ending = text[-LONGEST_ENDING:]
    if not (
        ("not " in ending or "n't " in ending or "already " in ending) and _REFUSES_A_NAME.search(ending)
    ):
        return False
    plain = text
    for echo in sorted(set(strings_in(sent)), key=lambda echo: (-len(echo), echo))[:MAX_ECHOES]:
        if echo.strip() and not _ORDINARY_NAME.fullmatch(echo):
            plain = plain.replace(echo, "x")
    plain = re.sub(" {2,}", " ", plain)
    return plain != text and not plain.startswith("{") and _is_error_prose(plain, sent)


def is_error_object(value: Json, sent: Json) -> bool:
    if isinstance(value, list) and len(value) == 1:
        if (block := as_object(value[0])).get("type") == "text":  # The tool made its own content block.
            return isinstance(block.get("text"), str) and reads_as_error(block["text"], sent)
        value = value[0] if isinstance(value[0], dict) and value[0].keys() <= {"error", "success"} else None
    return isinstance(value, dict) and _has_error_members(value, sent) and not _was_sent(value, sent)


def _has_error_members(value: JsonObject, sent: Json) -> bool:
    members = {key.lower(): member for key, member in value.items()}
    only = next(iter(members.values())) if len(members) == 1 else None
    if _TELLING.isdisjoint(members) and not isinstance(only, dict):
        return False
    if any(members.get(key) is flag for key, flag in _FLAGS.items()):
        return True
    if members.get("success") is True or members.get("ok") is True:
        return False
    if isinstance(only, dict):
        return "error" in members or is_error_object(only, sent)
    # A record of something that failed, such as a job, has data of its own beside the error.
    data = [
        member
        for key, member in members.items()
        if member
        and not _ABOUT_AN_ERROR.search(key)
        and not key.startswith(("available", "valid", "allowed"))
    ]
    statuses = [str(each) for each in map(members.get, _STATUSES) if isinstance(each, str | int)]
    # A number here is no status: SDKs wrap whatever a tool returns as its `result`.
    statuses += [said for said in [members.get("result")] if isinstance(said, str) and not said.isdecimal()]
    if any(len(each) <= LONGEST_SENTENCE and _BAD_STATUS.fullmatch(each) for each in statuses):
        return not data
    if members.get("error") or members.get("errors"):
        echoes = set(strings_in(sent))
        return all(isinstance(each, str) and each in echoes for each in data) and "status" not in members
    said = members.get("message") or members.get("result")
    return not data and isinstance(said, str) and said.strip() != "" and reads_as_error(said, sent)


def _was_sent(value: JsonObject, sent: Json) -> bool:
    if isinstance(sent, str) and sent.lstrip().startswith("{"):
        return bool(jsontext.loads_or_none(sent) == value)
    return isinstance(sent, dict) and (sent == value or any(_was_sent(value, each) for each in sent.values()))
