import base64
import html
import json
import random
from urllib.parse import quote, quote_plus

import pytest

from farm.client import FarmError, Http, Stdio
from farm.redaction import MASK, Redactor, secrets_in_command

SECRET = "s3cr3t-value-0123456789"
URL = "http://localhost/mcp"


def launched(*words, **env):
    return Stdio(["serve", *words], env, inherit_env=False)


@pytest.mark.parametrize(
    "target",
    [
        Http(URL, {"Authorization": f"Bearer {SECRET}"}),
        Http(URL, {"X-Acme": SECRET}),
        Http(URL, {"Cookie": f"a=b; sid={SECRET}"}),
        Http(f"{URL}?k={SECRET}"),
        Http(f"http://me:{SECRET}@localhost/"),
        Http(f"http://{SECRET}@localhost/"),
        launched("--api-key", SECRET),
        launched(f"--accessKey={SECRET}"),
        launched("-e", f"GITHUB_PAT={SECRET}"),
        launched(f"--env=DB_PASSWORD={SECRET}"),
        launched("--header", f"X-Api-Key: {SECRET}"),
        launched("--header", f"Authorization:Bearer {SECRET}"),
        launched(f"{URL}?a=1&token={SECRET}&b=2"),
        launched(DATABASE_URL=f"postgres://me:{SECRET}@db/x"),
        launched(MYSQL_PWD=SECRET),
        launched(SLACK_BOT_TOKEN=f"{SECRET}\n"),
        launched(HEADERS=json.dumps({"Authorization": f"Bearer {SECRET}"})),
    ],
)
def test_a_secret_is_found_wherever_it_is_given(target):
    assert Redactor(target.secrets())(f"bad: {SECRET}.") == f"bad: {MASK}."
    assert SECRET not in repr(target)


@pytest.mark.parametrize("key", ["ZjRk9aB3xQ7mW2pL0vT8-Yc==", "0a1b2c3d-0a1b-4c2d-8e3f-0a1b2c3d4e5f"])
def test_a_key_in_a_urls_path_is_a_secret(key):
    url = f"https://example.invalid/weather-service-v2-staging/{key}/mcp"
    for target in (Http(url), launched("bridge", url)):
        assert Redactor(target.secrets())(f"no route for {url}") == f"no route for {url.replace(key, MASK)}"
        assert url.replace(key, MASK) in repr(target)
    with pytest.raises(FarmError, match=r"staging/\[redacted\]/mcp' is not an HTTP URL"):
        Http(url.removeprefix("https://"))


@pytest.mark.parametrize(
    "encode",
    [
        json.dumps,
        lambda text: json.dumps(text, ensure_ascii=False),
        lambda text: json.dumps(text).replace("/", "\\/"),
        lambda text: quote(text, safe=""),
        quote_plus,
        html.escape,
    ],
)
def test_a_secret_is_found_however_it_is_echoed(encode):
    secret = 'a/b "é" <c>+'
    assert Redactor([secret])(encode(secret)).strip('"') == MASK


@pytest.mark.parametrize(
    ("target", "text"),
    [
        (Http(URL, {"User-Agent": "my load test", "X-Note": "a load test"}), "the test failed"),
        (Http(URL, {"Accept": "application/json"}), "expected application/json"),
        (launched(MAX_TOKENS="4096", TOKENIZER="word", AUTH_MODE="oauth"), "4096 oauth word"),
        (launched(SSH_AUTH_SOCK="/tmp/agent", XAUTHORITY="/tmp/x", PWD="/home"), "/tmp/agent /tmp/x /home"),
        (launched(GIT_AUTHOR_NAME="Lovelace", USE_AUTH="true"), "Lovelace is true"),
        (launched("--token-file", "config.json", "--keyboard", "dvorak"), "config.json dvorak"),
        (launched(PASSWORD="test", PIN_SECRET="1234"), "the latest of 512345 tests"),
    ],
)
def test_ordinary_text_is_left_alone(target, text):
    assert Redactor(target.secrets())(text) == text


def test_a_short_secret_is_found_as_a_word():
    assert Redactor(["test"])("test pw=test%20test\\ntest") == f"{MASK} pw={MASK}%20{MASK}\\n{MASK}"


def test_a_second_pass_changes_nothing():
    redact = Redactor(["redacted", SECRET])
    assert redact(redact(SECRET)) == MASK


def test_an_excerpt_never_shows_the_start_of_a_secret():
    assert Redactor([SECRET]).excerpt(f"a\n b {SECRET}", 9) == "a b [reda…"


@pytest.mark.parametrize(
    "words",
    [
        ["--dsn", "host=db user=me password=hunter-22 dbname=shop"],
        ["Server=db;Uid=me;Pwd=hunter-22;"],
        ["--config", '{"db": {"password": "hunter-22"}}'],
        ["--dsn=me:hunter-22@tcp(db:3306)/shop"],
        ["me/hunter-22@db:1521/shop"],
        ["--pwd", "hunter-22"],
        ["-u", "me", "-p", "hunter-22"],
        ["-u", "me", "-phunter-22"],
    ],
)
def test_a_password_in_a_servers_arguments(words):
    assert set(secrets_in_command(["server", *words])) >= {"hunter-22"}


def test_packages_and_ports_are_no_passwords():
    words = [
        "npx",
        "-p",
        "@scope/server@1.2",
        "scope/server@latest",
        "--auth=none",
        "git@example.invalid:a/b",
    ]
    assert set(secrets_in_command(words)) | set(secrets_in_command(["s", "-u", "me", "-p", "5432"])) <= {
        "none"
    }


def test_a_secret_anywhere_in_base64_cannot_be_decoded():
    rng = random.Random(24)
    for _ in range(300):
        secret = "".join(rng.choices("abcXYZ019-_?~é", k=rng.randint(8, 40)))
        data = rng.randbytes(rng.randrange(7)) + secret.encode() + rng.randbytes(rng.randrange(7))
        encoded = rng.choice([base64.b64encode, base64.urlsafe_b64encode])(data).decode()
        assert len(Redactor([secret])(encoded).replace(MASK, "")) <= 22 and MASK in Redactor([secret])(
            encoded
        )


def test_arguments_are_redacted_by_name_and_as_keys():
    given = {"key": "a", "page_token": "b", "login": {"apiKey": "c", "pwd": 1}, "by": {"hunter-22": 1}}
    shown = {"key": "a", "page_token": "b", "login": {"apiKey": MASK, "pwd": MASK}, "by": {MASK: 1}}
    assert Redactor(["hunter-22"]).in_arguments(given) == shown
