"""Serves the planted server on one HTTP port, and starts it again whenever it exits.

python tests/servers/planted/supervisor.py [--hold-port] [the server's flags]

With --hold-port the supervisor listens, as gunicorn's does, so that no connection is ever refused.
"""

import os
import socket
import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parents[3])
    from tests.servers.planted.server import main

    listening = socket.create_server(("127.0.0.1", 0), backlog=4096)
    sys.argv += ["--http", str(listening.getsockname()[1])]
    if "--hold-port" in sys.argv:
        sys.argv.remove("--hold-port")
    else:
        listening.close()
        listening = None
    while True:
        if os.fork() == 0:
            main(listening)
            os._exit(0)
        os.wait()
        os.dup2(2, 1)  # Only the first URL is read.
