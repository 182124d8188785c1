"""Reading the head of a regular response with one match, made for the headers that its server sends."""

import re
from collections.abc import Callable
from typing import NamedTuple

LONGEST_HEAD = 4096

_MOST_LAYOUTS = 256  # Each takes as long to compile as a hundred calls, and a server could send any number.
_SUCCESS = re.compile(rb"HTTP/1\.1 200 [ -~]*").fullmatch
_HEADER = re.compile(rb"([\w-]+):([ -~]*)").fullmatch
_LENGTH = rb" ([1-9]\d{0,8})"
_TYPE = re.compile(rb" (?:application/json|(text/event-stream)).*", re.IGNORECASE).fullmatch
_IRREGULAR = re.compile(
    rb"content-encoding|transfer-.*|set-cookie.*|(?:proxy-)?connection|upgrade.*"
).fullmatch


class HeadLayout(NamedTuple):
    match: Callable[[bytes, int, int], re.Match[bytes] | None]
    """For a head with the same headers in the same order. Its group is the body's length, or empty if chunked."""
    is_stream: bool


NO_LAYOUT = HeadLayout(lambda data, start, end: None, False)
_layouts: dict[bytes, HeadLayout] = {}


def layout_of(data: bytes) -> HeadLayout | None:
    """None unless it starts with the head of a success that keeps its connection, with no cookie or compression."""
    head, is_whole, _ = data[:LONGEST_HEAD].partition(b"\r\n\r\n")
    status, *lines = head.split(b"\r\n")
    if not (is_whole and _SUCCESS(status)):
        return None
    patterns, streams, chunked = [re.escape(status)], [], []
    for line in lines:
        if not (header := _HEADER(line)):
            return None
        name, value = header[1].lower(), header[2].lower()
        if name == b"content-type" and (media_type := _TYPE(value)):
            streams.append(bool(media_type[1]))
            patterns.append(re.escape(line))
        elif name == b"content-length":
            chunked.append(False)
            patterns.append(header[1] + b":" + _LENGTH)
        elif (name, value) == (b"transfer-encoding", b" chunked"):
            chunked.append(True)
            patterns.append(line + b"()")
        elif (name, value) == (b"connection", b" keep-alive"):
            patterns.append(line)
        elif name == b"content-type" or _IRREGULAR(name):
            return None
        else:
            patterns.append(header[1] + b":[ -~]*+")
    if len(streams) != 1 or len(chunked) != 1 or (streams[0] and not chunked[0]):
        return None
    pattern = b"\r\n".join(patterns) + b"\r\n\r\n"
    if pattern not in _layouts and len(_layouts) < _MOST_LAYOUTS:
        _layouts[pattern] = HeadLayout(re.compile(pattern).match, streams[0])
    return _layouts.get(pattern)
