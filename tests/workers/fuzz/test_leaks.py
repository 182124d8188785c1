"""A leak is growth that is steady to the end, and more than the runtime keeps of its own accord."""

import itertools

import psutil
import pytest

from farm.client import Http, Stdio
from tests.coordinator.fuzz.planted_runs import LEGACY, fuzz, planted, runner_at
from tests.support import PYTHON_SDK, TYPESCRIPT_V1, case, serving, serving_case
from workers.fuzz.cases.steps import Case, Step
from workers.fuzz.execute.growth import Footprint, Growth

# KiB gained with each repeat, in twenty equal stretches, on correct servers built on the TypeScript SDKs.
V8_SESSIONS = (336, 348, 122, 135, 126, 72, -1, -3, -4, 19, 101, -9, -5, 24, -19, 0, 111, 120, 125, 131)
V8_CALLS = (33, 20, 8, 15, -23, -1, 7, 9, 12, 12, -38, 0, 7, 12, 10, -28, 0, 1, 9, 12)


def growth(kib_each, stretch, lazily, **more):
    sizes = itertools.accumulate((int(kib * 1024 * stretch) for kib in kib_each), initial=70 << 20)
    footprints = [Footprint(number * stretch, size, 0) for number, size in enumerate(sizes)]
    return Growth(Step("churn"), LEGACY, footprints, lazily, **more)


@pytest.mark.parametrize(("curve", "stretch"), [(V8_SESSIONS, 50), (V8_CALLS, 670)])
def test_a_heap_that_warms_up_is_no_leak_wherever_the_measuring_ends(curve, stretch):
    assert not any(growth(curve[:end], stretch, True).leaked_bytes_each for end in range(3, len(curve) + 1))


def test_a_leak_shows_through_such_a_heap():
    leaked = growth([kib + 32 for kib in V8_CALLS], 670, True).leaked_bytes_each
    assert 28 < leaked / 1024 < 36


@pytest.mark.parametrize(
    ("curve", "more", "leaks"),
    [
        ([2.5] * 20, {}, True),
        ([0.5] * 20, {}, False),
        ([8] * 14 + [0] * 6, {}, False),
        ([40 / number for number in range(1, 21)][:8] + [1.2] * 12, {}, False),
        ([2.5] * 20, {"keeps_sessions": True}, False),
    ],
    ids=["steady", "tiny", "a full cache", "slowing", "sessions that time out"],
)
def test_small_growth_in_python(curve, more, leaks):
    assert bool(growth(curve, 50, False, **more).leaked_bytes_each) is leaks


async def churn(*flags, **step):
    with planted("http", "--protocol", LEGACY, *flags) as target:
        async with runner_at(target.url, LEGACY) as runner:
            return await runner.run(Case((Step("churn", "tools/list", **step),), "session", "sessions"))


@pytest.mark.parametrize(("flags", "leaks"), [((), []), (("--fault", "leaks-children"), ["children"])])
async def test_a_few_sessions_show_child_processes(flags, leaks):
    result = await churn(*flags, count=3, secs=150)
    assert result.transcript.growths[0].repeats == 15
    assert [symptom.signature for symptom in result.symptoms] == leaks


async def test_sessions_too_slow_to_measure_are_not_taken_for_a_pass():
    result = await churn("--fault", "leaks-children", secs=1e-9)
    assert result.symptoms == () and "too slow" in result.transcript.unfinished


async def test_a_server_whose_process_cannot_be_seen_gets_a_warning(monkeypatch):
    def denied(kind):
        raise psutil.AccessDenied

    monkeypatch.setattr("psutil.net_connections", denied)
    with serving_case("small-session-leak") as url:
        report = await fuzz(Http(url), checks=["concurrency"], timeout_ms=20_000)
    assert ([warning.code for warning in report.warnings], report.exit_code) == (["leaks-not-checked"], 0)


@pytest.fixture
def unhurried(monkeypatch):
    """So that the verdict rests on counts, however busy the machine is."""
    monkeypatch.setattr("workers.fuzz.cases.probes.leaks._OVERTIME_SECS", 80)


@pytest.mark.thorough
@pytest.mark.usefixtures("unhurried")
async def test_a_few_kib_for_each_call():
    report = await fuzz(Stdio(case("leaks-per-call")), checks=["concurrency"], timeout_ms=20_000)
    assert [finding.description.partition(" about ")[0] for finding in report.findings] == [
        "Each call of search leaves"
    ]


@pytest.mark.thorough
@pytest.mark.usefixtures("unhurried")
@pytest.mark.parametrize(
    ("name", "kinds"), [("small-session-leak", ["leak"]), ("crash-hides-leak", ["crash", "leak"])]
)
async def test_leaks_for_each_session(name, kinds):
    with serving_case(name) as url:
        report = await fuzz(Http(url), iterations=5, timeout_ms=20_000, restart_wait_secs=0)
    assert [finding.kind for finding in report.findings] == kinds


@pytest.mark.thorough
@pytest.mark.parametrize("command", [PYTHON_SDK, TYPESCRIPT_V1], ids=["python", "node"])
async def test_the_official_sdks_do_not_leak(command):
    with serving(*command, "--http", 0) as url:
        report = await fuzz(Http(url), checks=["concurrency"], tools=["echo"], timeout_ms=20_000)
    assert report.findings == [] and "leaks-not-checked" not in [warning.code for warning in report.warnings]


@pytest.mark.thorough
@pytest.mark.usefixtures("unhurried")
@pytest.mark.parametrize(
    ("name", "kinds", "warnings"),
    [("bounded-cache", [], []), ("cache-of-pages", [], ["unfilled-cache"]), ("endless-cache", ["leak"], [])],
)
async def test_a_cache_is_a_leak_only_if_it_cannot_be_filled(name, kinds, warnings):
    report = await fuzz(Stdio(case(name)), checks=["concurrency"], timeout_ms=20_000)
    assert ([each.kind for each in report.findings], [each.code for each in report.warnings]) == (
        kinds,
        warnings,
    )
