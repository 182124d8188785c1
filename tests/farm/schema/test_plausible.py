from farm.schema import Schema
from farm.schema.plausible import PlausibleMutator

SCHEMA = Schema(
    {
        "type": "object",
        "properties": {
            "file": {"type": "string"},
            "action": {"type": "string"},
            "size": {"type": "integer", "minimum": 1},
            "bold": {"type": "boolean"},
            "colour": {"type": "array", "items": {"type": "integer"}},
        },
        "required": ["file", "action"],
    }
)
BASE = {"file": "a.txt", "action": "add"}
WORDS = {"file": ["b"], "action": ["list", "delete", "rm -rf", "/etc/hosts", 7], "size": [72, -1, "big"]}


def calls(**options):
    mutator = PlausibleMutator(SCHEMA, 1, BASE, WORDS, {("file",)}, **options)
    return [mutator.random(index).value for index in range(80)]


def test_every_call_is_valid_and_the_first_gives_every_optional_argument():
    made = calls()
    assert all(SCHEMA.is_valid(call) and call["file"] == "a.txt" for call in made)
    assert made[0].keys() == SCHEMA.raw["properties"].keys()
    assert {72, 1, 2} <= {call.get("size") for call in made}
    assert {2, 3, 4} <= {len(call.get("colour", ())) for call in made}
    assert made == calls()


def test_a_word_that_deletes_takes_leave_and_a_command_is_never_sent():
    assert {call["action"] for call in calls()} == {"add", "list"}
    assert {call["action"] for call in calls(may_delete=True)} == {"add", "list", "delete"}
