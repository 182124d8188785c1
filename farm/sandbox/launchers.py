"""npx, uvx and `uv run` download a server before they start it, which they cannot do in the sandbox.

So that half runs first, outside it, just as the user's command would run it. Each launch is then offline.
"""

import os
import re
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import replace

from farm.sandbox.launch import Launch, LaunchFailed

_NPM_OFFLINE = {
    "npm_config_offline": "true",
    "npm_config_logs_dir": os.devnull,
    "npm_config_update_notifier": "false",
}
_UV_OFFLINE = {"UV_OFFLINE": "1", "UV_NO_SYNC": "1"}
# npm runs install scripts and the server itself through this, and says which it is.
_SHELL_BUT_FOR_THE_SERVER = '#!/bin/sh\n[ "$npm_lifecycle_event" = npx ] || exec /bin/sh "$@"\n'
_OPTION_WITH_VALUE = re.compile(r"^ +(?:(-\w), )?(--[\w-]+) <", re.M)
_NOTHING = ("python", "-I", "-S", "-c", "")
_PATIENCE_SECS = 600
_installed: set[tuple[str, ...]] = set()


def offline_settings(launch: Launch) -> dict[str, str]:
    """The variables for a launcher, which say that `install` has been done. Empty for any other command."""
    program, *words = launch.command
    name = os.path.basename(program)
    if name == "npx" or (name == "npm" and words[:1] in (["exec"], ["x"])):
        return _NPM_OFFLINE
    return _UV_OFFLINE if name == "uvx" or (name == "uv" and "run" in words) else {}


def installed(launch: Launch) -> Launch:
    """Blocks. The same launch, with nothing left to download. Raises LaunchFailed."""
    settings = offline_settings(launch)
    if settings.items() <= launch.environment.items():
        return launch
    if (key := (launch.directory, *launch.command)) not in _installed:
        (_install_with_npm if settings is _NPM_OFFLINE else _install_with_uv)(launch)
        _installed.add(key)
    return replace(launch, environment={**launch.environment, **settings})


def _install_with_npm(launch: Launch) -> None:
    with tempfile.TemporaryDirectory() as folder:
        with open(shell := os.path.join(folder, "shell"), "w") as file:
            file.write(_SHELL_BUT_FOR_THE_SERVER)
        os.chmod(shell, 0o700)
        # As a flag, it outranks a script-shell in any setting.
        at = 1 if os.path.basename(launch.command[0]) == "npx" else 2
        words = [word for word in launch.command[at:] if not word.startswith(("--script-shell=", "--shell="))]
        _run(launch, [*launch.command[:at], f"--script-shell={shell}", *words])


def _install_with_uv(launch: Launch) -> None:
    words = list(launch.command)
    is_uvx = os.path.basename(words[0]) == "uvx"
    start = 1 if is_uvx else words.index("run") + 1
    is_tool = is_uvx or "tool" in words[:start]
    described = _run(launch, [*words[:start], "--help"])
    take_a_value = {name for names in _OPTION_WITH_VALUE.findall(described) for name in names}
    end = start
    while end < len(words) and words[end].startswith("-"):
        end += 1 + (words[end] in take_a_value)
    if end >= len(words):
        return
    options, program = [word for word in words[start:end] if word not in ("-m", "--module", "--")], words[end]
    if is_tool and not any(word.partition("=")[0] == "--from" for word in options):
        options += ["--from", program]
    elif not is_tool and (program.endswith(".py") or {"-s", "--script"} & set(options)):
        options = [word for word in options if word not in ("-s", "--script")]
        if _has_own_dependencies(launch, [*words[:start], *options], program):
            options += ["--no-project", "--with-requirements", program]
    _run(launch, [*words[:start], *options, *_NOTHING])


def _has_own_dependencies(launch: Launch, words: Sequence[str], script: str) -> bool:
    moved = re.search(r"\0--directory[\0=]([^\0]+)", "\0".join(words))
    try:
        with open(os.path.join(launch.directory, moved[1] if moved else "", script), "rb") as source:
            return b"# /// script" in source.read()
    except OSError:
        return False


def _run(launch: Launch, command: Sequence[str]) -> str:
    try:
        done = subprocess.run(
            command,
            env=launch.environment,
            cwd=launch.cwd,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_PATIENCE_SECS,
        )
    except subprocess.TimeoutExpired:
        raise LaunchFailed(f"{command[0]} did not install it within {_PATIENCE_SECS} s") from None
    if done.returncode:
        raise LaunchFailed(f"{command[0]} could not install it:\n{done.stderr.strip()[-2000:]}")
    return done.stdout
