import asyncio
import contextlib
import os

import pytest
import uvloop

from tests.farm.client.scripted import ENGINES, WAYS, Peer


def pytest_asyncio_loop_factories(config, item):
    return {"uvloop": uvloop.new_event_loop}


@pytest.fixture(autouse=True)
def _no_proxy(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
async def start():
    """Starts scripted servers. An exception that reaches the event loop fails the test."""
    escaped = []
    asyncio.get_running_loop().set_exception_handler(lambda loop, context: escaped.append(context))
    async with contextlib.AsyncExitStack() as stack:
        yield lambda *given, **options: stack.enter_async_context(Peer(*given, **options))
    assert not escaped


@pytest.fixture(params=WAYS)
async def peer(request, start):
    return await start(request.param)


@pytest.fixture(params=ENGINES)
async def http(request, start):
    return await start(request.param)


@pytest.fixture
async def stdio(start):
    return await start("stdio")
