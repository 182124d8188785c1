"""The variables that calls share."""

import pytest

from farm.client import Reply
from workers.calls import Scope


def test_a_scope_makes_each_of_its_own_variables_once():
    one, other = Scope(), Scope()
    assert one.fill("${tag}/${uuid}") == one.fill("${tag}/${uuid}") != other.fill("${tag}/${uuid}")
    with pytest.raises(KeyError):
        one.fill("${unsaved}")


def test_saving_goes_on_past_what_a_reply_lacks():
    reply = Reply.of({"result": {"structuredContent": {"rows": [{"id": 7, "of": "a"}]}}}, 0)
    paths = {"gone": "json.none", "its": 'json.rows[has="${gone}"]', "id": 'json.rows[has="${name}"].id'}
    scope = Scope(name='"a"')
    assert scope.save(paths.items(), reply) == ["gone", "its"]
    assert scope.fill({"id": "${id}", "text": "#${id}"}) == {"id": 7, "text": "#7"}
