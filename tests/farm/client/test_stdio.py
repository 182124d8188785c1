"""The quirks of pipes, and making sure that a launched server ends."""

import asyncio
import random
import subprocess
import sys
import tracemalloc

import pytest

from farm.client import Kind, Stdio
from farm.client.process import STDERR_KEPT_BYTES, ServerProcess
from farm.protocol.limits import MAX_MESSAGE_BYTES
from tests.farm.client.scripted import encoded, failure_of, until
from tests.support import is_running, wait_until

STUBBORN = 'trap "" TERM; sleep 60 & echo $$ $! > "$0.new"; mv "$0.new" "$0"; wait'


def in_shell(script, stdio):
    return Stdio(["sh", "-c", script, "sh", *stdio.target().command])


async def test_noise_on_stdout_is_heard_as_stray(stdio):
    noise = [b"Server ready!", b'{"level":"info","method":"GET","id":7}', b"\xff\xfe", b"[1]", b"42"]
    stdio.on["tools/call"] = lambda h: h.write(
        b"\n".join([*noise, b"", b" \r", encoded(h.result()) + b"\r\n"])
    )
    async with stdio.client(in_shell('printf "\\357\\273\\277"; exec "$@"', stdio)) as client:
        strays = []
        client.session.transport.on_stray = strays.append
        assert (await client.call_tool("t")).ok
    assert strays == noise
    assert [heard.method for heard in stdio.heard] == ["server/discover", "tools/call"]


async def test_garbage_never_loses_the_reply_after_it(stdio):
    rng = random.Random(1)
    pieces = [
        b"{",
        b"}",
        b"[",
        b"]",
        b'"id":',
        b'"result":',
        b'"method":',
        b'"',
        b"1",
        b",",
        b"\n",
        b"\0",
        b"\xff",
    ]
    stdio.on["tools/call"] = lambda h: b"".join(rng.choices(pieces, k=60)) + b"\n" + encoded(h.result())
    async with stdio.client() as client:
        for _ in range(200):
            assert (await client.call_tool("t")).ok


async def test_a_flood_on_stderr_blocks_nothing_and_only_its_end_is_kept(stdio):
    flood = in_shell('head -c 20000000 /dev/zero >&2; echo last >&2; exec "$@"', stdio)
    async with stdio.client(flood) as client:
        kept = client.process.stderr_since()
    assert len(kept) == STDERR_KEPT_BYTES and kept.endswith("last\n")


async def test_a_last_reply_without_a_line_end_counts(stdio):
    stdio.on["tools/call"] = lambda heard: (heard.write(encoded(heard.result())), heard.writer.close())
    async with stdio.client() as client:
        assert (await client.call_tool("t")).ok
        failure = await failure_of(client.call_tool("t"))
    assert (failure.kind, failure.message) == (Kind.SERVER_EXITED, "the server exited with status 3")


async def test_a_line_far_over_the_limit_takes_bounded_memory(stdio):
    async def answer(heard):
        heard.write(b'{"jsonrpc":"2.0","id":%d,"result":"' % heard.id)
        await heard.pour(b"x" * (1 << 20), 80)
        return b'"}'

    stdio.on["tools/call"] = answer
    async with stdio.client() as client:
        tracemalloc.start()
        try:
            assert (await failure_of(client.call_tool("t"))).kind == Kind.TOO_LARGE
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    assert peak < 1.5 * MAX_MESSAGE_BYTES


async def launch(script, marker):
    process = await ServerProcess.start(
        Stdio(["sh", "-c", script, str(marker)]), lambda chunk: None, lambda: None
    )
    await until(marker.exists)
    return process


async def test_a_stubborn_server_and_its_child_are_killed(tmp_path):
    process = await launch(STUBBORN, marker := tmp_path / "pids")
    await process.stop(grace_secs=0.05)
    assert process.returncode == -9
    await until(lambda: not any(is_running(int(pid)) for pid in marker.read_text().split()))


async def test_a_server_behind_a_wrapper_gets_time_to_clean_up(tmp_path):
    server = 'trap \'sleep 0.1; echo clean > "$0"; exit\' TERM; : > "$0"; sleep 60 & wait'
    process = await launch(f"({server}) & read _", marker := tmp_path / "state")
    await process.stop(grace_secs=2)
    assert marker.read_text() == "clean\n"


async def test_a_cancelled_connect_ends_the_server(stdio, tmp_path):
    marker = tmp_path / "pid"
    target = Stdio(
        ["sh", "-c", 'echo $$ > "$0.new"; mv "$0.new" "$0"; exec cat 3>&1 > /dev/null', str(marker)]
    )
    connecting = asyncio.create_task(stdio.client(target).connect())
    await until(marker.exists)
    connecting.cancel()
    with pytest.raises(asyncio.CancelledError):
        await connecting
    assert not is_running(int(marker.read_text()))


def test_the_server_ends_even_when_we_are_killed(tmp_path):
    program = (
        "import asyncio, sys; from farm.client import Stdio; from farm.client.process import ServerProcess\n"
        "async def main():\n"
        "    await ServerProcess.start(Stdio(sys.argv[1:]), print, print); print(flush=True); await asyncio.sleep(60)\n"
        "asyncio.run(main())"
    )
    marker = tmp_path / "pids"
    command = [sys.executable, "-c", program, "sh", "-c", STUBBORN, marker]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as ours:
        ours.stdout.readline()
        wait_until(marker.exists)
        ours.kill()
    wait_until(lambda: not any(is_running(int(pid)) for pid in marker.read_text().split()), timeout=20)
