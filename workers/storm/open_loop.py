"""The open loop: calls go out when they are due, however the server is doing."""

from collections.abc import Callable

from farm.client import Failure
from farm.client.transport import clock
from workers.storm.alarm import new_alarm
from workers.storm.delta import Drop
from workers.storm.dispatcher import NEVER, Caller, Crew, Dispatcher
from workers.storm.gauges import EffortGauge
from workers.storm.histogram import EXACT_BELOW
from workers.storm.schedule import NANOS, Schedule, Shard

_BATCH = 64  # Then replies are read, so that our own backlog cannot open thousands of connections.
_NOTABLE_LAG = _MILLISECOND = 1_000_000
_SKIP_AT_LEAST = 256


class OpenLoop(Dispatcher):
    """A call that cannot go out yet waits as a number in the schedule, so a backlog takes no memory.

    It is dropped once it has waited as long as the timeout, or when the run is over.
    """

    def __init__(
        self,
        crew: Crew,
        start: int,
        end: int,
        timeout_secs: float,
        schedule: Schedule,
        shard: Shard,
        cap: int,
        gauge: EffortGauge,
        drop: Callable[[int, Drop], None],
    ) -> None:
        super().__init__(crew, start, end, timeout_secs)
        self._schedule, self._shard, self._cap, self._gauge, self._drop = schedule, shard, cap, gauge, drop
        self._times = schedule.times(shard, start)
        self._next_due = next(self._times, NEVER)
        self._taken = 0
        self._idle: list[Caller] = []
        self._capped = False
        self._capped_until = 0
        self._dispatching = False
        self.alarm = new_alarm(self._dispatch)

    async def run(self) -> None:
        try:
            await super().run()
        finally:
            self._next_due = NEVER
            self.alarm.close()

    def _begin(self) -> None:
        self._dispatch()

    def free(self, caller: Caller, now: int, failure: Failure | None = None) -> None:
        if failure is None and not self._capped and self._next_due != NEVER:
            self._idle.append(caller)  # The usual case: calls are still to come, so nothing else can matter.
        else:
            super().free(caller, now, failure)

    def _reuse(self, caller: Caller, failure: Failure | None) -> None:
        self._idle.append(caller)
        if self._next_due == NEVER:
            if len(self._idle) == len(self._callers):
                self._finish()
        elif self._capped and not self._dispatching:
            self._dispatch()

    def _on_stop(self) -> None:
        self._close_schedule()

    def _dispatch(self) -> None:
        now = clock()
        if self._capped:
            self._capped, self._capped_until = False, now
        if now >= self.end:
            self._skip_to(self._schedule.calls)
            self._close_schedule()
            return
        self._dispatching = True
        idle, times, due = self._idle, self._times, self._next_due
        lags = self._gauge.effort.send_lag_ms.counts
        for _ in range(_BATCH):
            if due > now:
                break
            if now - due > self._timeout:
                self._drop_overdue(due, now)
                times, due = self._times, self._next_due
                continue
            if not idle and len(self._callers) >= self._cap:
                self._capped = True
                break
            if now - due >= _NOTABLE_LAG:
                # Being late must cost little, or one stall would leave us behind for long.
                if due >= self._capped_until and (millis := (now - due) // _MILLISECOND) < EXACT_BELOW:
                    lags[millis] += 1
                else:
                    self._note_lag(due, now)
            caller = idle.pop() if idle else self._hire()
            if not caller.start(due):
                idle.append(caller)
                due = NEVER
            else:
                self._taken += 1
                due = next(times, NEVER)
        self._dispatching, self._next_due = False, due
        if due == NEVER or self.stopped:
            self._close_schedule()
        else:
            self.alarm.set(min(self.end, due + self._timeout + _NOTABLE_LAG if self._capped else due))

    def _note_lag(self, due: int, now: int) -> None:
        effort = self._gauge.effort
        if due < self._capped_until:  # Waiting for room under the cap is no fault of ours.
            effort.held_by_cap += 1
            due = self._capped_until
        if now - due >= _NOTABLE_LAG:
            effort.send_lag_ms.record((now - due) // _MILLISECOND)

    def _drop_overdue(self, due: int, now: int) -> None:
        overdue = self._schedule.calls_due_by((now - self._timeout - self.start) / NANOS)
        self._next_due = due
        if self._shard.share(overdue) - self._taken >= _SKIP_AT_LEAST:
            self._skip_to(overdue)
        else:
            self._drop(1, self._why_late())
            self._taken += 1
            self._next_due = next(self._times, NEVER)

    def _skip_to(self, number: int) -> None:
        """Drops every call of ours numbered below this, in a time that does not depend on how many."""
        if self._next_due != NEVER and not self.stopped:
            share = self._shard.share(number)
            self._drop(share - self._taken, self._why_late())
            self._taken, self._times = share, self._schedule.times(self._shard, self.start, number)
            self._next_due = next(self._times, NEVER)

    def _why_late(self) -> Drop:
        return Drop.CAP if self._next_due < self._capped_until else Drop.BEHIND

    def _close_schedule(self) -> None:
        self._next_due = NEVER
        self.alarm.clear()
        if len(self._idle) == len(self._callers):
            self._finish()
