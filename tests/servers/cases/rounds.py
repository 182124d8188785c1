"""A stdio server of revision 2026-07-28 whose calls take more than one request."""

import json
import sys

DONE = {"resultType": "complete", "content": [{"type": "text", "text": "done"}]}
TASKS = {"io.modelcontextprotocol/tasks": {}}


SCHEMAS = {name: {"type": "object"} for name in ("retry", "task", "forever")} | {
    "divide": {"type": "object", "properties": {"by": {"enum": [2, 0, "slowly"]}}, "required": ["by"]}
}


def state_of(task):
    """`divide` has a fault behind its task, and for one value it rightly takes a long time."""
    if task == "0":
        error = {"code": -32603, "message": "ZeroDivisionError: division by zero"}
        return {"status": "failed", "error": error}
    return {"status": "working"} if task == "slowly" else {"status": "completed", "result": DONE}


def answer(method, params):
    if method == "server/discover":
        return {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}, "extensions": TASKS}}
    if method == "tools/list":
        marked = {"annotations": {"readOnlyHint": True}}
        return {
            "tools": [{"name": name, "inputSchema": schema, **marked} for name, schema in SCHEMAS.items()]
        }
    if method.startswith("tasks/"):
        return {"taskId": params["taskId"], **state_of(params["taskId"])}
    if params["name"] in ("task", "divide"):
        assert params["_meta"]["io.modelcontextprotocol/clientCapabilities"]["extensions"] == TASKS
        by = arguments.get("by") if isinstance(arguments := params.get("arguments"), dict) else None
        if params["name"] == "divide" and repr(by) not in ("2", "0", "'slowly'"):
            return {"isError": True, "content": [{"type": "text", "text": "by must be one of its values"}]}
        return {"resultType": "task", "taskId": str(by), "status": "working", "pollIntervalMs": 50}
    if params["name"] == "retry" and params.get("requestState") == "half":
        return DONE
    return {"resultType": "input_required", "requestState": "half"}


for request in map(json.loads, sys.stdin):
    if "id" in request:
        result = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
        result |= answer(request["method"], request["params"])
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
