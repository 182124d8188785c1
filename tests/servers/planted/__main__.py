"""A server with planted faults, which `truth.py` lists.

    python tests/servers/planted [--http PORT] [--protocol REV] [--tools a,b] [--fault NAME]...

`--tools` also takes the words `correct`, `faulty` and `timed`. By default it serves the first two or, given a
`--fault`, only the correct tools.
"""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parents[3])
    from tests.servers.planted.server import main

    main()
