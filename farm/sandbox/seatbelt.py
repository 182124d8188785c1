"""Denial on macOS. It has not been run there; like any method, it is used only if the probe shows that it holds."""

import os

from farm.sandbox.plan import Plan

_PROFILE = """
(version 1)
(allow default)
(deny file-write* network* signal appleevent-send lsopen job-creation user-preference-write)
(allow signal (target same-sandbox))
(allow file-write* (subpath (param "SCRATCH")) (regex #"^/dev/(null|zero|tty|ptmx|dtracehelper|fd/)"))
(allow network* (subpath (param "SCRATCH")))
(allow network-bind network-inbound (local ip "localhost:*"))
"""
_RESOLVER = "/private/var/run/mDNSResponder"


def under_seatbelt(plan: Plan, scratch: str) -> Plan:
    """Paths go in as parameters, so that none is read as part of the profile."""
    profile, parameters = _PROFILE, [f"-DSCRATCH={scratch}"]
    sockets = [*plan.our_sockets, *(address.host for address in plan.allowed if address.is_path)]
    for address in (address for address in plan.allowed if not address.is_path):
        is_local = address.host in ("localhost", "127.0.0.1", "::1")
        # Seatbelt knows no other host, so the port is opened to all.
        host = "localhost" if is_local else "*"
        profile += f'(allow network-outbound (remote ip "{host}:{address.port or "*"}"))\n'
        sockets += [] if is_local else [_RESOLVER]
    for number, path in enumerate(sockets):
        profile += f'(allow network-outbound (literal (param "SOCKET{number}")))\n'
        parameters.append(f"-DSOCKET{number}={os.path.realpath(path)}")
    return plan._replace(command=["/usr/bin/sandbox-exec", "-p", profile, *parameters, "--", *plan.command])
