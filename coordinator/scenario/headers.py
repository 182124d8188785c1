"""A call's own HTTP headers."""

from coordinator.run.context import Run
from coordinator.run.options import Options
from coordinator.scenario.document import YamlNode
from coordinator.scenario.mistakes import Mistakes
from farm.client import FarmError, Http
from farm.client.target import check_header
from farm.protocol.headers import Headers
from farm.redaction import secrets_in_headers
from workers.calls.templates import references

_OF_EVERY_CALL = ("host", "user-agent", "accept", "accept-encoding", "content-type", "cookie")


def own_headers(call: YamlNode, run: Run[Options], mistakes: Mistakes) -> Headers:
    """Their values are templates. One that the session sends too would go out twice, so it is refused."""
    if "headers" not in call.keys:
        return ()
    node = call["headers"]
    if not isinstance(run.target, Http):
        mistakes.add(call.keys["headers"], "headers are for an HTTP server, and this one is launched.")
        return ()
    given = [*run.target.all_headers(), *(run.identities[0].headers if run.identities else ())]
    taken = {*_OF_EVERY_CALL, *map(str.lower, given), *(["authorization"] if run.options.auth else [])}
    headers = tuple((name, node[name].bare or node[name].value) for name in node.keys)
    run.redact.add(*secrets_in_headers(header for header in headers if not any(references(header[1]))))
    for name, value in headers:
        try:
            check_header(name, value)
        except FarmError as error:
            mistakes.add(node.keys[name], str(error))
            continue
        if name.lower() in taken or name.lower().startswith("mcp-"):
            mistakes.add(node.keys[name], f"the client, a flag or an identity sets {name} already.")
        taken.add(name.lower())
    return headers
