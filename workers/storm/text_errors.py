"""Errors in words on the hot path, which builds no more of a reply than the rules look at."""

from typing import Any, TypeAlias

import msgspec

from farm.meaning.replies import ErrorText
from farm.protocol.messages import DECODE_ERRORS, ResultStatus
from farm.protocol.requests import Request

_LONGEST_KEPT = 8192
_NO_RESULT = ResultStatus(isError=object())
_Leaf: TypeAlias = str | int | float | bool | list[msgspec.Raw] | None
# The rules ask of a member that is a list only whether it is empty.
_outline = msgspec.json.Decoder(dict[str, _Leaf | dict[str, Any]] | None).decode


class TextScreen:
    """Passes the successful results of one request that are surely no errors. Others must be read whole."""

    __slots__ = ("_rule", "passed")

    def __init__(self, rule: ErrorText, method: str) -> None:
        self._rule = rule if method == "tools/call" and (rule.built_in or rule.pattern) else None
        self.passed = _NO_RESULT
        """The latest that did. One that equals it, byte for byte, needs no second look."""

    def passes(self, result: ResultStatus, request: Request) -> bool:
        content, structured = result.content, result.structuredContent
        if self._rule is not None:
            try:
                text, outline = result.text(), _outline(structured) if structured else None
            except DECODE_ERRORS:
                return False
            if (params := request.params) is None or (outline and not text):
                return False
            if self._rule.in_text(text, outline, params["name"], params.get("arguments")) is not None:
                return False
            self._rule.note_success(params["name"], text, params.get("arguments"))
        if len(content) + len(structured) <= _LONGEST_KEPT:
            # Copies, since each part would keep the whole reply alive.
            self.passed = ResultStatus(result.isError, result.resultType, content.copy(), structured.copy())
        return True
