"""The library: an MCP client (`farm.client`), values (`farm.schema`) and a demo server (`farm.mock`)."""

__version__ = "0.2.0"
