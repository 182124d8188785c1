"""A reply is judged against what its tool gave when it worked. The labels are model-labelled."""

import itertools
import json

import pytest

from farm.meaning.rate_limits import is_rate_limit
from tests.workers.learn.functions import FunctionServer, Refusal, reached

RECORD = '{"city": "Oslo", "degrees": 21}'
FORECAST = "Sunny, 21 C"


async def judge_after(*replies):
    server, turns = FunctionServer(), itertools.cycle(replies)
    server.tool(lambda: next(turns), "get_it")
    learned = await server.learn(is_for_load=True)
    assert reached(learned) == {"get_it"}
    return lambda text: learned.error_text.in_text(text, tool="get_it", sent={}) is not None


@pytest.mark.parametrize("worked", [RECORD, FORECAST, "Sunny", "Your files:\n- a.md\n- b.md"])
@pytest.mark.parametrize(
    "failure",
    [
        "Request timed out",
        "503 Service Unavailable",
        '{"error":"timeout","request_id":"r-81"}',
        "{'error': 'The extension is not available'}",
        "The store is locked, try again. Nothing was saved.",
        "Zeitüberschreitung der Anfrage",
        "Veuillez réessayer plus tard",
        '{"fallo": "tiempo agotado"}',
        "サーバーが混み合っています",
    ],
)
async def test_a_notice_of_trouble_in_place_of_what_worked_is_an_error(worked, failure):
    assert (await judge_after(worked))(failure)


@pytest.mark.parametrize("worked", [RECORD, FORECAST])
@pytest.mark.parametrize("failure", ["The hamsters are on strike", "Palvelu ei vastaa"])
async def test_a_sentence_in_place_of_data_is_an_error_in_any_words(worked, failure):
    assert (await judge_after(worked))(failure)


@pytest.mark.parametrize(
    ("worked", "later"),
    [
        ([FORECAST], "Heavy rain and wind, -3 C"),
        (["Sunny"], "Leicht bewölkt"),
        (["idle"], "busy"),
        (["3 jobs waiting"], "The queue is empty"),
        (["Build 12 on main: passed"], "Build 13 on main: failed"),
        ([RECORD], '{"city": "Oslo", "degrees": 3, "alert": "Roads unavailable"}'),
        ([RECORD], '{"city": "Oslo"}'),
        (['[{"id": 1}]'], "[]"),
        (['[{"id": 1}]'], "Keine Einträge vorhanden"),
        (["✅ Walk the dog"], "❌ Buy milk"),
        (["Fortune favours the bold", "Look before you leap", "Haste makes waste"], "Fall down, try again"),
        ([FORECAST, "Light rain expected"], "Fog until noon"),
    ],
)
async def test_data_that_varies_is_no_error(worked, later):
    assert not (await judge_after(*worked))(later)


@pytest.mark.parametrize(
    "data",
    [
        "Mean squared error: 0.0312",
        "Fehler: 0,03",
        "Refunds cannot be issued after 30 days.",
        "A receipt is required for refunds.",
        "❌ Buy milk\n✅ Walk the dog",
        "Invalid index check: none were found.\nBloat check: none was found.",
        "Connection timeout: 30 s",
        "0 failed requests",
    ],
)
async def test_weak_words_from_the_start_are_data(data):
    assert not (await judge_after(data))(data)


async def test_weak_words_count_where_they_are_about_the_call_or_the_server():
    server = FunctionServer()
    server.tool(lambda topic: "Refunds cannot be issued after 30 days.", "get_policy")
    server.tool(lambda colour: "That colour cannot be mixed here.", "get_paint")
    server.tool(lambda: "Invalid API key", "get_quota")
    server.tool(lambda: "❌ No repository is open", "get_status")
    assert reached(await server.learn()) == {"get_policy"}


@pytest.mark.parametrize(
    "words",
    [
        "Error: could not connect to the database",
        "Die Datenbank ist nicht erreichbar",
        "No se pudo conectar con el servidor",
        "数据库连接超时",
    ],
)
async def test_an_outage_is_not_trusted_as_data_because_a_miss_is_refused_properly(words):
    server = FunctionServer()
    server.tool(lambda: json.dumps([{"id": "r-1001"}]), "list_reports")

    @server.tool
    def get_report(report_id):
        if report_id != "r-1001":
            raise Refusal("Unknown report")
        return words

    learned = await server.learn()
    assert reached(learned) == {"list_reports"} and learned.error_text.in_text(words, tool="get_report")


@pytest.mark.parametrize("words", ["Zu viele Anfragen", "Demasiadas solicitudes", "请求过于频繁"])
def test_a_rate_limit_is_known_in_other_languages(words):
    assert is_rate_limit(words, succeeded=True)
