"""Follows only a server's exceptions, from when it is up. So one launch both finds its own code and watches it."""

from collections.abc import Sequence

from farm.client import Tool
from workers.fuzz.instrument.link import AgentLink, OwnCode
from workers.fuzz.instrument.messages import Activity
from workers.fuzz.instrument.observer import Observer
from workers.fuzz.instrument.own_code import choose_own_code, search_for_tools

_ANSWER_SECS = 2.0


class ExceptionObserver(Observer):
    def __init__(self, tools: Sequence[Tool]) -> None:
        super().__init__(OwnCode())
        self.works = False
        self._tools = tools
        self._found: OwnCode | None = None

    async def attach(self, link: AgentLink) -> bool:
        self._link, self.works = link, False
        if await link.wait_for_greeting():
            self._found = self._found or choose_own_code(
                await search_for_tools(link, self._tools), fall_back=True
            )
            if self._found:
                await link.watch(self._found.units)
                await link.settle()
                self.works = not link.problem
        return self.works

    async def look(self, *, busy: bool) -> Activity:
        assert self._link
        return (
            Activity()
            if busy
            else Activity(raised=(await self._link.take(_ANSWER_SECS, coverage=False)).raised)
        )
