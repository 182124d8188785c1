"""Raw access to each transport. Unlike the client, a wire sends any bytes and hides nothing that it hears."""

from farm.client import Bearer, Stdio, Target
from workers.fuzz.wires.http import SseWire, StreamableWire
from workers.fuzz.wires.stdio import StdioWire
from workers.fuzz.wires.wire import Ear, Wire

__all__ = ["Ear", "StdioWire", "StreamableWire", "Wire", "wire_for"]


def wire_for(target: Target, bearer: Bearer, ear: Ear) -> Wire:
    if isinstance(target, Stdio):
        return StdioWire(target, ear)
    return (SseWire if target.sse else StreamableWire)(target, bearer, ear)
