"""Whatever a server says, learning ends with a result that can be laid out."""

import json
import os
import random
from pathlib import Path

import pytest

from farm.client import Tool
from tests.workers.learn.functions import FunctionServer, Refusal
from workers.calls.templates import fill
from workers.learn.layout import lay_out

PIECES = [
    *(
        "id: ",
        "${x}",
        "${",
        "$${",
        "\\",
        '"',
        "'",
        "`",
        "[",
        "]",
        "(",
        "{",
        "}",
        "|",
        "\n",
        " ",
        "\ud800",
        "\0",
    ),
    *(
        "|---|\n",
        "a-1",
        "9" * 30,
        "²",
        "/a/b.txt",
        "..",
        "must be one of: ",
        "'x' is required",
        "not found",
        "#7",
    ),
    *("HH:MM", "%Y-%m", "at least 5 characters", "between 1 and ", ".docx", "absolute", "Available: "),
]


def babble(rng, sent, depth=0):
    if depth < 3 and rng.random() < 0.4:
        members = [babble(rng, sent, depth + 1) for _ in range(rng.randint(0, 3))]
        keys = (rng.choice(["id", "name", "path", "".join(rng.choices(PIECES, k=2))]) for _ in members)
        return members if rng.random() < 0.5 else dict(zip(keys, members, strict=True))
    if depth and rng.random() < 0.3:
        return rng.choice([rng.randrange(1000), None, True, 1.5])
    return "".join(rng.choices([*PIECES, repr(sent), f"n-{rng.randrange(10**6)}"], k=rng.randint(0, 8)))


async def learn_from_babble(tools, seed):
    server, rng = FunctionServer(), random.Random(seed)

    def answer(**sent):
        if rng.random() < 0.4:
            raise Refusal(str(babble(rng, sent)))
        return babble(rng, sent)

    server.tools, server.handlers = tools, {tool.name: answer for tool in tools}
    learned = await server.learn(is_for_load=True)
    layout, known = lay_out(learned.tools), {"tag", "n"}
    for call in (*layout.setup, *(call for flow in layout.flows.values() for call in flow), *layout.teardown):
        fill(call.arguments, dict.fromkeys(known, "x").__getitem__)
        known |= call.save.keys()
    assert learned.cut_short is None


def tool(name, **types):
    properties = {key: {"type": kind, "description": "e.g. '${y}' or a.b"} for key, kind in types.items()}
    return Tool(name, {"properties": properties, "required": list(types)[:2]})


@pytest.mark.parametrize("seed", range(16))
async def test_odd_replies(seed):
    tools = [
        tool("create_note", title="string", path="string", extra="object"),
        tool("list_${notes}"),
        tool("get_note", id="string", index="integer"),
        tool("move_note", note_id="integer", destination="string", tags="array"),
        tool("delete_note", id="string"),
        tool("run_sql", query="string"),
    ]
    await learn_from_babble(tools, seed)


@pytest.mark.thorough
@pytest.mark.timeout(1800)
@pytest.mark.skipif("GAUNTLET_FARM_REAL_TOOLS" not in os.environ, reason="needs GAUNTLET_FARM_REAL_TOOLS")
async def test_public_servers_schemas():
    lines = Path(os.environ["GAUNTLET_FARM_REAL_TOOLS"]).read_text().splitlines()
    tools = list(
        {each.name: each for each in (Tool.read(json.loads(line)["tool"]) for line in lines)}.values()
    )
    for start in range(0, len(tools), 5):
        await learn_from_babble(tools[start : start + 5], start)
