"""Growth with every round of sessions. Caches and lazy collectors grow too, but they level off."""

from collections.abc import Iterator
from itertools import pairwise

from workers.fuzz.oracles.symptom import Contracts, Symptom
from workers.fuzz.transcript import Transcript

_FEWEST_ROUNDS = 4
_BYTES_PER_SESSION = 200 * 1024
_CHILDREN_PER_SESSION = 0.5


def growth(transcript: Transcript, contracts: Contracts) -> Iterator[Symptom]:
    footprints, sessions = transcript.footprints, transcript.sessions_per_round
    if len(footprints) < _FEWEST_ROUNDS:
        return
    children = min(after.children - before.children for before, after in pairwise(footprints)) / sessions
    memory = (
        min(after.memory_bytes - before.memory_bytes for before, after in pairwise(footprints)) / sessions
    )
    detail = f"After each round of {sessions} sessions:\n" + "\n".join(
        f"{footprint.memory_bytes / 2**20:.1f} MiB, {footprint.children} child processes"
        for footprint in footprints
    )
    if children >= _CHILDREN_PER_SESSION:
        yield Symptom("leak", "children", "Each session leaves a child process behind", detail)
    elif memory >= _BYTES_PER_SESSION:
        yield Symptom(
            "leak", "memory", f"Each session leaves {memory / 1024:,.0f} KiB or more behind", detail
        )
