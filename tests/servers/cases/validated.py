"""For `--instrument`: a fault that needs the id of a task, which only JSON that a library accepts can make."""

import json
import uuid

import jsonschema
from small import Server, text

server, tasks = Server(), {}
VALIDATOR = jsonschema.Draft202012Validator(
    json.loads("""{"type": "array", "minItems": 1, "items": {"type": "object", "required": ["headline", "assignee"],
    "properties": {"headline": {"type": "string", "minLength": 10}}}}""")
)


def plan(raw):
    try:
        planned = json.loads(raw)
    except (ValueError, RecursionError):
        return text("That is not JSON", error=True)
    if problems := [error.message[:100] for error in VALIDATOR.iter_errors(planned)]:
        return text("; ".join(problems[:5]), error=True)
    tasks[task_id := str(uuid.uuid4())] = None
    return f"Planned {task_id}"


def finish(task_id):
    if task_id not in tasks:
        return text("No such task", error=True)
    return tasks[task_id].finish()  # finish


server.tool("plan", plan, writes=True, raw="string")
server.tool("finish", finish, writes=True, task_id="string")
server.run()
