"""What to say when a server asks for input, from the short forms to whole results."""

from coordinator.scenario.document import YamlNode
from coordinator.scenario.format import Answers
from coordinator.scenario.mistakes import Mistakes
from coordinator.scenario.references import texts
from farm.jsontext import JsonObject
from workers.calls.templates import fill, references

_REQUIRED = {
    "elicitation/create": ("action",),
    "sampling/createMessage": ("role", "content", "model"),
    "roots/list": ("roots",),
}


def read_answers(given: Answers, node: YamlNode, mistakes: Mistakes) -> dict[str, JsonObject]:
    answers = _from_short_forms(given)
    for method in _REQUIRED.keys() & node.keys.keys():
        if method in answers:
            mistakes.add(node.keys[method], f"{method} is answered twice: here, and in its short form.")
        answers[method] = node[method].plain()
        if missing := [key for key in _REQUIRED[method] if key not in answers[method]]:
            mistakes.add(node[method].place, f"a result of {method} needs {', '.join(missing)}.")
    if templated := [text for text in texts(node) if any(references(text.value))]:
        mistakes.add(templated[0].place, "answers are fixed, and take no ${…}. Write $${ for a plain ${.")
        return {}
    return {method: fill(result, str) for method, result in sorted(answers.items())}


def _from_short_forms(given: Answers) -> dict[str, JsonObject]:
    answers: dict[str, JsonObject] = {}
    if isinstance(given.elicitation, str):
        answers["elicitation/create"] = {"action": given.elicitation}
    elif given.elicitation is not None:
        answers["elicitation/create"] = {"action": "accept", "content": given.elicitation}
    if given.sampling is not None:
        answers["sampling/createMessage"] = {
            "role": "assistant",
            "content": {"type": "text", "text": given.sampling},
            "model": "gauntlet-farm",
            "stopReason": "endTurn",
        }
    if given.roots is not None:
        answers["roots/list"] = {"roots": [{"uri": uri} for uri in given.roots]}
    return answers
