import pytest

from coordinator.scenario.identities import read_identities
from farm.client import FarmError, Http
from farm.redaction import MASK, Redactor

SECRET = "s3cr3t-t0ken-value"


def read(tmp_path, text, encoding="utf-8"):
    (path := tmp_path / "users.csv").write_bytes(text.encode(encoding))
    return read_identities(path)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("name,token,header:X-Tenant\nada,t-1,acme\nbob,t-2,\n", "utf-8"),
        (
            "Our users, May\r\n\r\nname;Token;Header: X-Tenant\r\nada; Bearer t-1 ;acme\r\nbob;t-2;\r\n;;",
            "utf-8-sig",
        ),
        ('name\ttoken\theader:X-Tenant\n"ada"\tt-1\tacme\nbob\tt-2\t\n', "utf-8"),
    ],
)
def test_each_row_gives_its_own_headers_in_place_of_the_targets(tmp_path, text, encoding):
    ada, bob = read(tmp_path, text, encoding)
    target = ada.applied_to(Http("http://localhost/mcp", {"authorization": "Bearer all", "X-Other": "1"}))
    assert target.headers == {"Authorization": "Bearer t-1", "X-Tenant": "acme", "X-Other": "1"}
    assert bob.applied_to(target).headers == {"Authorization": "Bearer t-2", "X-Other": "1"}
    assert (ada.cells["name"], bob.cells["name"]) == ("ada", "bob")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "is empty"),
        ("token\n", "no rows"),
        (f"token,name\n{SECRET},ada\n,bob\n", ":3:1: this user's token is missing"),
        (f"token\n{SECRET} x\n", ":2:1: this user's token holds a space"),
        (f"token,header:Authorization\n{SECRET},b\n", "the same header"),
        (f"header:X Y\n{SECRET}\n", ":1:1: A header's name"),
        (f"header:Content-Length\n{SECRET}\n", "set by the client"),
        (f'header:X-Key\n"{SECRET}\nHost: elsewhere"\n', "line break"),
        (f"token,name\n{SECRET}\n", "this row has 1"),
    ],
)
def test_a_mistake_is_named_without_quoting_the_file(tmp_path, text, said):
    with pytest.raises(FarmError) as caught:
        read(tmp_path, text)
    assert said in str(caught.value) and SECRET not in str(caught.value)


def test_every_users_secrets_are_redacted(tmp_path):
    rows = "".join(f"user{n},{SECRET}{n:04},key-{n:06},pw-{n:04}\n" for n in range(2000))
    identities = read(tmp_path, f"name,token,header:X-Api-Key,password\n{rows}")
    redact = Redactor(secret for identity in identities for secret in identity.secrets())
    assert (
        redact(f"user7 sent {SECRET}1999, key-000007 and pw-0042") == f"user7 sent {MASK}, {MASK} and {MASK}"
    )
    assert SECRET not in repr(identities[0])
