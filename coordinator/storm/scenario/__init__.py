"""Scenarios: a file that says what to call, how, and what must hold."""

from coordinator.storm.scenario.binding import bind_scenario
from coordinator.storm.scenario.format import json_schema
from coordinator.storm.scenario.reading import Scenario, read_scenario
from coordinator.storm.scenario.starter import starter_scenario

__all__ = ["Scenario", "bind_scenario", "json_schema", "read_scenario", "starter_scenario"]
