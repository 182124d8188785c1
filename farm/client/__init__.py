"""An async MCP client for every revision, on stdio and HTTP."""

from farm.client.bearer import Bearer
from farm.client.client import Client
from farm.client.target import Http, Stdio, Target
from farm.client.tls import Tls
from farm.errors import CallError, ConnectError, Failure, FarmError, Kind
from farm.protocol.catalog import ServerInfo, Tool
from farm.protocol.messages import Reply

__all__ = [
    "Bearer",
    "CallError",
    "Client",
    "ConnectError",
    "Failure",
    "FarmError",
    "Http",
    "Kind",
    "Reply",
    "ServerInfo",
    "Stdio",
    "Target",
    "Tls",
    "Tool",
]
