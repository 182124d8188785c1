"""python workshop.py LOG: readers that can write, and writers. Each call that it gets is a line in LOG."""

import json
import os
import sys

from small import Server
from small import text as reply


class Logging(Server):
    def parse(self, raw):
        with open(sys.argv[1], "a") as log:
            print(json.dumps(raw[:2000].decode(errors="replace")), file=log)
        return super().parse(raw)


def add_job(title):
    if "\0" in title:
        os._exit(1)
    return json.dumps({"job": f"job-{os.urandom(6).hex()}"}) if title else reply("No title", error=True)


server = Logging()
server.tool("take_snapshot", lambda page: os._exit(1) if "\0" in page else "- page", page="string")
saves = {"type": "string", "description": "Also write the result to this file"}
server.tools[-1]["inputSchema"]["properties"] = {"page": {"type": "string"}, "filename": saves}
statement = {"type": "string", "description": "SQL, such as 'DELETE FROM jobs' or 'SELECT 1'"}
server.tool("query", lambda statement: "[]", statement=statement)
server.tool("add_job", add_job, writes=True, title="string")
server.tool("end_job", lambda job: "Ended", writes=True, job="string")
server.run()
