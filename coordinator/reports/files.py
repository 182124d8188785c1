"""Report files: checked before a run, written whole or not at all, and read back."""

import os
import secrets
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeVar

import msgspec

from coordinator.reports.common import FORMAT, Record
from farm import jsontext
from farm.errors import FarmError

STANDARD_OUTPUT = Path("-")
MAX_REPORT_BYTES = 256 << 20

R = TypeVar("R", bound=Record)


def check_writable(paths: Iterable[Path | None]) -> None:
    """Finds a bad path before the run, and leaves any file that is there untouched."""
    given = [path for path in paths if path]
    for path in given:
        if sum(os.path.realpath(other) == os.path.realpath(path) for other in given) > 1:
            raise FarmError(f"Cannot write {path}: it is named for two reports.")
        try:
            if path == STANDARD_OUTPUT:
                continue
            if path.is_dir():
                raise FarmError(f"Cannot write {path}: it is a directory.")
            if path.exists() and not os.access(path, os.W_OK):
                raise FarmError(f"Cannot write {path}: Permission denied.")
            if not _is_stream(path):
                draft = _draft_of(path)
                draft.touch()
                draft.unlink()
        except FileNotFoundError:
            raise FarmError(f"Cannot write {path}: there is no such directory.") from None
        except OSError as error:
            raise FarmError(f"Cannot write {path}: {error.strerror}.") from None


def write(path: Path, content: bytes) -> None:
    try:
        if path == STANDARD_OUTPUT:
            sys.stdout.buffer.write(content)
            sys.stdout.flush()
        elif _is_stream(path):
            path.write_bytes(content)
        else:
            draft = _draft_of(path)
            try:
                with draft.open("xb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
                draft.replace(os.path.realpath(path))
            finally:
                draft.unlink(missing_ok=True)
    except OSError as error:
        raise FarmError(f"Cannot write {path}: {error.strerror}.") from None


def to_json(report: Record) -> bytes:
    return jsontext.dumps(_plain(report), indent=2) + b"\n"


def read_bytes(path: Path, what: str, limit: int) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise FarmError(f"Cannot read the {what} {path}: {error.strerror}.") from None
    if len(content) > limit:
        raise FarmError(f"The {what} {path} is over the limit of {limit >> 20} MiB.")
    return content


def read_report(path: Path, kind: str, report_type: type[R]) -> R:
    return read_any_report(path, {kind: report_type})


def read_any_report(path: Path, by_kind: Mapping[str, type[R]]) -> R:
    content = read_bytes(path, "report", MAX_REPORT_BYTES)
    try:
        value = jsontext.loads(content)
    except ValueError as error:
        problem = f"is cut short, or is not JSON: {error}" if content.strip() else "is empty"
        raise FarmError(f"The report {path} {problem}.") from None
    if not isinstance(value, dict) or not isinstance(value.get("kind"), str) or "format" not in value:
        raise FarmError(f"{path} is not a report that --json wrote.")
    if value["kind"] not in by_kind:
        kind = " or ".join(by_kind)
        raise FarmError(f"{path} is a {value['kind'][:40]} report, and a {kind} report is needed.")
    if value["format"] != FORMAT:
        raise FarmError(f"{path} has format {value['format']!r:.20}, and this release reads format {FORMAT}.")
    try:
        return msgspec.convert(value, by_kind[value["kind"]])
    except ValueError as error:
        raise FarmError(f"The report {path} is damaged: {error}.") from None


def _plain(value: object) -> object:
    """Unlike msgspec's own conversion, this leaves a HugeNumber whole."""
    if isinstance(value, msgspec.Struct):
        return {name: _plain(getattr(value, name)) for name in value.__struct_fields__}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return value


def _is_stream(path: Path) -> bool:
    """A device or a pipe, which must be written to and not replaced."""
    return (path.exists() and not path.is_file()) or path.parent in (Path("/dev"), Path("/dev/fd"))


def _draft_of(path: Path) -> Path:
    return Path(os.path.realpath(path)).with_name(f".gauntlet-farm-{secrets.token_hex(4)}.tmp")
