"""Calls that take more than one request: `input_required` rounds, and tasks in both of their forms."""

from collections.abc import Callable
from typing import NamedTuple

from farm.jsontext import Json, JsonObject
from farm.protocol.catalog import ServerInfo
from farm.protocol.messages import as_object
from farm.protocol.revisions import MODERN

MAX_INPUT_ROUNDS = 10
TASKS_EXTENSION = "io.modelcontextprotocol/tasks"

_FIRST_RETRY_SECS, _LONGEST_RETRY_SECS = 0.05, 0.25  # As in the Python SDK.
_DEFAULT_POLL_MS, _SHORTEST_POLL_MS, _LONGEST_POLL_MS = 100, 10, 3_600_000


def as_task(timeout_secs: float) -> JsonObject:
    """Added to the params of a tool that revision 2025-11-25 runs only as a task.

    The server may forget the task after its `ttl`, so that outlasts our wait. With none, it would keep them all.
    """
    return {"task": {"ttl": round(1000 * max(60, 2 * timeout_secs))}}


def takes_tools_as_tasks(server: ServerInfo) -> bool:
    """In the way of 2025-11-25, where the client asks for a task. Later, the server decides on one."""
    tools = as_object(as_object(server.capabilities.get("tasks")).get("requests")).get("tools")
    return server.protocol != MODERN and "call" in as_object(tools)


class FollowUp(NamedTuple):
    method: str
    params: JsonObject
    wait_secs: float = 0.0


class Rounds:
    """Says what to send next for one call. Its user does the I/O, and bounds the time.

        while follow_up := rounds.after(message):
            message = ...  # The reply to it.
        final = rounds.outcome(message)

    `answer` gives the result for a method that the server asks for, or None to leave the call unfinished.
    """

    def __init__(self, method: str, params: Json, answer: Callable[[str], Json]) -> None:
        self.asked = False
        """The server has asked for input."""
        self._method, self._params, self._answer = method, as_object(params), answer
        self._last_method = method
        self._task: JsonObject | None = None
        self._answered_keys: set[str] = set()
        self._rounds = 0
        self._retry_secs = _FIRST_RETRY_SECS
        self._poll_secs = _DEFAULT_POLL_MS / 1000

    def after(self, message: JsonObject) -> FollowUp | None:
        """The request that this reply calls for, or None if it is the last."""
        follow_up = self._next(as_object(message.get("result"))) if "error" not in message else None
        if follow_up:
            self._last_method = follow_up.method
        return follow_up

    def outcome(self, message: JsonObject) -> JsonObject:
        """The last reply as the call would have had it without a task. Any other is returned as it is."""
        if self._task is None or self._last_method != "tasks/get" or "error" in message:
            return message
        task, envelope = as_object(message.get("result")), {"jsonrpc": "2.0", "id": message.get("id")}
        match task.get("status"):
            case "completed":
                return envelope | {"result": task.get("result")}
            case "input_required":
                return envelope | {"result": task | {"resultType": "input_required"}}
            case "failed" if isinstance(task.get("error"), dict):
                return envelope | {"error": task["error"]}
            case "failed" | "cancelled" as status:
                text = f"its task ended as {status}: {task.get('statusMessage') or 'no reason given'}"
                return envelope | {"result": {"isError": True, "content": [{"type": "text", "text": text}]}}
        return envelope

    @property
    def cancellation(self) -> FollowUp | None:
        """What to send on giving up, so that a task does not run on."""
        return None if self._task is None else FollowUp("tasks/cancel", self._task)

    def _next(self, result: JsonObject) -> FollowUp | None:
        if self._task is not None:
            return self._next_for_task(self._task, result)
        if result.get("resultType") == "input_required":
            return self._retry(result)
        if result.get("resultType") == "task" and isinstance(result.get("taskId"), str):
            self._task = {"taskId": result["taskId"]}
            return self._poll(self._task, result)
        if "task" in self._params and isinstance(task_id := as_object(result.get("task")).get("taskId"), str):
            self._task = {"taskId": task_id}
            return FollowUp("tasks/result", self._task)  # It blocks, so no poll interval adds to the latency.
        return None

    def _retry(self, result: JsonObject) -> FollowUp | None:
        asked = as_object(result.get("inputRequests"))
        state = {"requestState": result["requestState"]} if "requestState" in result else {}
        if not (asked or state) or (responses := self._respond(asked)) is None:
            return None
        if responses:
            self._retry_secs = _FIRST_RETRY_SECS
            return FollowUp(self._method, self._params | {"inputResponses": responses} | state)
        wait_secs, self._retry_secs = self._retry_secs, min(2 * self._retry_secs, _LONGEST_RETRY_SECS)
        return FollowUp(self._method, self._params | state, wait_secs)

    def _next_for_task(self, task: JsonObject, result: JsonObject) -> FollowUp | None:
        if self._last_method == "tasks/update":
            return self._poll(task, result)
        if self._last_method != "tasks/get" or result.get("status") not in ("working", "input_required"):
            return None
        asked = as_object(result.get("inputRequests"))
        if not (new := {key: request for key, request in asked.items() if key not in self._answered_keys}):
            return self._poll(task, result)
        if (responses := self._respond(new)) is None:
            return None
        self._answered_keys.update(new)
        return FollowUp("tasks/update", task | {"inputResponses": responses})

    def _poll(self, task: JsonObject, result: JsonObject) -> FollowUp:
        if isinstance(interval := result.get("pollIntervalMs"), int | float):
            self._poll_secs = max(_SHORTEST_POLL_MS, min(interval, _LONGEST_POLL_MS)) / 1000
        still_working = result.get("status") in ("working", None) or self._last_method == "tasks/get"
        return FollowUp("tasks/get", task, self._poll_secs if still_working else 0.0)

    def _respond(self, asked: JsonObject) -> JsonObject | None:
        self.asked |= bool(asked)
        self._rounds += 1
        responses = {key: self._answer(str(as_object(one).get("method"))) for key, one in asked.items()}
        return None if self._rounds > MAX_INPUT_ROUNDS or None in responses.values() else responses
