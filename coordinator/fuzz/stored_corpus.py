"""`--corpus DIR`: a file for each entry, named by its content, so runs can share a folder and a kill spoils none."""

import hashlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import msgspec

from coordinator.reports import files
from farm import jsontext
from farm.errors import FarmError
from workers.calls import Call
from workers.calls.paths import check_path
from workers.fuzz.contract import MAX_CALLS, CorpusEntry, calls_of_format_1

FORMAT = 2
MAX_ENTRY_BYTES = 1 << 20
_NAME = re.compile(r"[0-9a-f]{16}\.json")


class _StoredCall(msgspec.Struct):
    subject: str
    arguments: dict[str, Any]
    save: dict[str, str] = {}

    def __post_init__(self) -> None:
        for path in self.save.values():
            check_path(path)


class _StoredEntry(msgspec.Struct):
    calls: Annotated[list[_StoredCall], msgspec.Meta(min_length=1, max_length=MAX_CALLS)]
    words: list[str | int | float] = []


class StoredCorpus:
    def __init__(self, folder: Path) -> None:
        """Makes the folder. Raises FarmError if it cannot be written to."""
        self._folder = folder
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            why = "it is a file, and a directory is needed" if folder.is_file() else error.strerror
            raise FarmError(f"Cannot keep the corpus in {folder}: {why}.") from None
        files.check_writable([folder / "entry.json"])

    def read(self, warn: Callable[[str], None]) -> list[CorpusEntry]:
        """Leaves out a damaged file, with a warning. Raises FarmError for one of a later format."""
        entries = []
        for path in sorted(path for path in self._folder.iterdir() if _NAME.fullmatch(path.name)):
            try:
                value = jsontext.loads(files.read_bytes(path, "corpus file", MAX_ENTRY_BYTES))
                version = value["format"]
                stored = msgspec.convert(value, _StoredEntry) if version in (1, FORMAT) else None
            except (FarmError, ValueError, LookupError, TypeError):
                warn(f"The corpus file {path} is damaged, and was left out.")
                continue
            if stored is None:
                raise FarmError(
                    f"{path} has corpus format {version!r:.20}, and this release reads formats 1 and {FORMAT}."
                )
            calls = tuple(Call(call.subject, call.arguments, save=call.save) for call in stored.calls)
            calls = calls_of_format_1(calls) if version == 1 else calls
            entries.append(CorpusEntry(calls, tuple(stored.words)))
        return entries

    def add(self, entry: CorpusEntry) -> None:
        calls = [
            {"subject": call.tool, "arguments": call.arguments} | ({"save": call.save} if call.save else {})
            for call in entry.calls
        ]
        path = self._folder / f"{hashlib.sha256(jsontext.dumps(calls)).hexdigest()[:16]}.json"
        content = jsontext.dumps({"format": FORMAT, "calls": calls, "words": entry.words}, indent=2) + b"\n"
        if not path.is_file() or path.read_bytes() != content:
            files.write(path, content)
