"""A run's sandbox: one method for all of its launches, and what that leaves unprotected."""

import os
from dataclasses import dataclass

from coordinator.reports.sandbox import FileChange, SandboxReport
from farm.client import Stdio
from farm.client.process import launch_of
from farm.redaction import Redactor
from farm.sandbox import Method, why_no_overlay
from farm.sandbox.changes import ChangeLog
from farm.sandbox.copied import holds_named_data, unprotected_paths


@dataclass(frozen=True, slots=True)
class Protection:
    method: Method
    covers_named_paths: bool = True
    warning: str | None = None


def choose_protection(target: Stdio) -> Protection:
    """Blocks. An actor that cannot use the method chosen here fails, and never runs with less."""
    launch = launch_of(target)
    if target.sandbox == "overlay":
        return Protection("overlay")
    why = "a copy was asked for" if target.sandbox == "copy" else why_no_overlay(launch)
    if why is None:
        return Protection("overlay")
    outside = unprotected_paths(launch)
    warning = (
        f"The sandbox is only a copy of {launch.directory} ({why}). Writes anywhere else are real and are not "
        "listed: that includes HOME, /tmp, node_modules and virtual environments."
    )
    if outside:
        warning += f" Not protected, though the server is pointed there: {', '.join(outside)}."
    return Protection("copy", holds_named_data(launch), warning)


def sandbox_report(method: Method, log: ChangeLog, redact: Redactor) -> SandboxReport:
    changes = [FileChange(kind, redact(os.fsencode(path).decode(errors="replace"))) for kind, path in log]
    return SandboxReport(method, changes, log.truncated)
