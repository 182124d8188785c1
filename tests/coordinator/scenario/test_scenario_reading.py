"""Reading a scenario and its feeds, with no server."""

import json
from collections import Counter

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from coordinator.scenario import json_schema, read_scenario
from coordinator.scenario.deck import MAX_TURNS, deal
from coordinator.scenario.document import read_document
from coordinator.scenario.settings import Limits
from farm.errors import FarmError
from tests.support import ROOT
from workers.storm.schedule import Stage

SAMPLE = ROOT / "tests/samples/scenario-1.yaml"
FED = 'feeds: {f: f.csv}\ncalls: [{tool: a, args: {x: "${f.user_id} ${f.name}"}}]'
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))
seeded = settings(derandomize=True, max_examples=100, deadline=None, database=None)


def read(folder, content, name="s.yaml"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_scenario(folder / name)


def refusal(folder, content, name="s.yaml"):
    with pytest.raises(FarmError) as caught:
        read(folder, content, name)
    return str(caught.value).replace(f"{folder}/", "")


def test_format_1_is_still_read_whole():
    scenario = read_scenario(SAMPLE)
    assert (scenario.sessions, scenario.arrivals) == ("shared", "poisson")
    assert scenario.stages == [Stage(0.5, 0, 88), Stage(0.5, 88)]
    assert scenario.limits == Limits(
        {"p99_ms": 4000, "error_rate_pct": 0}, {"echo": {"p95_ms": 2000}, "halve/back": {"p95_ms": 3000}}
    )
    assert scenario.answers["elicitation/create"] == {"action": "accept", "content": {"confirm": True}}
    assert scenario.answers["sampling/createMessage"]["content"] == {"type": "text", "text": "Fine."}
    assert scenario.answers["roots/list"] == {"roots": [{"uri": "file:///data", "name": "data"}]}
    assert [flow.weight for flow in scenario.flows] == [3, 1, 1, 1, 1, 2]
    assert [(step.row, step.think_secs) for step in scenario.flows[-1].steps] == [
        ("halve/divide", (0, 0.002)),
        ("halve/back", (0.001, 0.001)),
    ]
    assert {name: column.cells for name, column in scenario.columns.items()} == {
        "people.id": ["007", "012", "345"],
        "people.name": ["Zoë", "Smith, Jo", "Renée"],
        "people.balance": ["1234.5", "20", "-0.25"],
    }


def test_the_published_schema_is_current_and_agrees_with_the_reader():
    published = json.loads((ROOT / "docs/scenario.schema.json").read_text())
    assert published == json_schema(), "write json_schema() to docs/scenario.schema.json"
    jsonschema.Draft202012Validator.check_schema(published)
    validator = jsonschema.Draft202012Validator(published)
    validator.validate(read_document(SAMPLE).plain())
    for call in (
        {},
        {"tool": "a", "prompt": "b"},
        {"tool": "a", "weight": 0},
        {"steps": [{}]},
        {"tool": None},
    ):
        assert not validator.is_valid({"calls": [call]})


def test_the_manuals_examples_are_sound(tmp_path):
    (tmp_path / "users.csv").write_text("id,city\n1,Oslo\n")
    examples = [
        part.partition("```")[0] for part in (ROOT / "docs/scenarios.md").read_text().split("```yaml\n")[1:]
    ]
    assert examples
    for example in examples:
        assert read(tmp_path, example if "calls:" in example else example + "calls: [tool: a]").flows


@pytest.mark.parametrize(
    ("content", "place", "problem"),
    [
        ("# nothing\n", "1:1", "is empty"),
        ("- tool: a", "1:1", "must be a mapping"),
        ("gates: {}", "1:1", "needs the key calls"),
        ("calls: []", "1:8", "an item or more"),
        ("format: 2\nnew: 1", "1:9", "this release reads format 1"),
        ("format:\xa01\ncalls: []", "2:6", "Line 1 has a no-break space"),
        ("format: true\ncalls: [tool: a]", "1:9", "must be 1, and is true"),
        ("calls:\n\t- tool: a", "2:1", "Indent with spaces"),
        ("calls: [{tool: a, args: {x: ${n}}}]", "1:30", "needs quotes"),
        ("calls: [{tool: a\x00}]", "1:17", "U+0000"),
        ("calls: [tool: a]\n---\ncalls: []", "3:1", "a second document"),
        ("calls:\n- tool: a\n  tool: b", "3:3", "given twice: first on line 2"),
        ("calls:\n- tool: a\n  prompt: b", "3:3", "prompt cannot go with tool"),
        ("calls:\n- weight: 1", "2:3", "needs one of tool"),
        ("calls:\n- tool: a\n  weight: 0", "3:11", "over 0"),
        ("calls:\n- tool: a\n  weight: true", "3:11", "must be a number, and is true"),
        ("calls:\n- tool: a\n  gates:\n    p95_ms:\n", "4:5", "must be a number, and is empty"),
        ("calls:\n- tool: a\n  think_ms: [9, 1]", "3:13", "the least first"),
        ("calls:\n- tool: a\n  args: {x: !env X}", "3:13", "!env is not known"),
        ("calls:\n- resource: a\n  args: {}", "3:3", "a resource has no args"),
        ("calls:\n- steps: [tool: a]\n  expect: {}", "3:3", "belongs in one of the steps"),
        ("calls:\n- resource: ${uid}", "2:13", "Did you mean 'uuid'?"),
        ("calls:\n- resource: ${}", "2:13", "no variable"),
        ("calls:\n- resource: ${n", "2:13", "not closed"),
        ("calls:\n- resource: ${f.id}", "2:13", "no feed 'f'"),
        ("calls:\n- resource: ${x}\n  save: {x: text}", "2:13", "used before it is saved"),
        ("calls:\n- tool: a\n  save: {n: text}", "3:10", "is not n or uuid"),
        ("calls:\n- tool: a\n  save: {x: $.id}", "3:13", "start with json"),
        ("calls:\n- tool: a\n  expect: {equals: {json..a: 1}}", "3:21", "after json must come"),
        ("calls:\n- tool: a\n  expect: {matches: (}", "3:21", "not a regular expression"),
        ("calls: [tool: echo]\ngates: {rows: {ecko: {}}}", "2:16", "Did you mean 'echo'?"),
        ("calls: [{tool: a, gates: {p95_ms: 1}}]\ngates: {rows: {a: {p95_ms: 2}}}", "2:16", "of 1 already"),
        ("calls: [tool: a]\nstages: [{secs: 1, rate: 0}]", "2:1", "nothing to test"),
        ("calls: [tool: a]\nsessions: each", "2:11", "shared"),
        ("calls: [tool: a]\nfeeds: {f: gone.csv}", "2:12", "No such file"),
        ("calls: [tool: a]\nanswers: {roots/list: {}}", "2:23", "needs roots"),
        ("calls: &a [*a]", "1:12", "needs a whole &a"),
        pytest.param("[" * 5000, "1:66", "limit of 64 levels", id="deep"),
        pytest.param(BOMB, "15:6", "aliases expanded", id="aliases"),
    ],
)
def test_a_mistake_has_its_place(tmp_path, content, place, problem):
    message = refusal(tmp_path, content)
    assert message.startswith(f"s.yaml:{place}: ") and problem in message


def test_json_mistakes_and_limits(tmp_path):
    assert refusal(tmp_path, '{\n\t"calls": [],}', "s.json").startswith("s.json:2:")
    assert refusal(tmp_path, '{"a": 1,\n "a": 2}', "s.json").startswith("s.json:2:2: 'a' is given twice")
    assert refusal(tmp_path, '{"calls": NaN}', "s.json").startswith("s.json:1:11: NaN is not")
    assert "limit of 64 levels" in refusal(tmp_path, "[" * 100_000, "s.json")
    assert "limit of 1 MiB" in refusal(tmp_path, " " * 2**20 + "{}", "s.json")


def test_anchors_and_merges(tmp_path):
    scenario = read(tmp_path, "format: 1.0\ncalls:\n- &base {tool: a, weight: 2}\n- {<<: *base, tool: b}")
    assert [(flow.steps[0].row, flow.weight) for flow in scenario.flows] == [("a", 2), ("b", 2)]


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


@seeded
@given(VALUES, st.sampled_from(["v.json", "v.yaml"]))
def test_json_text_reads_as_its_value(tmp_path_factory, value, name):
    path = tmp_path_factory.getbasetemp() / name
    path.write_text(json.dumps([value], indent=1, ensure_ascii=name == "v.yaml"))
    assert read_document(path).plain() == [value]


@seeded
@given(st.integers(0, 1000), st.integers(0, 9), st.text("{}[]:-,&*!|>'\"#%?$ \n\t0a", max_size=4))
def test_a_damaged_file_is_read_or_refused_with_a_message(tmp_path_factory, at, cut, junk):
    text = SAMPLE.read_text().replace("scenario-1.csv", str(SAMPLE.with_suffix(".csv")))
    try:
        assert read(tmp_path_factory.getbasetemp(), text[:at] + junk + text[at + cut :]).flows
    except FarmError as error:
        assert "s.yaml:" in str(error)


def test_yaml_and_json_say_the_same(tmp_path):
    value = YAML(typ="safe").load(SAMPLE) | {"feeds": {"people": str(SAMPLE.with_suffix(".csv"))}}
    from_json, from_yaml = read(tmp_path, json.dumps(value, default=str), "s.json"), read_scenario(SAMPLE)
    calls = [[step.call for flow in each.flows for step in flow.steps] for each in (from_json, from_yaml)]
    assert calls[0] == calls[1] and from_json.limits == from_yaml.limits


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbfuser_id,name\r\n007,Zo\xc3\xab\r\n8,Jo\r\n",
        "user_id\tname\n007\tZoë\n8\tJo".encode(),
        "sep=;\rUser ID;Name;\r007;Zoë;\r;;\r8;Jo;\r".encode(),
        'Users, 2026\n\nname, user_id\n"Zoë", 007 \nname, user_id\nJo, "8"\n'.encode(),
    ],
)
def test_feeds_as_people_save_them(tmp_path, content):
    (tmp_path / "f.csv").write_bytes(content)
    columns = read(tmp_path, FED).columns
    assert (columns["f.user_id"].cells, columns["f.name"].cells) == (["007", "8"], ["Zoë", "Jo"])


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("", "f.csv:1:1: the feed is empty"),
        ("user_id,name\n", "f.csv:1:1: the feed has no rows"),
        ("user_id,nmae\n1,a", "s.yaml:2:29: f.csv has no column 'name'. Did you mean 'nmae'?"),
        ("user_id,name,name\n1,a,b", "s.yaml:2:29: f.csv has 2 columns named 'name'"),
        ('user_id,name\n1,"a\nb"\n1,234,c', "f.csv:4:1: the header has 2 cells, and this row has 3"),
        ("user_id,name\n1,a\n\nTotal,", "f.csv:4:1: 'Total' looks like a row of totals"),
        ("user_id,name\n1,a\n2", "f.csv:3:1: the header has 2 cells, and this row has 1"),
        ('user_id,name\n1,"a\n2,b\n', "f.csv:2:1: this row is not CSV"),
    ],
)
def test_a_bad_feed_is_refused(tmp_path, content, problem):
    (tmp_path / "f.csv").write_text(content)
    assert refusal(tmp_path, FED).startswith(problem)


@seeded
@given(st.lists(st.integers(1, 40), min_size=1, max_size=6))
def test_whole_weights_are_exact_and_evenly_spread(weights):
    deck, seen = deal(weights), Counter()
    for turns, entry in enumerate(deck, 1):
        seen[entry] += 1
        assert abs(seen[entry] - turns * weights[entry] / sum(weights)) <= len(weights)
    assert all(seen[entry] * sum(weights) == weight * len(deck) for entry, weight in enumerate(weights))


def test_other_weights():
    assert Counter(deal([0.7, 0.2, 0.1])) == {0: 7, 1: 2, 2: 1}
    assert Counter(deal([10**9, 1e-9])) == {0: MAX_TURNS, 1: 1}


@pytest.mark.parametrize(("encoding", "line"), [("cp1252", 2), ("utf-16", 1)])
def test_text_that_is_not_utf_8_is_refused_with_its_line(tmp_path, encoding, line):
    (path := tmp_path / "s.yaml").write_text("calls:\n- tool: café\n", encoding)
    with pytest.raises(FarmError, match=f"s.yaml:{line}: .*Save the scenario as UTF-8"):
        read_scenario(path)


@pytest.mark.parametrize(
    ("head", "is_generated"),
    [
        ('# A scenario for "shop". Run it with: gauntlet-farm storm --scenario FILE ...', True),
        ('# Calls that "shop" carried out. Run them with: gauntlet-farm storm --scenario FILE ...', True),
        (
            '# A scenario for "shop". Run it with: gauntlet-farm storm --scenario FILE ...\ngenerated: false',
            False,
        ),
        ("# A scenario for my shop", False),
    ],
)
def test_a_file_that_the_first_release_wrote_is_taken_as_generated(tmp_path, head, is_generated):
    (tmp_path / "s.yaml").write_text(f"{head}\nformat: 1\ncalls: [{{tool: a}}]\n")
    assert read_scenario(tmp_path / "s.yaml").generated == is_generated
