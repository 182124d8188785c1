import pytest

from farm.errors import Kind
from farm.protocol.messages import Reply
from farm.protocol.resumption import FROM_THE_START
from farm.protocol.rounds import MAX_INPUT_ROUNDS, Rounds, as_task
from farm.protocol.sse import EventParser

CALL = {"name": "t", "arguments": {"a": 1}}
ASK = {"q": {"method": "elicitation/create"}}
YES = {"action": "accept"}
DONE = {"content": [{"type": "text", "text": "done"}]}
TASK = {"resultType": "task", "taskId": "7", "status": "working", "pollIntervalMs": 40}
ID = {"taskId": "7"}


def play(results, params=CALL, answers=None):
    """The requests that follow these results, and the call's outcome."""
    rounds, sent = Rounds("tools/call", params, (answers or {}).get), []
    for result in results:
        message = {"jsonrpc": "2.0", "id": 1, "result": result}
        if not (follow_up := rounds.after(message)):
            return sent, Reply.of(rounds.outcome(message), 0)
        sent.append(tuple(follow_up))
    raise AssertionError("it asked for more")


def test_state_alone_is_retried_with_a_growing_pause():
    sent, reply = play([*({"resultType": "input_required", "requestState": s} for s in "abcde"), DONE])
    assert [params for _, params, _ in sent] == [CALL | {"requestState": s} for s in "abcde"]
    assert [wait for _, _, wait in sent] == [0.05, 0.1, 0.2, 0.25, 0.25]
    assert reply.ok


@pytest.mark.parametrize(
    ("asks", "answers", "requests"),
    [
        ({"inputRequests": ASK}, {}, 0),
        ({}, {}, 0),
        ({"inputRequests": ASK}, {"elicitation/create": YES}, MAX_INPUT_ROUNDS),
        ({"requestState": "again"}, {}, MAX_INPUT_ROUNDS),
    ],
)
def test_rounds_end_when_they_lead_nowhere(asks, answers, requests):
    sent, reply = play([{"resultType": "input_required", **asks}] * 20, answers=answers)
    assert (len(sent), reply.failure_kind) == (requests, Kind.INPUT_REQUIRED)


def test_an_older_task_is_awaited_and_only_where_one_was_asked_for():
    created = {"task": {"taskId": "7", "status": "working"}}
    sent, reply = play([created, DONE], CALL | as_task(5))
    assert (sent, reply.text) == ([("tasks/result", ID, 0)], "done")
    assert play([created])[0] == []


def test_a_task_is_polled_and_each_of_its_questions_answered_once():
    asking = {"status": "input_required", "inputRequests": ASK}
    results = [TASK, {"status": "working", "pollIntervalMs": 0}, asking, {}, asking]
    sent, reply = play(
        [*results, {"status": "completed", "result": DONE}], answers={"elicitation/create": YES}
    )
    assert sent == [
        ("tasks/get", ID, 0.04),
        ("tasks/get", ID, 0.01),
        ("tasks/update", ID | {"inputResponses": {"q": YES}}, 0),
        ("tasks/get", ID, 0.01),
        ("tasks/get", ID, 0.01),
    ]
    assert reply.ok and reply.text == "done"


@pytest.mark.parametrize(
    ("last", "kind"),
    [
        ({"status": "completed", "result": DONE | {"isError": True}}, Kind.TOOL_ERROR),
        ({"status": "completed"}, Kind.BAD_REPLY),
        ({"status": "failed", "error": {"code": -32603, "message": "no"}}, Kind.RPC_ERROR),
        ({"status": "failed"}, Kind.TOOL_ERROR),
        ({"status": "cancelled"}, Kind.TOOL_ERROR),
        ({"status": "input_required", "inputRequests": ASK}, Kind.INPUT_REQUIRED),
        ({"status": "resting"}, Kind.BAD_REPLY),
    ],
)
def test_a_task_that_did_not_succeed_is_no_success(last, kind):
    assert play([TASK, last])[1].failure_kind == kind


def test_a_stream_is_resumed_from_the_last_id_and_retry_that_any_connection_gave():
    def after(place, text):
        events = EventParser()
        events.feed(text)
        return place.after(events)

    assert after(FROM_THE_START, b"data: x\n\n").headers == ()
    place = after(after(FROM_THE_START, b"id: 4\nretry: 250\ndata:\n\n"), b": nothing new\n\n")
    assert (place.headers, place.delay_secs) == ((("Last-Event-ID", "4"),), 0.25)
    assert after(place, b"id: a\x01b\nretry: 0\n\n").headers == place.headers
