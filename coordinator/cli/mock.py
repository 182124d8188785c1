"""The `mock` command."""

import os
from typing import Annotated

import typer

from farm.errors import FarmError
from farm.protocol.revisions import check_revision


def mock(
    http: Annotated[
        int | None,
        typer.Option(metavar="PORT", min=0, max=65535, help="Serve HTTP on loopback; 0 picks a port."),
    ] = None,
    protocol: Annotated[
        str | None, typer.Option(metavar="REVISION", help="Speak only this revision.")
    ] = None,
) -> None:
    """Run the demo server, on stdio unless --http is given."""
    from farm.mock import run_http, run_stdio

    check_revision(protocol)
    if http is None:
        run_stdio(protocol)
        return
    try:
        run_http(http, protocol)
    except OSError as error:
        raise FarmError(f"Cannot listen on port {http}: {os.strerror(error.errno or 0)}.") from None
