"""`python -m farm.mock [--http PORT] [--protocol REVISION]`"""

import argparse

from farm.mock import run_http, run_stdio
from farm.mock.messages import REVISIONS


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m farm.mock", description="Run the demo MCP server.")
    parser.add_argument("--http", type=int, metavar="PORT", help="serve HTTP, not stdio; 0 picks a port")
    parser.add_argument("--protocol", choices=REVISIONS, help="speak only this revision")
    options = parser.parse_args()
    if options.http is None:
        run_stdio(options.protocol)
        return
    try:
        run_http(options.http, options.protocol)
    except (OSError, ValueError) as error:
        parser.exit(2, f"cannot listen on port {options.http}: {error}\n")


if __name__ == "__main__":
    main()
