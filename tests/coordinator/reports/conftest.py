import pytest
from msgspec.structs import replace

from coordinator.reports import files
from coordinator.reports.common import RunWarning, Server, SkippedTool
from coordinator.reports.storm.report import CapacityReport, ErrorKind, Gate, StormReport
from tests.support import ROOT

SAMPLES = ROOT / "tests" / "samples"


@pytest.fixture
def storm():
    return files.read_report(SAMPLES / "storm-1.json", "storm", StormReport)


@pytest.fixture
def capacity():
    return files.read_report(SAMPLES / "capacity-1.json", "capacity", CapacityReport)


@pytest.fixture
def named(storm):
    """Makes a storm in which a server chose `name` for everything that it can."""

    def make(name):
        return replace(
            storm,
            verdict=name,
            server=Server(name, name, name, "stdio"),
            tools=[replace(storm.tools[0], tool=name), storm.tools[1]],
            gates=[Gate("p95_ms", name, 1, 2, False)],
            errors=[ErrorKind(name, 1, name, name)],
            skipped_tools=[SkippedTool(name, name)],
            warnings=[RunWarning("all-calls-refused", name)],
        )

    return make
