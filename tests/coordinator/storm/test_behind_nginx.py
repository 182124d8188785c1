"""Users against two replicas of a stateful SDK server behind real nginx. Each user may hold one session."""

import contextlib
import shutil
import signal
import socket
import subprocess
from urllib.parse import urlsplit

import pytest

from tests.coordinator.storm.tenants import Books
from tests.support import outcome_of, run, serving, start, wait_until

NGINX = shutil.which("nginx") or shutil.which("/usr/sbin/nginx")
pytestmark = [pytest.mark.thorough, pytest.mark.skipif(not NGINX, reason="needs nginx")]

USERS = 24
CONFIG = """
daemon off; master_process off; pid nginx.pid; error_log error.log;
events {{}}
http {{
  access_log off; client_body_temp_path tmp; proxy_temp_path tmp;
  fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
  upstream either {{ server {a} max_fails=0; server {b} max_fails=0; }}
  upstream a_first {{ server {a} max_fails=0; server {b} backup; }}
  upstream b_first {{ server {b} max_fails=0; server {a} backup; }}
  upstream by_token {{ hash $http_authorization consistent; server {a} max_fails=0; server {b} max_fails=0; }}
  map $cookie_route $by_cookie {{ a a_first; b b_first; default either; }}
  server {{
    listen 127.0.0.1:{port};
    proxy_http_version 1.1; proxy_buffering off;
    gzip on; gzip_types application/json text/event-stream; gzip_min_length 1;
    location / {{ proxy_pass http://{pool}; }}
  }}
}}
"""


class Replicas(contextlib.ExitStack):
    def __init__(self, books):
        super().__init__()
        self.books, self.addresses, self._running = books, {}, {}

    def start(self, name):
        port = self.addresses.get(name, ":0").rpartition(":")[2]
        self._running[name] = stack = self.enter_context(contextlib.ExitStack())
        command = self.books.command("--name", name, "--port", port, "--sessions-per-user", 1)
        self.addresses[name] = urlsplit(stack.enter_context(serving(*command))).netloc

    def kill(self, name):
        self._running.pop(name).close()


@contextlib.contextmanager
def balanced(books, by):
    with Replicas(books) as replicas:
        for name in "ab":
            replicas.start(name)
        with socket.socket() as holder:
            holder.bind(("127.0.0.1", 0))
            port = holder.getsockname()[1]
        pool = {"cookie": "$by_cookie", "token": "by_token"}[by]
        (books.folder / "nginx.conf").write_text(CONFIG.format(port=port, pool=pool, **replicas.addresses))
        with subprocess.Popen([NGINX, "-p", books.folder, "-c", "nginx.conf", "-e", "error.log"]) as nginx:
            try:
                wait_until(lambda: (books.folder / "nginx.pid").exists())
                yield f"http://127.0.0.1:{port}/mcp", replicas
            finally:
                nginx.kill()


def users_of(books, url):
    return [
        *(
            "storm",
            "--cookies",
            "--http",
            url,
            "--identities",
            books.identities(USERS),
            "--users",
            USERS,
            "--ramp-secs",
            1,
        ),
        *("--think-ms", "50-150", "--tool", "whoami", "--no-learn", "--timeout-ms", 60_000, "--json", "-"),
    ]


@pytest.mark.parametrize(("by", "actors"), [("token", 1), pytest.param("cookie", 3, marks=pytest.mark.ray)])
def test_our_counts_equal_the_servers_own(tmp_path, by, actors):
    books = Books(tmp_path)
    with balanced(books, by) as (url, replicas):
        scrapes = [
            word for at in replicas.addresses.values() for word in ("--scrape", f"http://{at}/metrics")
        ]
        outcome = run(*users_of(books, url), *scrapes, "--duration-secs", 4, "--actors", actors)
    report, look = outcome.report, 1  # One more session looked at the server beforehand.
    assert (outcome.code, report["total"]["errors"], report["run"]["actors"]) == (0, 0, actors)
    assert report["total"]["count"] == len(books.all("call")) > USERS
    assert report["users"]["admitted"] == len(books.count("session", "user")) == USERS
    assert report["sessions"] == {"opened": USERS, "refused": 0, "lost": 0, "peak": USERS, "streams": USERS}
    assert [len(books.all(event)) for event in ("session", "list", "closed")] == [USERS + look] * 3
    assert USERS <= len(books.all("stream")) <= USERS + look
    assert books.count("call", "replica").keys() == {"a", "b"}
    assert any(point["server_rss_mb"] and point["server_open_files"] > USERS for point in report["timeline"])
    assert "key-of-" not in outcome.stdout + outcome.stderr


@pytest.mark.parametrize("by", ["cookie", "token"])
def test_a_rolling_restart_is_counted_and_timed(tmp_path, by):
    books, lost = Books(tmp_path), set()

    def everyone_calls_in_a_live_session():
        calls = [call for call in books.all("call") if call["session"] not in lost]
        return len({call["user"] for call in calls}) == USERS

    with balanced(books, by) as (url, replicas):
        process = start(*users_of(books, url), "--duration-secs", 150, "--actors", 1)
        try:
            for name in "ab":
                wait_until(everyone_calls_in_a_live_session)
                replicas.kill(name)
                lost |= {call["session"] for call in books.all("call") if call["replica"] == name}
                wait_until(everyone_calls_in_a_live_session)
                if by == "token" and name == "a":
                    break  # A replica that is back takes its tokens again, and their sessions are lost twice.
                replicas.start(name)
        finally:
            process.send_signal(signal.SIGINT)
            report = outcome_of(process).report
    sessions, interruptions = report["sessions"], report["interruptions"]
    assert sessions["lost"] == len(lost) == sum(each["sessions_lost"] for each in interruptions) > 0
    assert sessions["opened"] == USERS + len(lost) == len(books.all("session")) - 1
    assert all(each["back_after_s"] is not None for each in interruptions)
    succeeded = report["total"]["count"] - report["total"]["errors"]
    assert succeeded <= len(books.all("call")) <= report["total"]["sent"]
