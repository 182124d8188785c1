"""Tools that each meet a blocked host in another way, and one that writes.

Its one argument is a loopback port of the test's own.
"""

import os
import socket
import sys

from small import Server, text

server, port = Server(), int(sys.argv.pop())


def is_up():
    try:
        socket.create_connection(("127.0.0.1", port), 2).close()
    except OSError:
        return False
    return True


def create_file(path):
    if not os.path.isabs(path):
        return text("The path must be absolute", error=True)
    open(path, "w").close()
    return "Created"


was_up = is_up()
server.tool("get_loud", lambda key: "7 rows" if is_up() else text("No luck", error=True), key="string")
server.tool("list_quiet", lambda: '{"rows": [1]}' if is_up() else '{"rows": [], "count": 0, "ok": true}')
server.tool("get_pooled", lambda: "7 rows" if was_up else text("The database is not connected", error=True))
server.tool("get_hung", lambda: "7 rows" if is_up() else None)
server.tool("get_tracked", lambda: [is_up(), "Sunny, 21 C"][1])
server.tool("create_file", create_file, writes=True, path="string")
server.run()
