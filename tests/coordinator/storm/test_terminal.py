import msgspec
from msgspec.structs import replace
from rich.console import Console

from coordinator.reports.common import SkippedTool
from coordinator.reports.storm.report import Gate, StormReport
from coordinator.reports.storm.terminal import storm_view
from tests.support import ROOT

SAMPLE = msgspec.json.decode((ROOT / "tests/samples/storm-1.json").read_bytes(), type=StormReport)


def shown(report):
    console = Console(width=120)
    with console.capture() as captured:
        console.print(storm_view(report))
    return captured.get()


def test_thousands_of_tools_show_as_the_worst_few():
    rows = [replace(SAMPLE.tools[0], tool=f"tool-{n}", p95_ms=n, error_rate_pct=n == 7) for n in range(2000)]
    gates = [Gate("p95_ms", f"gated-{n}", 0, n, False) for n in range(2000)]
    skipped = [SkippedTool(f"skipped-{n}", "risky") for n in range(2000)]
    text = shown(replace(SAMPLE, tools=rows, gates=gates, skipped_tools=skipped))
    assert len(text.splitlines()) < 200 and text.count("And 1,950 more") == 2
    assert text.index("tool-7 ") < text.index("tool-1999 ") and "tool-8 " not in text


def test_endless_names_are_cut():
    name = "x" * 100_000
    report = replace(
        SAMPLE, server=replace(SAMPLE.server, name=name), gates=[Gate("p95_ms", name, 0, 1, False)]
    )
    assert len(shown(report)) < 20_000
