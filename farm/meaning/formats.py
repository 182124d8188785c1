"""String formats: ordinary values, and the ends of each one's range. Hosts are reserved names only."""

import re
from dataclasses import dataclass

from farm.jsontext import Json, rebuild


@dataclass(frozen=True, slots=True)
class Format:
    ordinary: tuple[str, ...]
    edges: tuple[str, ...] = ()  # Extreme but well-formed values first, then near misses.


_DAYS = ("2024-01-15", "2024-03-08", "2024-06-21", "2024-11-02", "2025-02-10")
_EDGE_DAYS = (
    "0001-01-01",
    "9999-12-31",
    "2024-02-29",
    "1969-12-31",
    "2023-02-29",
    "0000-00-00",
    "2024-13-32",
)
_SITE = "https://example.invalid"
_URL = Format(
    (f"{_SITE}/", f"{_SITE}/docs", "https://www.example.invalid/a?page=1"),
    (
        *(_SITE, f"{_SITE}:65535/", f"{_SITE}:99999/", f"{_SITE}/%", f"{_SITE}/%ff?a&a=#", f"{_SITE}/é"),
        *("https://user:word@example.invalid/", "https://[2001:db8::1]/", "https://[", "https://"),
        *("urn:example:a", "mailto:a@example.invalid", "data:,", "//example.invalid"),
    ),
)
_EMAIL = Format(
    ("alice@example.invalid", "bob@example.invalid", "carol@example.invalid"),
    (
        *("a+b@example.invalid", '"a@b"@example.invalid', "a" * 64 + "@example.invalid"),
        *("é@example.invalid", "a@invalid", "a@", "@example.invalid", "a@@example.invalid"),
    ),
)
_HOST = Format(
    ("example.invalid", "www.example.invalid", "api.example.invalid"),
    ("invalid", "example.invalid.", "a" * 63 + ".invalid", "a" * 64 + ".invalid", "a..invalid"),
)
_BASE64 = Format(("aGVsbG8=", "ZXhhbXBsZQ=="), ("AA==", "//79", "a", "====", "aGVsbG8"))

FORMATS = {
    "date": Format(_DAYS, _EDGE_DAYS),
    "date-time": Format(
        tuple(f"{day}T10:30:00Z" for day in _DAYS),
        (
            *("9999-12-31T23:59:59Z", "0001-01-01T00:00:00Z", "2024-01-15T10:30:00+05:30"),
            *("2024-02-29T12:00:00Z", "0001-01-01T00:00:00+14:00", "9999-12-31T23:59:59-12:00"),
            *("1969-12-31T23:59:59Z", "2038-01-19T03:14:08Z", "2016-12-31T23:59:60Z"),
            *("2024-01-15T10:30:00.123456789Z", "2024-01-15T10:30:00", "2023-02-29T00:00:00Z", "2024-01-15"),
        ),
    ),
    "time": Format(
        ("10:30:00Z", "14:00:00Z", "16:45:00Z"),
        ("00:00:00Z", "23:59:59Z", "23:59:60Z", "00:00:00+14:00", "24:00:00Z", "10:30"),
    ),
    "duration": Format(("PT1S", "PT2S"), ("PT0S", "P9999999999Y", "P1W", "PT0.5S", "-P1D", "P")),
    "uuid": Format(
        tuple(f"3f2b8c1e-5d4a-4e6f-9a7b-1c2d3e4f5a6{digit}" for digit in range(6)),
        ("00000000-0000-0000-0000-000000000000", "FFFFFFFF-FFFF-FFFF-FFFF-FFFFFFFFFFFF", "0" * 32),
    ),
    "ipv4": Format(("192.0.2.1", "192.0.2.10", "198.51.100.7"), ("192.0.2.0", "192.0.2.255", "192.0.2.256")),
    "ipv6": Format(("2001:db8::1", "2001:db8::2"), ("2001:db8::", "2001:db8::1%0", "2001:db8:::")),
    "regex": Format(("example", "[a-z]+"), ("(", "[", "*", "(?:)", "a{2,1}")),
    "json": Format(("{}", '{"name":"example"}'), ("null", "[]", "1", "{", '{"a":}', "[" * 2000)),
    "json-pointer": Format(("/name", "/items/0"), ("/", "/~", "/-", "/__proto__")),
    "relative-json-pointer": Format(("0", "1/name"), ("0#", "99999/a")),
    "timezone": Format(
        ("UTC", "Europe/London", "America/New_York", "Asia/Tokyo"),
        ("Pacific/Kiritimati", "Asia/Kathmandu", "Etc/GMT+12", "+05:30", "Europe", "Nowhere/Nothing"),
    ),
    **dict.fromkeys(("uri", "url", "iri", "uri-reference", "iri-reference", "uri-template"), _URL),
    **dict.fromkeys(("email", "idn-email"), _EMAIL),
    **dict.fromkeys(("hostname", "idn-hostname"), _HOST),
    **dict.fromkeys(("byte", "base64"), _BASE64),
}

_HOSTS = re.compile(
    r"(?<=://)[^/\s?#\"']+|(?<=\w@)[a-z][\w-]*(?:\.[\w-]+)+|\blocalhost\b"
    r"|(?<![\w.-])(?:[\w-]+\.)+(?:com|org|net|io|dev|ai|co|app|edu|gov|info|cloud|local|internal|uk|de|cn)\b",
    re.IGNORECASE,
)
_ADDRESSES = re.compile(r"\b\d{1,3}(?:\.\d{1,3}){3}\b")


def with_reserved_hosts(value: Json) -> Json:
    """A copy in which whatever looks like a host or an address is a reserved one."""
    return rebuild(
        value, lambda text: _ADDRESSES.sub("192.0.2.1", _HOSTS.sub("example.invalid", text)), only=str
    )
