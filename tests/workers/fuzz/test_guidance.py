"""What guidance reads out of a server's code and replies."""

import msgspec
import pytest

from farm.client import Tool
from workers.fuzz.agents.python.gauntlet_farm_agent.outline import outline
from workers.fuzz.agents.python.gauntlet_farm_agent.places import SourceFile
from workers.fuzz.cases.steps import Step
from workers.fuzz.execute.transcript import Exchange
from workers.fuzz.instrument.argument_words import ArgumentWords
from workers.fuzz.instrument.coverage import CodeMap
from workers.fuzz.instrument.messages import CodePoint, Outline
from workers.fuzz.oracles import Contracts

SOURCE = """
def draw(line_style, unit, kind, done):
    if done == "yes":
        pass
    pass
    pass
    units = ["pt", "cm", "inch"]
    if unit not in units:
        raise ValueError
    if line_style == "dashed" or line_style == "The style was not found":
        raise ValueError
    match kind:
        case "box":
            raise ValueError
        case "ring":
            raise ValueError
"""


def test_each_argument_gets_the_constants_that_stand_between_it_and_new_code(tmp_path):
    (path := tmp_path / "app.py").write_text(SOURCE)
    code = CodeMap()
    code.describe([msgspec.convert(outline(SourceFile("app", "app.py", str(path))), Outline)])
    ran = [CodePoint("app.py", n, 0) for n, line in enumerate(SOURCE.split("\n"), 1) if "raise" not in line]
    code.add(ran)
    assert ArgumentWords(code).near(ran, ["lineStyle", "unit", "kind", "done"]) == {
        "lineStyle": ("dashed",),
        "unit": ("pt", "cm", "inch"),
        "kind": ("box", "ring"),
    }


def answered(text, arguments=None):
    params = {"name": "t", "arguments": arguments or {}}
    exchange = Exchange(Step("request"), {"method": "tools/call", "params": params}, b"")
    exchange.take({"result": {"content": [{"type": "text", "text": text}]}}, b"")
    return exchange


@pytest.mark.parametrize(
    "name", ["{}", "[{}]", "", "a\nb", "one two three four five six seven eight nine ten"]
)
def test_a_refusal_that_quotes_an_odd_name_is_no_success(name):
    contracts = Contracts([Tool("t", {})])
    assert not contracts.served(answered(f"Document {name} does not exist", {"file": name}))
    assert contracts.served(answered(f"Saved {name}: not found", {"file": f"{name}: not found"}))
