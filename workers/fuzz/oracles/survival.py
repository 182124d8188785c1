"""Crashes and hangs."""

from farm.client import Kind
from workers.fuzz.oracles.symptom import NO_REPLY, Symptom
from workers.fuzz.oracles.traces import last_words, read_trace
from workers.fuzz.transcript import Exchange, Transcript

_REPLACED = "its process ended, and was replaced"


def outage(transcript: Transcript) -> Symptom | None:
    if transcript.exit:
        return _exited(transcript, transcript.exit)
    late = [e for e in transcript.exchanges if e.failed_by(Kind.TIMEOUT) and e.reply_is_due]
    check = transcript.check
    silent = check is not None and check.failed_by(Kind.TIMEOUT)
    if late or silent:
        return Symptom(
            "hang", "", _describe_hang(transcript, late, silent), transcript.stderr, stalls_all=silent
        )
    return _stopped(transcript) if check or transcript.replaced else None


def _stopped(transcript: Transcript) -> Symptom | None:
    """A check races with the server's supervisor, so one that passes does not acquit a lost connection."""
    check = transcript.check
    lost = [e for e in transcript.exchanges if e.failed_by(Kind.CONNECTION_LOST)]
    forgotten = lost and check and check.status in (400, 404)
    if not transcript.serving or forgotten:
        summary, unproven = "The server stopped serving", False
    elif any(exchange.dropped for exchange in lost):
        summary, unproven = NO_REPLY, True
    else:
        return None
    failure = next((e.failure for e in (*lost, check) if e and e.failure), None)
    said = failure.message if failure else check.text if check and not transcript.replaced else _REPLACED
    return Symptom("crash", "", summary, f"{said}\n{transcript.stderr}".strip(), unproven=unproven)


def _exited(transcript: Transcript, how: str) -> Symptom:
    sent = [exchange.params for exchange in transcript.exchanges]
    trace = read_trace(transcript.stderr) or last_words(transcript.stderr, [p.get("arguments") for p in sent])
    summary = how[0].upper() + how[1:]
    if trace is None:
        return Symptom("crash", "", summary, transcript.stderr)
    return Symptom(
        "crash", trace.signature, f"{summary}: {trace.headline}", trace.excerpt, trace.in_framework
    )


def _describe_hang(transcript: Transcript, late: list[Exchange], silent: bool) -> str:
    if not late:
        return "The server stopped answering"
    if len(late) > 1 or late[0].step.action == "start":
        return f"{len(late)} of {len(transcript.exchanges)} overlapping calls got no reply"
    assert late[0].failure
    return late[0].failure.message.capitalize() + (", nor to any later request" if silent else "")
