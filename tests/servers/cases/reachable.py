"""A tracker whose things each need another, on stdio or HTTP. It appends each call to the file in CALLS."""

import itertools
import json
import os
import time
import uuid

from small import Server, text

server, numbers = Server(), itertools.count(1)
projects, issues = {"p-0": "The user's"}, {"i-0": "p-0"}


def tool(handler, **fields):
    def logged(**arguments):
        with open(os.environ["CALLS"], "a") as log:
            print(json.dumps([handler.__name__, arguments]), file=log)
        return handler(**arguments)

    server.tool(handler.__name__, logged, writes=not handler.__name__.startswith(("list", "get")), **fields)


def create_project(title):
    if title in projects.values():
        return "Error: that name is taken"
    projects[project := f"p-{uuid.uuid4().int % 10**9}"] = title
    return f"Created project {project}"


def create_issue(project_id):
    if project_id == "p-slow":
        time.sleep(2)
    elif project_id not in projects:
        return json.dumps({"success": False, "error": "No such project"})
    issues[issue := f"i-{next(numbers)}"] = project_id
    return json.dumps({"issue": {"id": issue}})


def add_comment(issue_id, body):
    if issue_id not in issues:
        return f"Issue {issue_id[:50]!a} does not exist"
    if not body:
        os._exit(1)
    return "Added"


def delete_issue(issue_id):
    return "Deleted" if issues.pop(issue_id, None) else "Issue not found"


def get_invoice(code):
    return "42 EUR" if code == "open-sesame" else text("Wrong code", error=True)


def list_projects(cursor):
    page = int(cursor) if cursor in ("1", "2") else 0
    return json.dumps({"projects": [{"id": "p-0"}], "next": str(page + 1) if page < 2 else None})


tool(add_comment, issue_id="string", body="string")
tool(delete_issue, issue_id="string")
tool(create_issue, project_id="string")
tool(create_project, title="string")
tool(get_invoice, code="string")
tool(list_projects, cursor="string")
server.run()
