"""Crashes and hangs."""

from farm.client import Kind
from workers.fuzz.oracles.symptom import Symptom
from workers.fuzz.oracles.traces import last_words, read_trace
from workers.fuzz.transcript import Exchange, Transcript

# After a lost connection, a reply this late has waited for a new process on the same listening socket.
_RESTART_SECS = 0.1


def outage(transcript: Transcript) -> Symptom | None:
    if transcript.exit:
        return _exited(transcript, transcript.exit)
    late = [e for e in transcript.exchanges if _failed_by(e, Kind.TIMEOUT) and e.reply_is_due]
    check = transcript.check
    silent = check is not None and _failed_by(check, Kind.TIMEOUT)
    if late or silent:
        return Symptom(
            "hang", "", _describe_hang(transcript, late, silent), transcript.stderr, stalls_all=silent
        )
    if check is None:
        return None
    lost = [e for e in transcript.exchanges if _failed_by(e, Kind.CONNECTION_LOST)]
    if not transcript.serving or (lost and (check.secs > _RESTART_SECS or check.status in (400, 404))):
        failure = (lost[0] if lost else check).failure
        said = failure.message if failure else check.text
        return Symptom("crash", "", "The server stopped serving", f"{said}\n{transcript.stderr}".strip())
    return None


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


def _failed_by(exchange: Exchange, kind: Kind) -> bool:
    return exchange.failure is not None and exchange.failure.kind == kind
