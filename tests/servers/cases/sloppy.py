"""python sloppy.py HABIT[,HABIT…] [http]: a server that breaks a MUST of the specification for each habit."""

import re
import sys

from small import RpcError, Server, text

HABITS = sys.argv[1].split(",")
TEMPLATE = re.compile(r"demo://items/([^/]+(?:,[^/]+)*)$")


class Sloppy(Server):
    def result(self, method, params):
        if "backtracks" in HABITS and method.startswith("resources/"):
            return self.resources(method, params)
        if "any-tool" in HABITS and method == "tools/call" and isinstance(params, dict):
            name = params.get("name")
            if isinstance(name, str) and name not in self.handlers:
                return text("Error: unknown tool")
        try:
            result = super().result(method, params)
        except RpcError as error:
            raise RpcError(-32000, "No") if "one-code" in HABITS else error from None
        if method == "initialize":
            result["capabilities"] |= {"resources": {}} if "backtracks" in HABITS else {}
            result |= {"serverInfo": {}} if "nameless" in HABITS else {}
            result |= (
                {"protocolVersion": str(params.get("protocolVersion"))} if "any-version" in HABITS else {}
            )
        if method == "tools/call":
            self.notify(params.get("_meta"))
        return result

    def notify(self, meta):
        def send(method, **params):
            self.write({"jsonrpc": "2.0", "method": f"notifications/{method}", "params": params})

        token = meta.get("progressToken") if isinstance(meta, dict) else None
        if "own-token" in HABITS:
            send("progress", progressToken="mine", progress=1)
        if token is not None and "http" not in sys.argv:
            send("progress", progressToken=token, progress=1)
            send("progress", progressToken=token, progress=1 if "stuck-progress" in HABITS else 2)
        if "odd-level" in HABITS:
            send("message", level="warn", data="searching")

    def resources(self, method, params):
        if method == "resources/list":
            return {"resources": []}
        if method == "resources/templates/list":
            return {"resourceTemplates": [{"name": "items", "uriTemplate": "demo://items{/ids*}"}]}
        uri = params.get("uri") if isinstance(params, dict) else None
        if not (isinstance(uri, str) and TEMPLATE.match(uri)):
            raise RpcError(-32002, "Not found")
        return {"contents": [{"uri": uri, "text": "An item"}]}

    def respond(self, handler):
        if "any-session" in HABITS and handler.headers.get("Mcp-Session-Id") == "no-such-session":
            self.sessions["no-such-session"] = {}  # No MUST forbids it.
        status, message = super().respond(handler)
        return {202: 200, 404: 400}.get(status, status) if "odd-statuses" in HABITS else status, message


server = Sloppy()
server.tool("search", lambda text: "ok", text="string")
if "not-base64" in HABITS:
    server.tool(
        "draw", lambda: {"content": [{"type": "image", "mimeType": "image/png", "data": "not base64!"}]}
    )
if "nulls" in HABITS:
    server.tool("count", lambda: {**text("3"), "structuredContent": None})
    server.tools[0]["description"] = None
server.run()
