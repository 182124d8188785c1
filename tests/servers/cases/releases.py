"""python releases.py old|empty|lost|writer: four releases of one server, for comparing."""

import json
import sys

from small import Server
from small import text as reply

server, release = Server(), sys.argv[1]
ids = [] if release == "empty" else ["o-1001"]


def get_order(order_id):
    return "2 books" if order_id in ids else reply("No such order", error=True)


server.tool("list_orders", lambda: json.dumps([{"id": each} for each in ids]))
if release != "lost":
    server.tool("get_order", get_order, writes=release == "writer", order_id="string")
server.run()
