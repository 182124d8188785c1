"""The revisions of MCP that the client speaks, newest first."""

from farm.errors import FarmError

MODERN = "2026-07-28"
LEGACY = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
REVISIONS = (MODERN, *LEGACY)


def check_revision(revision: str | None) -> None:
    if revision is not None and revision not in REVISIONS:
        raise FarmError(f"Unknown protocol revision {revision!r}. Known: {', '.join(REVISIONS)}.")
