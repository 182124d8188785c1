import sys

from farm.client import Stdio
from farm.client.process import ServerProcess
from farm.sandbox.log import SANDBOX_LOG, SandboxLog


async def ran(*command, **target):
    """What it printed, and the log of its sandbox."""
    output, log = bytearray(), SandboxLog()
    SANDBOX_LOG.set(log)
    process = await ServerProcess.start(Stdio(list(map(str, command)), **target), output.extend, lambda: None)
    await process.exited.wait()
    said = process.stderr_since()
    await process.stop()
    assert process.returncode == 0, said
    return output.decode(), log


async def launched(script, *words, **target):
    """What a shell script printed, and what it changed."""
    output, log = await ran("/bin/sh", "-c", script, "sh", *words, **target)
    return output, list(log.changes())


async def in_python(code, **target):
    return await ran(sys.executable, "-I", "-S", "-c", f"import errno, os, socket\n{code}", **target)
