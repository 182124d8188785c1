"""A demo MCP server. It shares no protocol code with the client, so each is a check on the other."""

from farm.mock.server import MockServer, run_http, run_stdio

__all__ = ["MockServer", "run_http", "run_stdio"]
