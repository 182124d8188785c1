import sys

import pytest

from farm.client import Stdio, Tool
from tests.coordinator.fuzz.planted_runs import found, fuzz
from tests.support import SERVERS
from workers.fuzz.cases.subjects import Subject

BOARD = Stdio([sys.executable, str(SERVERS / "board.py")])


@pytest.mark.thorough
async def test_hidden_repeated_and_delayed_faults_are_one_finding_each():
    report = await fuzz(BOARD, checks=["arguments"])
    assert found(report) == [
        ("move_card", "internal-error"),
        ("read_doc", "injection"),
        ("sync", "crash"),
        ("tag", "internal-error"),
    ]
    other_seed = await fuzz(BOARD, checks=["arguments"], tools=["tag"], seed=7)
    assert [f.fingerprint for f in other_seed.findings] == [
        f.fingerprint for f in report.findings if f.tool == "tag"
    ]


@pytest.mark.parametrize(
    ("tool", "reads"),
    [
        (Tool("read_file", {}), True),
        (Tool("open_file", {}), False),
        (Tool("read_file", {}, read_only=False), False),
        (Tool("read_url", {"properties": {"output_path": {}}}), False),
        (Tool("view_page", {}, description="Saves a picture of it"), False),
    ],
)
def test_only_a_plain_reader_gets_a_path_that_a_write_would_damage(tool, reads):
    assert Subject.of_tool(tool).read_only is reads
