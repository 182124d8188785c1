"""Memory or child processes that grow with every session or call."""

from collections.abc import Iterator

from workers.fuzz.execute.growth import Growth
from workers.fuzz.execute.transcript import Transcript
from workers.fuzz.oracles.rule import Rule, SeenOnce, warning_rule
from workers.fuzz.oracles.symptom import Contracts, Symptom
from workers.fuzz.spec.sections import LIFECYCLE, SESSIONS

LEAK = Rule(
    name="leak",
    severity="medium",
    title="grew with each session or call",
    section=LIFECYCLE,
    http_section=SESSIONS,
    advice="Free what a call or a session holds when it ends, end its child processes, and bound caches and histories.",
    shared_from=1,
    seen_once=SeenOnce.WARNING,
    traceable=False,
    levels_off=True,
)
UNFILLED_CACHE = warning_rule(
    name="unfilled-cache",
    title="grew with each new argument, as a cache does, and had not levelled off when the probe ended",
    section=LIFECYCLE,
    advice="Check that the cache has a limit, or run a soak test.",
    traceable=False,
)
NOT_MEASURED = warning_rule(
    name="leaks-not-checked",
    title="was not checked for leaks, since its memory cannot be measured from here",
    section=LIFECYCLE,
    advice="That takes a server on this machine, outside any container, JVM or .NET runtime.",
    http_advice=(
        "That takes a server on a loopback port, outside any container, JVM or .NET runtime, and the right to see "
        "which process has the port: root on macOS. Or use --stdio."
    ),
)

_ROWS = 8


def leaks(transcript: Transcript, contracts: Contracts) -> Iterator[Symptom]:
    for growth in transcript.growths:
        step = growth.step
        each = "Each session" if step.action == "churn" else f"Each call of {step.calls or step.method}"
        each += f" on {growth.revision}" * (growth.revision != transcript.revision)
        if not growth.footprints:
            if transcript.serving:
                yield Symptom(NOT_MEASURED, "no process", f"The server {NOT_MEASURED.title}")
        elif growth.leaks_children:
            yield Symptom(LEAK, "children", f"{each} leaves a child process behind", _table(growth))
        elif growth.may_be_a_cache:
            yield Symptom(
                UNFILLED_CACHE, "memory", f"{each} with a new argument takes more memory", _table(growth)
            )
        elif leaked := growth.leaked_bytes_each:
            yield Symptom(
                LEAK, "memory", f"{each} leaves about {leaked / 1024:,.1f} KiB behind", _table(growth)
            )


def _table(growth: Growth) -> str:
    wanted = (growth.repeats * row / _ROWS for row in range(_ROWS + 1))
    rows = dict.fromkeys(min(growth.footprints, key=lambda each: abs(each.repeats - n)) for n in wanted)
    return "\n".join(
        f"After {each.repeats:,}: {each.memory_bytes / 2**20:.1f} MiB, {each.children} child processes"
        for each in rows
    )
