"""Serves the planted server on one HTTP port, and starts it again whenever it exits.

python tests/servers/planted/supervisor.py [--slow-restart] [the server's flags]
"""

import os
import socket
import sys
import time
from pathlib import Path

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parents[3])
    from tests.servers.planted.server import main

    pause_secs = 2.5 if "--slow-restart" in sys.argv else 0
    sys.argv = [word for word in sys.argv if word != "--slow-restart"]
    with socket.create_server(("127.0.0.1", 0)) as probe:
        sys.argv += ["--http", str(probe.getsockname()[1])]
    while True:
        if os.fork() == 0:
            main()
            os._exit(0)
        os.wait()
        time.sleep(pause_secs)
        os.dup2(2, 1)  # Only the first URL is read.
