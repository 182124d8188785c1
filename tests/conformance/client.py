"""Drives the client through the scenarios of the official conformance suite.

    npx @modelcontextprotocol/conformance client --scenario tools_call \\
        --command "python tests/conformance/client.py"

The suite gives the server's URL as the last argument, and the scenario in the environment.
"""

import json
import os
import re
import sys

import uvloop

from coordinator.run.auth import ClientCredentials
from coordinator.run.context import Run
from coordinator.run.options import Options
from coordinator.target.survey import surveying
from farm.client import Bearer, Client, ConnectError, Http

ANSWERS = {"elicitation/create": {"action": "accept", "content": {"confirmed": True}}}
ARGUMENTS = {"add_numbers": {"a": 2, "b": 3}}


async def log_in(target, context):
    """As a user would: takes the issuer from the refusal's hint, and then names it."""
    try:
        async with surveying(Run(target, Options())):
            pass
    except ConnectError as error:
        issuer = re.search(r"--oauth-issuer (\S+)$", str(error))[1]
    source = ClientCredentials(
        client_id=context["client_id"],
        client_secret=context["client_secret"],
        issuer=issuer,
        resource=target.url,
    )
    return Bearer((await source.fetch()).value)


async def main(url):
    context = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
    target = Http(url, engine=os.environ.get("HTTP_ENGINE", "auto"))
    bearer = await log_in(target, context) if "client_secret" in context else None
    async with Client(target, answers=ANSWERS, bearer=bearer) as client:
        tools = [tool for tool in await client.list_tools() if not tool.mirror_problem]
        usual = [{"name": tool.name, "arguments": ARGUMENTS.get(tool.name)} for tool in tools]
        if any(tool.name == "json_schema_echo" for tool in tools):
            (schema,) = (tool.input_schema for tool in tools if tool.name == "json_schema_2020_12_tool")
            usual = [{"name": "json_schema_echo", "arguments": {"schema": schema}}]
        for call in context.get("toolCalls", usual):
            await client.call_tool(call["name"], call["arguments"])
        if "resources" in client.server.capabilities:
            for resource in await client.list_resources():
                await client.read_resource(resource["uri"])
        if "prompts" in client.server.capabilities:
            for prompt in await client.list_prompts():
                await client.get_prompt(prompt["name"])


if __name__ == "__main__":
    uvloop.run(main(sys.argv[-1]))
