"""Each planted argument fault triggers, and the planted server has no other."""

import asyncio

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from farm.jsontext import dumps
from farm.mock.catalog import Refusal
from tests.farm.mock.peers import MODERN, launch
from tests.servers.planted.server import GROUPS, TOOLS
from tests.servers.planted.truth import COMMAND, CORRECT_TOOLS, TOOL_FAULTS

FATAL = ("crash", "hang")
SETUPS = [("stdio", "2025-11-25"), ("http", MODERN)]


def trigger(peer, fault):
    message = peer.tool_call(fault.tool, fault.arguments)
    if fault.arguments is None:
        del message["params"]["arguments"]
    if fault.id_last:
        message["id"] = message.pop("id")
    return peer.ask(message)


def test_the_truth_names_every_tool():
    assert set(CORRECT_TOOLS) == {tool.name for tool in GROUPS["correct"]}
    assert {fault.tool for fault in TOOL_FAULTS} == {tool.name for tool in GROUPS["faulty"]}


def test_triggers_are_valid_unless_that_is_the_fault():
    for fault in TOOL_FAULTS:
        schema = TOOLS[fault.tool].input_schema
        well_formed = Draft202012Validator(Draft202012Validator.META_SCHEMA).is_valid(schema)
        assert well_formed == (fault.tool != "roll_dice")
        if well_formed and fault.tool != "parity":  # jsonschema cannot read parity's integer.
            valid = Draft202012Validator(schema).is_valid(fault.arguments or {})
            assert valid == (fault.kind not in ("accepted-invalid", "bad-schema")), fault.tool


@pytest.mark.parametrize(("transport", "revision"), SETUPS)
async def test_correct_tools_succeed_and_survivable_faults_show(transport, revision):
    async with launch(COMMAND, transport, revision) as peer:
        for tool, arguments in CORRECT_TOOLS.items():
            assert not (await peer.call(tool, arguments))["result"].get("isError"), tool
        for fault in TOOL_FAULTS:
            if fault.kind not in FATAL and transport in fault.transports:
                reply = await trigger(peer, fault)
                assert fault.evidence in f"{dumps(reply).decode()} {peer.stderr()} {peer.junk}", fault.tool
                if fault.kind == "internal-error":
                    assert "error" in reply or reply["result"]["isError"]


@pytest.mark.parametrize(("transport", "revision"), SETUPS)
@pytest.mark.parametrize("fault", [each for each in TOOL_FAULTS if each.kind in FATAL], ids=lambda f: f.tool)
async def test_fatal_faults_show(fault, transport, revision):
    async with launch([*COMMAND, "--tools", f"echo,{fault.tool}"], transport, revision) as peer:
        assert "result" in await peer.call("echo", {"text": "ready"})
        with pytest.raises(ConnectionError if fault.kind == "crash" else TimeoutError):
            await asyncio.wait_for(trigger(peer, fault), 30 if fault.kind == "crash" else 0.3)
        assert fault.evidence in peer.stderr()


async def test_the_shell_can_neither_write_nor_run_programs(tmp_path):
    target = tmp_path / "written"
    async with launch(COMMAND, "stdio", MODERN) as peer:
        for message in [f"a > {target}", f"a; touch {target}", f"a; /usr/bin/touch {target}"]:
            assert "result" in await peer.call("announce", {"message": message})
    assert not target.exists()


ODD = st.sampled_from([None, True, 0, -1, 1.0, 5e-324, 1e9, 2**63, "", "\0", "\ud800", "a" * 999, [], {}])


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.sampled_from([name for name in CORRECT_TOOLS if name not in ("sleep", "build_report")]), st.data())
def test_correct_tools_validate_as_published_and_only_refuse(name, data):
    tool = TOOLS[name]
    arguments = {key: data.draw(st.just(value) | ODD) for key, value in CORRECT_TOOLS[name].items()}
    valid = Draft202012Validator(tool.input_schema).is_valid(arguments)
    assert (tool.problem_with(arguments) is None) == valid
    try:
        output = tool.run(arguments) if valid else None
    except Refusal:
        return
    if valid and tool.output_schema:
        Draft202012Validator(tool.output_schema).validate(output)
