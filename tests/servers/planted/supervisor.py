"""Serves the planted server on one HTTP port, and starts it again whenever it exits.

python tests/servers/planted/supervisor.py [the server's flags]
"""

import os
import socket
import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parents[3])
    from tests.servers.planted.server import main

    with socket.create_server(("127.0.0.1", 0)) as probe:
        sys.argv += ["--http", str(probe.getsockname()[1])]
    while True:
        if os.fork() == 0:
            main()
            os._exit(0)
        os.wait()
        os.dup2(2, 1)  # Only the first URL is read.
