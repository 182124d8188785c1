from dataclasses import replace

import pytest

from farm.client import ConnectError
from farm.protocol.cookies import CookieJar
from farm.protocol.limits import MAX_COOKIES
from farm.protocol.revisions import LEGACY
from tests.farm.client.scripted import ENGINES, response, until

URL = "http://mcp.example.invalid/v1/mcp"
NOW = 1_800_000_000  # January 2027.


@pytest.mark.parametrize(
    ("lines", "sent"),
    [
        (["a=1", "b=x=y; HttpOnly; Partitioned; SameSite=Lax"], "a=1; b=x=y"),
        (["a=1", "a=2"], "a=2"),
        (["a=1; Path=/", "a=2; Path=/v1/mcp"], "a=2; a=1"),
        (["a=1; Path=/v", "b=1; Path=/other", "c=1; Path=/v1/"], "c=1"),
        (["a=1", "a=; Max-Age=0", "b=1; Max-Age=-1"], ""),
        (["a=1; Expires=Thu, 01-Jan-70 00:00:01 GMT", "b=1; expires=Thu, 31-Dec-37 23:55:55 GMT"], "b=1"),
        (["a=1; Expires=Thu, 01 Jan 1970 00:00:01 GMT; Max-Age=60", "b=1; Expires=soon"], "a=1; b=1"),
        (["a=1; Domain=.example.invalid", "b=1; Domain=ample.invalid", "c=1; Secure"], "a=1"),
        (["", "bare", "=1", "a=1\r", "b=\x00", "c=" + "x" * 5000, "d=1; Max-Age=" + "9" * 5000], "d=1"),
    ],
)
def test_the_jar_sends_what_a_browser_would(lines, sent):
    jar = CookieJar()
    for line in lines:
        jar.store(line, URL, NOW)
    assert jar.header(URL) == sent


def test_the_jar_is_bounded_and_overrides_given_cookies():
    jar = CookieJar()
    for number in range(1000):
        jar.store(f"c{number}=1", URL, NOW)
    sent = jar.header(URL, "mine=1; c999=old").split("; ")
    assert (len(sent), sent[0], sent[-1]) == (MAX_COOKIES + 1, "mine=1", "c999=1")


@pytest.mark.parametrize("way", ENGINES)
async def test_each_session_keeps_its_own_cookies(start, way):
    peer = await start(way, LEGACY[0])

    def greet(heard):
        peer.sessions.add(session := f"s{len(peer.sessions)}")
        cookies = [f"Set-Cookie: route={session}; Expires=Thu, 31 Dec 2099 00:00:00 GMT", "Set-Cookie: b=2"]
        heard.finish(heard.result({"protocolVersion": LEGACY[0]}), [f"Mcp-Session-Id: {session}", *cookies])

    peer.on["initialize"] = greet
    async with (
        peer.client(replace(peer.target(), cookies=True)) as one,
        peer.client(replace(peer.target(), cookies=True)) as other,
    ):
        for client in (one, other, one):
            await client.call_tool("t")
    in_session = [heard.headers for heard in peer.heard if "mcp-session-id" in heard.headers]
    assert len(in_session) >= 7
    assert all(headers["cookie"] == f"route={headers['mcp-session-id']}; b=2" for headers in in_session)


async def test_a_cookie_is_heard_on_every_reply_and_dropped_when_it_expires(http):
    lines = iter(["n=1", "n=2", "n=1", "n=2", "n=3; Max-Age=1", "other=1"])
    http.on["tools/call"] = lambda heard: heard.finish(heard.result(), [f"Set-Cookie: {next(lines)}"])
    async with http.client(replace(http.target(), cookies=True)) as client:
        for _ in range(5):
            await client.call_tool("t")
        await until(lambda: "Cookie" not in dict(client.session.transport.headers))
        await client.call_tool("t")
    sent = [heard.headers.get("cookie") for heard in http.all("tools/call")]
    assert sent == [None, "n=1", "n=2", "n=1", "n=2", None]


async def test_a_cookie_is_a_secret_for_as_long_as_its_session_lasts(http):
    cookies = ["Set-Cookie: sid=0123456789abcdef", "Set-Cookie: route=east"]
    http.on["tools/call"] = lambda heard: heard.finish(heard.result(), cookies)
    async with http.client(replace(http.target(), cookies=True)) as client:
        await client.call_tool("t")
        assert client.redact("0123456789abcdef at east") == "[redacted] at east"
    assert client.redact("0123456789abcdef") == "0123456789abcdef"


async def test_compression_is_offered(http):
    async with http.client(replace(http.target(), cookies=True)):
        assert http.heard[0].headers["accept-encoding"] == "gzip, deflate"


@pytest.mark.parametrize("way", ENGINES)
async def test_by_default_none_is_kept_and_a_session_that_is_lost_for_it_says_so(start, way):
    peer = await start(way, LEGACY[0])
    headers = ["Mcp-Session-Id: s", "Set-Cookie: route=the-second-replica"]
    peer.on["initialize"] = lambda heard: heard.finish(heard.result({"protocolVersion": LEGACY[0]}), headers)
    peer.gate = lambda heard: response(status=404) if "mcp-session-id" in heard.headers else None
    with pytest.raises(ConnectError, match=r"cookie route, .* --cookies"):
        await peer.client().connect()
    assert not [heard for heard in peer.heard if "cookie" in heard.headers]
