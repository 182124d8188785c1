"""A program that imports Ray, runs a storm, starts a Ray of its own, and runs another."""

import json
import logging
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

import psutil
import ray
import uvloop

from coordinator.run.context import Run
from coordinator.run.events import IntervalMerged
from coordinator.storm.job import run_storm
from coordinator.storm.options import StormOptions
from farm.client import Http


class Onlooker:
    def __init__(self):
        self.seen = {}

    def __call__(self, event):
        if isinstance(event, IntervalMerged):
            listening = [socket for socket in psutil.net_connections() if socket.status == psutil.CONN_LISTEN]
            self.seen["listens on"] = sorted({each.laddr.ip.removeprefix("::ffff:") for each in listening})
            [raylet] = [process for process in psutil.process_iter() if process.name() == "raylet"]
            self.seen["auth"] = raylet.environ().get("RAY_AUTH_MODE")


def storm(listener=None):
    run = Run(Http(sys.argv[1]), StormOptions(actors=2, requests=50, rate=40), listener)
    with ThreadPoolExecutor(1) as thread:
        return {"calls": thread.submit(lambda: uvloop.run(run_storm(run))).result().total.count}


@ray.remote(num_cpus=0)
class Own:
    def answer(self):
        return True


environment, onlooker = dict(os.environ), Onlooker()
found = {"only imported": storm(onlooker) | onlooker.seen | {"left running": ray.is_initialized()}}
found["environment kept"] = environment == os.environ
with tempfile.TemporaryDirectory(dir="/tmp") as folder:
    ray.init(
        include_dashboard=False, logging_level=logging.ERROR, object_store_memory=10**8, _temp_dir=folder
    )
    own = Own.remote()
    found["its own"] = storm() | {"its actor answers": ray.get(own.answer.remote())}
    ray.shutdown()
print(json.dumps(found))
