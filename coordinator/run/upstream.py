"""A run's `--upstream` files, and its `--record` file."""

from dataclasses import replace
from pathlib import Path

from coordinator.run.options import Options
from farm import files
from farm.client import FarmError, Stdio
from farm.redaction import Redactor
from farm.sandbox.log import MOST_RECORDED, MOST_RECORDED_BYTES, SandboxLog
from farm.upstream.settings import UpstreamSettings


def upstream_settings(server: Stdio, options: Options) -> UpstreamSettings:
    """Blocks. Raises FarmError."""
    settings, paths = server.upstream or UpstreamSettings(), list(map(Path, options.upstream))
    if options.record:
        if not server.allow_hosts:
            raise FarmError("--record saves what real hosts answer, so it needs --allow-host HOST.")
        if Path(options.record).resolve() in map(Path.resolve, paths):
            raise FarmError("--record would replace a file that is given as --upstream. Name another.")
        files.check_writable([Path(options.record)])
        settings = replace(settings, records=True)
    if paths:
        from farm.upstream.source_files import read_sources

        settings = replace(settings, sources=read_sources(paths, options.seed))
    return settings


def save_recording(options: Options, log: SandboxLog, redact: Redactor) -> list[tuple[str, str]]:
    """Returns a warning for what it lacks."""
    if not options.record:
        return []
    if not log.recorded:
        return [
            (
                "not-recorded",
                f"No allowed host answered an HTTP request, so {options.record} was not written.",
            )
        ]
    from farm.upstream.har_writing import write_har

    write_har(Path(options.record), log.recorded.values(), redact)
    if log.is_recording_full:
        most = f"{MOST_RECORDED:,} distinct requests or {MOST_RECORDED_BYTES >> 20} MiB"
        return [("not-recorded", f"A recording holds {most}, and later ones were left out.")]
    return []
