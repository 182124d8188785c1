import asyncio

import pytest
import uvloop

from farm.client.transport import clock
from workers.storm.alarm import SpinningAlarm, new_alarm


@pytest.mark.parametrize("make", [new_alarm, SpinningAlarm])
def test_it_rings_once_for_each_setting_and_never_early(make):
    async def main():
        rung = asyncio.Queue()

        def ring():
            alarm.clear()
            rung.put_nowait(clock())

        alarm = make(ring)
        for wait in (-1000, 0, 300_000, 1_500_000, 7_000_000):
            alarm.set(due := clock() + wait)
            assert await rung.get() >= due
        alarm.set(clock() + 1_000_000)
        alarm.clear()
        await asyncio.sleep(0.02)
        assert rung.empty()
        alarm.close()

    uvloop.run(main())
