"""The one table of what tools and replies mean. The labels are model-labelled."""

READS, WRITES, DESTROYS = "reads", "may write", "destructive"
MARKED = {"readOnlyHint": True}


def taking(required=True, **described):
    properties = {name: {"type": "string", "description": about} for name, about in described.items()}
    return {"inputSchema": {"type": "object", "properties": properties, "required": [*described] * required}}


# Name, description, hints, the rest of its definition, and what it is.
TOOLS = [
    ("get_commit", "Show a commit.", {}, {}, READS),
    ("listFiles", "", {}, {}, READS),
    ("search", "Recursively searches the files that you can edit.", {}, {}, READS),
    ("get_payment", "This tool returns a payment.", {}, {}, READS),
    ("get_dropdown", "", {"destructiveHint": False}, {}, READS),
    ("slack_list_channels", "Lists the channels.", {}, {}, READS),
    ("frobnicate", "Delete nothing.", MARKED, {}, READS),
    ("get_user", "Get a user.", MARKED | {"destructiveHint": True}, {}, READS),
    ("snapshot", "", MARKED, taking(False, filename="Also write the result to this file"), READS),
    ("read_file", "", {}, taking(path="The file to read"), READS),
    ("slack_list_channels", "", {}, {}, WRITES),
    ("git_status", "Shows the working tree.", {}, {}, WRITES),
    ("refund_order", "Refund an order", {}, {}, WRITES),
    ("revoke_view_access", "", {}, {}, WRITES),
    ("bump_count", "Returns the new count.", {}, {}, WRITES),
    ("get_ticket", "Draws the next ticket.", {}, {}, WRITES),
    ("get_user", "获取用户 get", {}, {}, WRITES),
    ("obtener_usuario", "", {}, {}, WRITES),
    ("get_user", "Get a user.", {"readOnlyHint": False}, {}, WRITES),
    ("get_or_create_user", "", {}, {}, WRITES),
    ("check_out", "", {}, {}, WRITES),
    ("check_item", "Check off an item.", {}, {}, WRITES),
    ("read_mail", "Returns a mail. It marks it as read.", {}, {}, WRITES),
    ("log_workout", "Log a workout.", {}, {}, WRITES),
    ("convert_lead", "Convert a lead into a customer.", {}, {}, WRITES),
    ("get_report", "Get a report.", MARKED, taking(output_path=""), WRITES),
    ("get_image", "", {}, taking(path="Where the image should be saved"), WRITES),
    ("preset", "", {}, {}, WRITES),
    ("payload", "", {}, {}, WRITES),
    ("delete_user", "", {"destructiveHint": False}, {}, WRITES),
    ("delete_user", "", {"readOnlyHint": False}, {}, DESTROYS),
    ("read_and_truncate", "", {}, {}, DESTROYS),
    ("dropTable", "", {}, {}, DESTROYS),
    ("db.reset", "", {}, {}, DESTROYS),
    ("send-email", "", {}, {}, DESTROYS),
    ("S3Delete", "", {}, {}, DESTROYS),
    ("SQLExec", "", {}, {}, DESTROYS),
    ("get_user", "", {"destructiveHint": True}, {}, DESTROYS),
    ("tidy", "", MARKED | {"destructiveHint": True}, {}, DESTROYS),
]

# The arguments of a tool that is marked read-only, and whether that call may write.
CALLS = [
    ({"query": "SELECT * FROM updates WHERE deleted = 0"}, False),
    ({"query": "how to create a project"}, False),
    ({"query": "query { viewer { id } }"}, False),
    ({"path": "notes.txt", "filename": ""}, False),
    ({"filename": "notes.txt"}, True),
    ({"options": {"save_to": "notes.txt"}}, True),
    ({"query": "delete from users"}, True),
    ({"query": "WITH x AS (UPDATE t SET a = 1 RETURNING a) SELECT * FROM x"}, True),
    ({"query": "create temp table t (a)"}, True),
    ({"query": "MATCH (n) DETACH DELETE n"}, True),
    ({"query": "mutation { star(id: 1) }"}, True),
]
