import asyncio

from farm.client import Failure, Kind
from farm.client.transport import clock
from farm.redaction import Redactor
from workers.storm.closed_loop import ClosedLoop
from workers.storm.dispatcher import NEVER
from workers.storm.recorder import Recorder


class Distant:
    """A crew of one, whose calls each take a round trip of 20 ms to end."""

    sent = 0

    def __init__(self, outcomes):
        self._outcomes = iter(outcomes)
        self.recorder = Recorder([], Redactor(), 5, False)

    def hire(self, dispatcher):
        self._dispatcher = dispatcher
        return self

    def start(self, due):
        self.sent, outcome = clock(), next(self._outcomes, None)
        if outcome:
            failure = None if outcome == "ok" else Failure(Kind.CONNECT, "refused")
            asyncio.get_running_loop().call_later(0.02, self._dispatcher.free, self, self.sent, failure)
        return bool(outcome)

    def expire(self, now):
        return None

    def cut_short(self):
        pass


async def test_pauses_double_however_slowly_calls_fail_and_a_success_resets_them():
    pauses = []

    class Watched(ClosedLoop):
        def _pause_after(self, caller, failure):
            pauses.append(super()._pause_after(caller, failure))
            return pauses[-1]

    await Watched(Distant(["no", "no", "no", "no", "ok", "no"]), clock(), NEVER, 5, 1).run()
    assert pauses == [0.002, 0.004, 0.008, 0.016, 0.002]
