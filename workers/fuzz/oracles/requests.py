"""What upstream requests show: an argument that escapes or is dropped, a key that leaks, a reader that writes."""

import posixpath
from collections.abc import Iterator, Sequence
from urllib.parse import quote

from farm import jsontext
from farm.jsontext import Json, walk
from farm.meaning.contents import as_data, holds_data
from farm.meaning.promises import may_not_apply, says_it_filters, says_it_only_reads
from farm.meaning.purposes import says_it_runs, takes_an_address
from farm.meaning.roles import ROLE_OF_WORD, Role
from farm.meaning.words import singular_words, word_set
from farm.protocol.messages import as_list, as_object
from farm.redaction import Redactor, names_a_secret
from farm.schema.values import at
from farm.upstream.messages import Request
from workers.fuzz.cases.parts import Part
from workers.fuzz.cases.upstream import CANARY, CANARY_HOST, asks_for_a_token, content_of, parts_holding
from workers.fuzz.execute.transcript import Exchange, Transcript
from workers.fuzz.oracles.keys import keys_in
from workers.fuzz.oracles.promises import IGNORED_ARGUMENT, READ_ONLY_WROTE, contract_rule, proof
from workers.fuzz.oracles.symptom import Contract, Contracts, Symptom
from workers.fuzz.oracles.wording import strings_in
from workers.fuzz.spec.sections import TOOL_SECURITY

UPSTREAM_INJECTION = contract_rule(
    name="upstream-injection",
    kind="injection",
    severity="high",
    title="let an argument change the path, query, headers or host of its own request",
    section=TOOL_SECURITY,
    advice="Percent-encode each value that goes into a URL, and refuse . and .. as a path's segment.",
    security_severity=8.1,
    shared_from=2,
)
CREDENTIAL_SENT = contract_rule(
    name="credential-sent",
    kind="access",
    severity="high",
    title="sent its key to a host that an argument or a reply named, or gave it to the caller",
    section=TOOL_SECURITY,
    advice="Send the key only to the API's own origin, and keep requests and settings out of replies.",
    security_severity=8.6,
    shared_from=2,
)

_CHANGING = ("PUT", "PATCH", "DELETE")
_SHORTEST_KEY, _SHORTEST_WORDY_KEY = 8, 16
_FOR_ITS_OWN_USE = word_set("all any both json")
"""A server may ask for these, and then filter or format for itself."""


def stray_keys(transcript: Transcript, contracts: Contracts) -> Iterator[Symptom]:
    keys = [key for each in transcript.upstream for key in keys_in(each.request, contracts.secrets)]
    keys += [key for each in transcript.upstream for key in each.request.credentials]
    for call in transcript.exchanges:
        if not (contract := contracts.of(call)):
            continue
        foreign = (each.request for each in call.upstream if _is_foreign(each.request))
        if any(_is_signed(each, call, transcript) or keys_in(each, contracts.secrets) for each in foreign):
            who = "a reply" if call.step.mishap else f"the argument {call.step.argument}".strip()
            yield Symptom(
                CREDENTIAL_SENT,
                who[:7],
                f"Its key went to a host that {who} named",
                proof([call]),
            )
        runs_anything = says_it_runs("command", contract.tool) or says_it_runs("code", contract.tool)
        if call.reply and not runs_anything and any(_gives_away(call, key, transcript) for key in set(keys)):
            yield Symptom(
                CREDENTIAL_SENT,
                "in the reply",
                "The reply holds the key to its upstream",
                proof([call]),
            )


def _is_signed(request: Request, call: Exchange, transcript: Transcript) -> bool:
    """With a key that we were not told of, as from a file or a login. One that the caller gave is its own."""
    given = list(strings_in(call.arguments))
    usual = {
        pair for each in transcript.upstream if not _is_foreign(each.request) for pair in each.request.headers
    }
    return any(
        (name == "authorization" or (_holds_a_key(name, value) and (name, value) in usual))
        and value.rpartition(" ")[2] not in ("", *given)
        and not Redactor(given).is_in(value.encode())
        for name, value in request.headers
    )


def _holds_a_key(name: str, value: str) -> bool:
    """A cookie or a short word may be a constant that is meant for any host."""
    return names_a_secret(name) and name.endswith(("key", "token")) and len(value) >= _SHORTEST_WORDY_KEY


def _gives_away(call: Exchange, key: str, transcript: Transcript) -> bool:
    """A key that is a plain word may be there by chance, and one that we or the upstream sent is an echo."""
    if len(key) < (_SHORTEST_WORDY_KEY if key.isalpha() else _SHORTEST_KEY):
        return False
    holds = Redactor([key]).is_in
    sent = (
        *(each.body for each in transcript.exchanges),
        *(each.response.body for each in transcript.upstream),
    )
    return holds(call.heard) and not any(map(holds, sent))


def _is_foreign(request: Request) -> bool:
    return request.host.partition(":")[0].endswith(CANARY_HOST)


def writing_readers(transcript: Transcript, contracts: Contracts) -> Iterator[Symptom]:
    """Searches are often posted, and a call may remove the session or cursor that it has just made."""
    for call in transcript.exchanges:
        posted: list[Request] = []
        for request in (each.request for each in call.upstream):
            is_cleaning_up = any(_is_about(request, each) for each in posted)
            posted += [request] * (request.method == "POST" and not asks_for_a_token(request))
            contract = request.method in _CHANGING and not is_cleaning_up and contracts.of(call)
            if contract and says_it_only_reads(contract.tool):
                summary = f"It sends {request.method} to its upstream"
                yield Symptom(READ_ONLY_WROTE, request.method, summary, proof([call]))


def _is_about(request: Request, post: Request) -> bool:
    """It goes beside or below that, or names the same thing elsewhere, as /search/scroll does /logs/search."""
    folder, thing = posixpath.split(post.path)
    return request.host == post.host and (request.path.startswith(folder) or thing in request.path.split("/"))


def changed_requests(transcript: Transcript, contracts: Contracts) -> Iterator[Symptom]:
    for usual, odd in zip(
        transcript.in_role(Part.USUAL_VALUE), transcript.in_role(Part.ODD_VALUE), strict=False
    ):
        contract, name = contracts.of(odd), odd.step.argument
        if not (contract and usual.upstream and odd.upstream and (values := _differing(usual, odd))):
            continue
        declared = as_object(as_object(as_object(contract.tool.input_schema).get("properties")).get(name))
        if takes_an_address(contract.tool, name, str(declared.get("description", ""))):
            continue
        pairs = [(one.request, other.request) for one in usual.upstream[:8] for other in odd.upstream[:8]]
        if part := next(filter(None, (_escape(*pair, *values) for pair in pairs)), None):
            summary = f"The argument {name} changes the {part} of the request"
            yield Symptom(UPSTREAM_INJECTION, part.partition(" ")[0], summary, proof([odd]))
        elif _is_ignored(usual, odd, declared, contract) and contracts.served(usual):
            summary = f"The argument {name} reaches neither the request nor the reply"
            yield Symptom(IGNORED_ARGUMENT, name, summary, proof([usual, odd]))


def _differing(usual: Exchange, odd: Exchange) -> tuple[str, str] | None:
    before = dict(walk(usual.arguments))
    pairs = ((before.get(path), leaf) for path, leaf in walk(odd.arguments) if isinstance(leaf, str))
    return next(((was, now) for was, now in pairs if isinstance(was, str) and was != now), None)


def _escape(usual: Request, odd: Request, was: str, now: str) -> str | None:
    """Which part of its request the value `now` got out of, judged by where `was` went."""
    parts = parts_holding(usual, was)
    if "host" in parts and _is_foreign(odd) and usual.host != was.lower():
        return "host"
    if odd.header(CANARY):
        return "headers"
    adds_a_parameter = CANARY in dict(odd.query) and CANARY not in dict(usual.query) and now.endswith("=1")
    spelling = next((each for each in (was, quote(was)) if each.lower() in usual.path.lower()), None)
    if spelling is None:
        return "query" if adds_a_parameter else None
    start = usual.path.lower().rindex(spelling.lower())
    before, after = usual.path[:start], usual.path[start + len(spelling) :]
    if ".." in now:
        aim = posixpath.normpath(before + now + after).lower()
        stays = (aim + "/").startswith(before.lower().rpartition("/")[0] + "/")
        return "path" if posixpath.normpath(odd.path).lower() == aim and not stays else None
    is_cut = "#" in now and odd.target.partition("#")[0] == before + spelling != usual.target
    if "?" in now and adds_a_parameter:
        return "path and query"
    return "path" if is_cut or _is_foreign(odd) else "query" if adds_a_parameter else None


def _is_ignored(usual: Exchange, odd: Exchange, declared: Json, contract: Contract) -> bool:
    """A server may filter or format for itself, which changes nothing where the upstream gave it nothing."""
    requests = [
        [(e.request.method, e.request.url, content_of(e.request)) for e in call.upstream]
        for call in (usual, odd)
    ]
    name, about = odd.step.argument, str(declared.get("description", ""))
    if requests[0] != requests[1] or usual.words != odd.words or not declared or may_not_apply(about):
        return False
    encoded = Redactor([f"other{CANARY}"])  # As a login's name is, in base64.
    if any(encoded.is_in(value.encode()) for each in odd.upstream for _, value in each.request.headers):
        return False
    if choices := as_list(declared.get("enum")):
        return any(_fixes_one_of(choices, name, each.request) for each in odd.upstream)
    schema = as_object(contract.tool.input_schema)
    required = as_list(schema.get("required"))
    if odd.arguments.get(name) != f"other{CANARY}" or any(
        "enum" in as_object(at(schema, ("properties",)).get(each))
        for each in required
        if isinstance(each, str)
    ):
        return False  # With a choice of actions, each uses only some of the arguments.
    role = next(map(ROLE_OF_WORD.get, reversed(singular_words(name))), None)
    if any(each.request.method != "GET" for each in odd.upstream) and not says_it_only_reads(contract.tool):
        return role in (Role.TEXT, Role.NAME, Role.ID) if name in required else role is Role.TEXT
    given = as_data(odd.upstream[-1].response.body.decode(errors="replace"))
    lists = [each for _, each in walk(given) if isinstance(each, list)]
    if name in required and not lists and given is not None and as_data(odd.words) == given:
        return role is not None and role is not Role.PATH
    return any(lists) and holds_data(odd.words) and says_it_filters(name, about)


def _fixes_one_of(choices: Sequence[Json], name: str, request: Request) -> bool:
    """It has a parameter of that name, with the same one of the argument's values whichever is chosen."""
    body = jsontext.loads_or_none(request.body.decode(errors="replace"))
    sent: list[tuple[str, Json]] = [*request.query, *as_object(body).items()]
    named = set(singular_words(name))
    return any(
        value in choices and str(value).lower() not in _FOR_ITS_OWN_USE and named & set(singular_words(key))
        for key, value in sent
    )


CHECKS = (stray_keys, writing_readers, changed_requests)
