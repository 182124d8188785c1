"""The upstream check, on a wrapper whose API is simulated."""

import json
import sys

import pytest

from farm.redaction import Redactor
from farm.upstream.messages import Request
from tests.support import SERVERS, case, needs_overlay, run
from workers.fuzz.oracles.keys import keys_in

KEY = "made-up-0123456789"
pytestmark = [needs_overlay, pytest.mark.xdist_group("upstream")]


def wrapper(name):
    return "--env", f"SHOP_TOKEN={KEY}", "--stdio", "--", sys.executable, SERVERS / "cases/wrapping.py", name


def fuzz(name, folder, *words):
    return run(
        "fuzz", "--checks", "upstream", "--json", folder / "fuzz.json", *words, *wrapper(name), cwd=folder
    )


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faulty")
    return fuzz("faulty", folder), folder / "fuzz.json"


def test_each_fault_is_one_finding_that_shows_its_request(faulty):
    outcome, path = faulty
    report = json.loads(path.read_text())
    assert sorted((each["rule"], *sorted(each["tools"])) for each in report["findings"]) == [
        ("credential-sent", "get_attachment"),
        ("credential-sent", "get_report", "get_settings"),
        ("credential-sent", "list_customers"),
        ("endless-requests", "list_customers"),
        ("hidden-failure", "list_refunds"),
        ("ignored-argument", "create_note"),
        ("internal-error", "count_carts"),
        ("read-only-wrote", "list_alerts"),
        ("repeated-write", "create_note"),
        ("upstream-injection", "find_items"),
        ("upstream-injection", "get_dotted", "get_invoice", "get_order"),
    ]
    assert outcome.code == 1 and "sends GET https://api.shop.example/v2/gfcanary" in outcome.stdout
    written = path.read_text() + outcome.stdout + outcome.stderr
    assert KEY not in written and "from-a-file" not in written
    assert ("api.shop.example", "simulation") in [
        (each["host"], each["answered_by"]) for each in report["upstream"]
    ]


@pytest.mark.thorough
def test_each_finding_replays(faulty, tmp_path):
    _, path = faulty
    found = [each["fingerprint"] for each in json.loads(path.read_text())["findings"]]
    again = run("replay", path, "--json", "-", *wrapper("faulty"), cwd=tmp_path)
    assert [each["fingerprint"] for each in again.report["findings"]] == found


def test_a_cache_a_fallback_telemetry_and_a_raw_path_are_no_findings(tmp_path):
    outcome = fuzz("careful", tmp_path)
    report = json.loads((tmp_path / "fuzz.json").read_text())
    assert (outcome.code, report["findings"]) == (0, [])
    assert [each["code"] for each in report["warnings"]] == ["upstream-simulated"]
    assert all(each["cases"] > 20 and not each["unjudged"] for each in report["probes"])


@pytest.mark.thorough
def test_waiting_for_a_silent_upstream_is_a_hang_if_it_blocks_other_calls(tmp_path):
    fuzz("blocking", tmp_path, "--timeout-ms", 1500)
    [finding] = json.loads((tmp_path / "fuzz.json").read_text())["findings"]
    assert (finding["rule"], finding["category"]) == ("hang", "silence")


def test_a_client_id_or_a_signing_key_id_is_no_key():
    secrets = {each: Redactor([each]) for each in (KEY, "client-0123456789", "AKIA0123456789")}
    signed = [("authorization", "AWS4-HMAC-SHA256 Credential=AKIA0123456789/s3, Signature=0f")]
    form = f"client_id=client-0123456789&client_secret={KEY}".encode()
    assert keys_in(Request("POST", "https", "shop.example", "/token", signed, form), secrets) == [KEY]


def test_the_check_alone_does_not_pass_a_server_with_no_upstream(tmp_path):
    outcome = run("fuzz", "--checks", "upstream", "--stdio", "--", *case("healthy"), cwd=tmp_path)
    assert outcome.code == 3 and "nothing to work with" in outcome.stdout


def test_templates_and_prompts_that_ask_the_upstream_leave_the_tools_to_be_checked(tmp_path):
    words = "--checks", "upstream,protocol", "--iterations", 5, "--json", "-"
    report = run("fuzz", *words, *wrapper("with_resources"), cwd=tmp_path).report
    assert ("upstream-injection", ["get_order"]) in [(f["rule"], f["subjects"]) for f in report["findings"]]
