"""What the README and the docs tell a reader to run."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)


@pytest.mark.ray
@pytest.mark.thorough
@pytest.mark.parametrize("block", blocks(ROOT / "README.md", "console"), ids=lambda block: block.split()[2])
def test_the_readmes_commands_end_as_shown(block, tmp_path):
    command, *shown = block.strip().splitlines()
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(
        command.removeprefix("$ "), shell=True, capture_output=True, text=True, cwd=tmp_path, env=env
    )
    assert done.stdout.splitlines()[-1] == shown[-1], done.stdout + done.stderr


def test_make_demo_is_the_readmes_storm():
    command = blocks(ROOT / "README.md", "console")[0].splitlines()[0].removeprefix("$ ")
    assert f"$(BIN)/{command}\n" in (ROOT / "Makefile").read_text()


@pytest.mark.parametrize(
    "code", blocks(ROOT / "docs" / "library.md", "python"), ids=["jobs", "client", "schema"]
)
def test_the_librarys_examples_run(code, tmp_path):
    (tmp_path / "example.py").write_text(code)
    runner = ["-m", "pytest", "-q"] if "def test_" in code else []
    done = subprocess.run(
        [sys.executable, *runner, "example.py"], capture_output=True, text=True, cwd=tmp_path
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]
