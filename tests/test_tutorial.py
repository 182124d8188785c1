"""The tutorial, followed as a reader would."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT


@pytest.mark.thorough
@pytest.mark.timeout(600)
def test_each_command_prints_what_the_tutorial_shows(tmp_path):
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    env["COLUMNS"] = "300"  # pytest's workers inherit 80, at which the lines to look for would wrap.
    server, status = tmp_path / "server.py", 0
    for language, block in re.findall(
        r"^```(\w+)\n(.*?)^```", (ROOT / "docs/tutorial.md").read_text(), re.S | re.M
    ):
        if language == "python":
            server.write_text(block)
        elif language == "diff":
            old, new = (line[1:] for line in block.splitlines())
            server.write_text(server.read_text().replace(old, new))
        for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", block, re.M):
            line = f"(exit {status}); {command}"
            done = subprocess.run(line, shell=True, capture_output=True, text=True, cwd=tmp_path, env=env)
            status = done.returncode
            expected = (re.escape(line).replace("…", ".*") for line in shown.splitlines() if line != "…")
            assert re.search("^" + r"\n(?:.*\n)*?".join(expected) + "$", done.stdout, re.M), done
    assert sorted(path.name for path in tmp_path.iterdir()) == ["fuzz.json", "server.py"]
