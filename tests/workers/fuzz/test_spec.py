"""The specification's MUSTs: what a server sends, how it refuses, and where a finding's link leads."""

import os
import re
import sys
from pathlib import Path

import pytest

from farm import jsontext
from farm.client import Bearer, Http, Stdio, Tool
from farm.protocol.revisions import REVISIONS
from tests.coordinator.fuzz.planted_runs import LEGACY, MODERN, found, fuzz
from tests.support import SERVERS, case, serving
from workers.fuzz.cases.steps import Step
from workers.fuzz.execute.session import RawSession
from workers.fuzz.execute.transcript import Exchange, ServerMessage, Transcript
from workers.fuzz.oracles import RULES, Contracts, judge

SLOPPY = [sys.executable, str(SERVERS / "cases" / "sloppy.py")]
SPEC = os.environ.get("MCP_SPEC_DIR")


def exchange(method, reply, status=None, forbidden_by="", **more):
    step = Step("request", method, {}, forbidden_by=forbidden_by, expect="reply" if reply else "anything")
    made = Exchange(
        step, {"id": 1, "method": method}, b"", status=status, media_type="application/json", **more
    )
    if reply is not None:
        reply = {"jsonrpc": "2.0", "id": 1, **reply}
        made.take(reply, jsontext.dumps(reply))
    return made


def signatures(revision, *exchanges, notices=()):
    symptoms, errors = judge(Transcript(revision, exchanges, notices=notices), Contracts(()))
    assert errors == []
    return [(symptom.rule.name, symptom.signature) for symptom in symptoms]


def error(code, **more):
    return {"error": {"code": code, "message": "No", **more}}


@pytest.mark.parametrize(
    ("method", "result", "signature"),
    [
        ("initialize", {"protocolVersion": LEGACY, "capabilities": {}}, "InitializeResult.serverInfo"),
        ("tools/list", {"tools": None}, "ListToolsResult.tools"),
        ("tools/list", {"tools": ["a"]}, "ListToolsResult.tools[]"),
        ("tools/list", {"tools": [{"title": 7}]}, "Tool.name"),
        ("tools/call", {"content": "a"}, "CallToolResult.content"),
        ("tools/call", {"content": [], "isError": 0}, "CallToolResult.isError"),
        ("tools/call", {"content": ["a"]}, "ContentBlock.type"),
        ("tools/call", {"content": [{"type": "text", "text": None}]}, "TextContent.text"),
        ("tools/call", {"content": [{"type": "image"}]}, "ImageContent.data"),
        ("tools/call", {"content": [{"type": "resource", "resource": {}}]}, "EmbeddedResourceContents.uri"),
        ("prompts/get", {"messages": [{"role": "user"}]}, "PromptMessage.content"),
        ("resources/list", {"resources": [{"uri": "a:b"}]}, "Resource.name"),
        ("resources/read", {"contents": [{"text": "a"}]}, "ResourceContents.uri"),
        ("resources/read", {"contents": [{"uri": "a:b"}]}, "ResourceContents.text"),
        ("resources/read", {"contents": [{"uri": "a:b", "blob": 7}]}, "ResourceContents.blob"),
    ],
)
def test_a_malformed_result_is_known_by_the_member_that_is_wrong(method, result, signature):
    assert signatures(LEGACY, exchange(method, {"result": result})) == [("malformed-result", signature)]


def test_what_every_result_lacks_is_one_cause():
    lists = [
        exchange(f"{key}/list", {"result": {key: [], "resultType": "complete"}})
        for key in ("tools", "prompts")
    ]
    assert signatures(MODERN, *lists) == [("malformed-result", "caching hints")]
    assert signatures(LEGACY, *lists) == []


def test_a_block_must_be_of_the_revision_in_use():
    link = exchange(
        "tools/call", {"result": {"content": [{"type": "resource_link", "uri": "a:b", "name": "b"}]}}
    )
    assert [bool(signatures(revision, link)) for revision in ("2025-06-18", "2025-03-26")] == [False, True]


@pytest.mark.parametrize(
    ("revision", "rule", "status", "reply", "wrong"),
    [
        (MODERN, "unknown-method", 404, error(-32601), None),
        (MODERN, "unknown-method", None, error(-32601), None),
        (MODERN, "unknown-method", 200, error(-32601), "status 200"),
        (MODERN, "unknown-method", 404, error(-32602), "an unknown method"),
        (LEGACY, "unknown-method", 200, error(-32602), None),
        (LEGACY, "unknown-method", None, error(-32000), "an unknown method"),
        (MODERN, "header-mismatch", 400, error(-32020), None),
        (MODERN, "header-mismatch", 400, None, None),
        (MODERN, "header-mismatch", 403, None, None),
        (MODERN, "header-mismatch", 400, error(-32600), "a header at odds with the body"),
        (MODERN, "unknown-version", 400, error(-32022, data={"supported": [], "requested": "1"}), None),
        (MODERN, "unknown-version", 400, error(-32602), "an unknown version"),
        (MODERN, "missing-meta", 200, error(-32602), "status 200"),
        (LEGACY, "unknown-name", None, {"result": {"content": [], "isError": True}}, None),
    ],
)
def test_how_a_server_must_refuse(revision, rule, status, reply, wrong):
    refused = exchange("tools/call", reply, status, rule)
    assert signatures(revision, refused) == [("wrong-refusal", wrong)] * bool(wrong)


def test_an_unsupported_version_must_come_with_those_supported():
    assert signatures(MODERN, exchange("tools/list", error(-32022), 400, "unknown-version")) == [
        ("malformed-result", "UnsupportedProtocolVersionError.data")
    ]


def test_only_the_older_revisions_may_ask_and_log_unasked():
    log = {"jsonrpc": "2.0", "method": "notifications/message", "params": {"level": "info", "data": 1}}
    messages = (log, {"jsonrpc": "2.0", "id": 1, "method": "roots/list"})
    assert signatures(LEGACY, notices=[ServerMessage(each, LEGACY) for each in messages]) == []
    assert signatures(MODERN, notices=[ServerMessage(each, MODERN) for each in messages]) == [
        ("unasked-message", "log message"),
        ("unasked-message", "request"),
    ]


async def test_each_broken_must_is_one_finding():
    habits = "nameless,nulls,not-base64,any-tool,one-code,any-version,own-token,stuck-progress,odd-level"
    report = await fuzz(
        Stdio([*SLOPPY, habits]), checks=["arguments", "protocol"], iterations=3, timeout_ms=20_000
    )
    assert sorted((finding.rule, finding.tool or "") for finding in report.findings) == [
        ("bad-progress", ""),
        ("bad-progress", ""),
        ("malformed-message", ""),
        ("malformed-result", ""),
        ("malformed-result", ""),
        ("malformed-result", "draw"),
        ("unknown-name", ""),
        ("unknown-version", ""),
        ("wrong-refusal", ""),
    ]


@pytest.mark.parametrize(
    ("habit", "rules"), [("any-session", []), ("odd-statuses", ["wrong-http-response", "wrong-refusal"])]
)
async def test_statuses_on_http(habit, rules):
    with serving(*SLOPPY, habit, "http") as url:
        report = await fuzz(Http(url), checks=["protocol"], timeout_ms=20_000)
    assert sorted(finding.rule for finding in report.findings) == rules


@pytest.mark.parametrize(
    ("name", "kind"), [("typeless-schema", "bad-schema"), ("output-refused-by-sdk", "output-schema")]
)
async def test_the_cases(name, kind):
    report = await fuzz(Stdio(case(name)), checks=["arguments"], iterations=3, timeout_ms=20_000)
    assert found(report) == [("search", kind)]


@pytest.mark.thorough
async def test_a_template_with_a_list_gets_many_separators_and_a_bad_end():
    report = await fuzz(Stdio([*SLOPPY, "backtracks"]), checks=["protocol"])
    assert [(finding.kind, finding.subject) for finding in report.findings] == [
        ("hang", "template demo://items{/ids*}")
    ]


def test_links_and_advice_follow_the_revision_and_transport():
    junk = RULES["junk-output"]
    places = [(LEGACY, "stdio"), (MODERN, "http"), (LEGACY, "sse")]
    assert [junk.guidance(*place).url.partition("/specification/")[2] for place in places] == [
        "2025-11-25/basic/transports#stdio",
        "2026-07-28/basic/transports/streamable-http#sending-messages",
        "2024-11-05/basic/transports#http-with-sse",
    ]
    assert ["standard error" in junk.guidance(*place).advice for place in places] == [True, False, False]


@pytest.mark.skipif(
    not SPEC, reason="needs MCP_SPEC_DIR, the folder docs/specification of the spec's repository"
)
def test_every_link_leads_to_a_heading_of_the_specification():
    places = [(revision, transport) for revision in REVISIONS for transport in ("stdio", "http", "sse")]
    for url in {rule.guidance(*place).url for rule in RULES.values() for place in places}:
        page, _, anchor = url.partition("/specification/")[2].partition("#")
        headings = re.findall(r"^#+ (.*)", Path(SPEC, f"{page}.mdx").read_text(), re.M)
        assert not anchor or anchor in [
            re.sub(r"[`_]", "", each).lower().replace(" ", "-") for each in headings
        ], url


@pytest.mark.parametrize(("same_stream", "found"), [(True, ["after the reply"]), (False, [])])
async def test_progress_is_late_only_behind_the_reply_on_its_own_connection(monkeypatch, same_stream, found):
    session = RawSession(Http("http://127.0.0.1/mcp", protocol=LEGACY), Bearer(), {})
    monkeypatch.setattr(session.wire, "send", lambda exchange, headers: None)
    call = session.request(Step("request", "ping"), {"_meta": {"progressToken": 1}})
    progress = {"method": "notifications/progress", "params": {"progressToken": 1, "progress": 1}}
    session.hear(jsontext.dumps({"jsonrpc": "2.0", "id": call.id, "result": {}}), call)
    session.hear(jsontext.dumps({"jsonrpc": "2.0", **progress}), call if same_stream else None)
    assert [why for _, why in signatures(LEGACY, notices=session.take_overheard().notices)] == found


@pytest.mark.parametrize(
    ("arguments", "rule"),
    [
        ({"n": "1"}, "converts-text"),
        ({"on": "true"}, "converts-text"),
        ({"n": "one"}, "accepted-invalid"),
        ({"n": False}, "accepted-invalid"),
        ({"n": "1", "on": []}, "accepted-invalid"),
    ],
)
def test_converting_text_is_only_a_warning(arguments, rule):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}, "on": {"type": "boolean"}}}
    call = exchange("tools/call", {"result": {"content": []}})
    call.params = {"name": "t", "arguments": arguments}
    symptoms, _ = judge(Transcript(LEGACY, [call]), Contracts([Tool("t", schema)]))
    assert [(each.rule.name, each.rule.is_warning) for each in symptoms] == [(rule, rule == "converts-text")]
