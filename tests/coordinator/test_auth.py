import asyncio
import base64
import contextlib
import json
import ssl
import time
from urllib.parse import parse_qsl

import pytest
import trustme

from coordinator.cli.flags import ServerFlags
from coordinator.cli.reading import read_options, read_target
from coordinator.run.auth import ClientCredentials, Token, TokenCommand, keep_fresh
from coordinator.run.context import Run
from coordinator.run.options import Options
from coordinator.target.survey import surveying
from farm.client import Bearer, ConnectError, FarmError
from tests.farm.client.scripted import Peer, response, until

SECRET = "s3cr3t/+value"
GRANTED = {"access_token": "granted", "expires_in": "60"}


@pytest.fixture
async def peer(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    async with Peer("fast") as peer:
        yield peer


def serve(peer, routes, otherwise=None):
    peer.gate = lambda heard: routes.get(heard.path) or otherwise or response(status=404)


def credentials(**options):
    return ClientCredentials(client_id="me", client_secret=SECRET, **options)


async def test_client_credentials(peer):
    serve(peer, {"/mcp": response(GRANTED)})
    assert await credentials(token_url=peer.url, scope="a b", resource="r").fetch() == Token("granted", 60)
    (heard,) = peer.heard
    assert base64.b64decode(heard.headers["authorization"].split()[1]) == b"me:s3cr3t%2F%2Bvalue"
    assert heard.body == b"grant_type=client_credentials&scope=a+b&resource=r"


async def test_an_issuer_that_wants_the_secret_in_the_body(peer):
    peer.gate = lambda heard: response(status=401) if "authorization" in heard.headers else response(GRANTED)
    assert (await credentials(token_url=peer.url).fetch()).value == "granted"
    assert dict(parse_qsl(peer.heard[1].body.decode()))["client_secret"] == SECRET


@pytest.fixture
def from_flags(monkeypatch):
    monkeypatch.setenv("SECRET", SECRET)

    def source(peer, **more):
        oauth = {"oauth_client_id": "me", "oauth_client_secret_env": "SECRET", "oauth_token_url": peer.url}
        flags = ServerFlags(http="https://mcp.example.invalid/mcp?key=1", **oauth, **more)
        return read_options(read_target(flags), flags)["auth"]

    return source


def forms(peer):
    return [dict(parse_qsl(heard.body.decode())) for heard in peer.heard]


@pytest.mark.parametrize(
    ("flags", "sent"),
    [
        ({}, {"resource": "https://mcp.example.invalid/mcp"}),
        ({"oauth_resource": "none"}, {}),
        ({"oauth_resource": ""}, {}),
        ({"oauth_audience": "api"}, {"audience": "api"}),
        ({"oauth_audience": "api", "oauth_resource": "urn:r"}, {"audience": "api", "resource": "urn:r"}),
    ],
)
async def test_what_names_the_server_to_the_provider(peer, from_flags, flags, sent):
    serve(peer, {}, response(GRANTED))
    await from_flags(peer, **flags).fetch()
    assert forms(peer) == [{"grant_type": "client_credentials", **sent}]


@pytest.mark.parametrize(
    "refusal",
    [
        {
            "error": "invalid_request",
            "error_description": "AADSTS901002: The 'resource' request parameter is",
        },
        {"error": "invalid_target", "error_description": "AADSTS9010010: The resource parameter provided in"},
    ],
)
async def test_a_provider_that_refuses_the_resource_parameter(peer, from_flags, refusal):
    peer.gate = lambda heard: response(refusal, 400) if b"resource=" in heard.body else response(GRANTED)
    assert (await from_flags(peer, oauth_scope="api://x/.default").fetch()).value == "granted"
    assert forms(peer)[1:] == [{"grant_type": "client_credentials", "scope": "api://x/.default"}]


@pytest.mark.parametrize(
    ("status", "error", "flag"),
    [(400, "invalid_scope", "scope"), (400, "invalid_target", "resource"), (403, "no audience", "audience")],
)
async def test_a_refusal_that_is_not_about_the_client_is_final(peer, from_flags, status, error, flag):
    serve(peer, {}, response({"error": error}, status))
    with pytest.raises(FarmError, match=f"HTTP {status} {error}. See --oauth-{flag}.$"):
        await from_flags(peer).fetch()
    assert len(peer.heard) == 1


async def test_the_first_refusal_is_not_lost_behind_the_second(peer):
    first, second = response({"error": "invalid_client"}, 400), response({"error": "invalid_request"}, 400)
    peer.gate = lambda heard: first if "authorization" in heard.headers else second
    with pytest.raises(FarmError, match="HTTP 400 invalid_client; then HTTP 400 invalid_request"):
        await credentials(token_url=peer.url).fetch()


async def test_insecure_still_checks_the_providers_certificate(from_flags, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    ca, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    ca.issue_cert("127.0.0.1").configure_cert(context)
    ca.cert_pem.write_to_path(tmp_path / "ca.pem")
    async with Peer("fast", tls=context) as provider:
        serve(provider, {}, response(GRANTED))
        with pytest.raises(FarmError, match=r"not trusted.*--ca-cert.*never for an OAuth provider"):
            await from_flags(provider, insecure=True).fetch()
        assert not provider.heard
        assert (
            await from_flags(provider, insecure=True, ca_cert=tmp_path / "ca.pem").fetch()
        ).value == "granted"


@pytest.mark.parametrize(
    "path",
    [
        "/.well-known/oauth-authorization-server/realm",
        "/.well-known/openid-configuration/realm",
        "/realm/.well-known/openid-configuration",
    ],
)
async def test_the_token_url_is_found_in_the_metadata(peer, path):
    serve(peer, {path: response({"token_endpoint": peer.url}), "/mcp": response(GRANTED)})
    assert (await credentials(issuer=f"{peer.origin}/realm/").fetch()).value == "granted"


async def test_the_secret_goes_to_no_other_origin(peer):
    async with Peer("fast") as other:
        serve(peer, {}, response({"token_endpoint": other.url}))
        with pytest.raises(FarmError, match="another origin"):
            await credentials(issuer=peer.origin).fetch()
        serve(peer, {}, response(status=307, headers=[f"Location: {other.url}"]))
        with pytest.raises(FarmError, match="HTTP 307"):
            await credentials(token_url=peer.url).fetch()
    assert not other.writers


@pytest.mark.parametrize(
    "answer",
    [
        response({"error": "invalid_client", "error_description": f"{SECRET} is wrong" * 999}, 401),
        response({"access_token": f"{SECRET}\r\nX: y"}),
        response(b"[" * 2_000_000),
        b"not HTTP\r\n\r\n",
    ],
    ids=range(4),
)
async def test_a_bad_answer_is_a_short_error_with_no_secret(peer, answer):
    serve(peer, {}, answer)
    with pytest.raises(FarmError) as caught:
        await credentials(token_url=peer.url).fetch()
    assert "s3cr3t" not in str(caught.value) and len(str(caught.value)) < 500


async def test_a_token_command():
    claims = base64.urlsafe_b64encode(json.dumps({"exp": time.time() + 1000}).encode()).decode().rstrip("=")
    token = await TokenCommand(["echo", f"Bearer a.{claims}.c"]).fetch()
    assert (token.value, token.lifetime_secs) == (f"a.{claims}.c", pytest.approx(1000, abs=60))


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (["sh", "-c", f"echo {SECRET}; echo {SECRET} >&2; exit 3"], "status 3"),
        (["echo", f"two words {SECRET}"], "one word"),
        (["true"], "empty"),
        ([f"VAULT_TOKEN={SECRET}", "vault"], "cannot be run"),
    ],
)
async def test_a_failed_token_command_shows_no_secret(command, words):
    with pytest.raises(FarmError, match=words) as caught:
        await TokenCommand(command).fetch()
    assert "s3cr3t" not in str(caught.value)


class Source:
    def __init__(self, make):
        self.make, self.fetches = make, 0

    def secrets(self):
        return ()

    async def fetch(self):
        self.fetches += 1
        return self.make(self.fetches)


@contextlib.contextmanager
def renewing(source, first, warn=pytest.fail):
    bearer = Bearer(first.value)
    task = asyncio.create_task(keep_fresh(source, first, bearer, warn))
    yield bearer
    assert task.cancel()


async def test_a_token_is_renewed_before_it_expires_and_after_a_401():
    with renewing(Source(lambda count: Token(f"token-{count}")), Token("token-0", 0.5)) as bearer:
        await until(lambda: bearer.token == "token-1")
        bearer.rejected = True
        await until(lambda: bearer.token == "token-2")
    assert not bearer.rejected
    assert bearer.redact("token-0 token-2") == "[redacted] [redacted]"


async def test_one_rejection_shows_how_long_a_silent_token_lasts():
    with renewing(Source(lambda count: Token(f"token-{count}")), Token("token-0")) as bearer:
        await asyncio.sleep(1.1)
        assert bearer.token == "token-0"
        bearer.rejected = True
        await until(lambda: bearer.token == "token-3")


def fail(count):
    raise FarmError("the issuer is down")


@pytest.mark.parametrize(
    "make",
    [fail, lambda n: Token("same"), lambda n: Token(f"t{n}", -60), lambda n: Token(f"t{n}", float("nan"))],
    ids=["failing", "rejected", "expired", "nan"],
)
async def test_renewing_in_vain_slows_down(monkeypatch, make):
    pauses, sleep = [], asyncio.sleep

    async def note_pause(secs):
        pauses.append(secs)
        await sleep(0)

    monkeypatch.setattr(asyncio, "sleep", note_pause)
    source = Source(make)
    with renewing(source, Token("same", 0), warn=lambda why: None) as bearer:
        bearer.rejected = make(0).value == "same" if make is not fail else False
        while source.fetches < 9:
            await sleep(0)
    assert pauses[:9] == [0.25, 0.5, 1, 2, 4, 8, 16, 30, 30]


async def refusal(peer):
    with pytest.raises(ConnectError, match="HTTP 401") as caught:
        async with surveying(Run(peer.target(), Options())):
            pass
    return str(caught.value)


@pytest.mark.parametrize(
    "path", ["/.well-known/oauth-protected-resource", "/.well-known/oauth-protected-resource/mcp", "/named"]
)
async def test_a_401_suggests_the_issuer_without_contacting_it(peer, path):
    challenge = [f'WWW-Authenticate: Bearer resource_metadata="{peer.origin}{path}"'] * (path == "/named")
    async with Peer("fast") as issuer:
        metadata = response({"authorization_servers": [issuer.origin]})
        serve(peer, {path: metadata, "/mcp": response(b"A long page. " * 99, 401, challenge)})
        assert (await refusal(peer)).endswith(f"--oauth-issuer {issuer.origin}")
    assert not issuer.writers


@pytest.mark.parametrize(
    ("named", "ending"),
    [
        (["http://a.test/$(id);x"], "'http://a.test/$(id);x'"),
        ("http://a.test", "-id."),
        (["a\x1b"], "-id."),
        ([1], "-id."),
    ],
)
async def test_the_suggestion_is_safe_to_paste_or_left_out(peer, named, ending):
    serve(peer, {"/mcp": response(status=401)}, response({"authorization_servers": named}))
    assert (await refusal(peer)).endswith(ending)


async def test_metadata_on_another_origin_is_not_read(peer):
    async with Peer("fast") as other:
        serve(
            peer,
            {},
            response(status=401, headers=[f'WWW-Authenticate: Bearer resource_metadata="{other.url}"']),
        )
        assert "--oauth-issuer" not in await refusal(peer)
    assert not other.writers
