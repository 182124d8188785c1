"""Machines made of Linux namespaces, with no route out. All that runs on one ends with it."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests import support

RAY = str(Path(sys.executable).parent / "ray")
KNOWN = [sys.executable, str(support.SERVERS / "known.py")]
HEAD, FAR = "10.77.0.1", "10.77.0.2"

# It outlives its input and ignores TERM. Each launch notes what it was given, in the folder $NOTES.
STUBBORN = [
    "sh",
    "-c",
    'trap "" TERM; { pwd; env; } > "$(mktemp "$NOTES/XXXXXX")"; "$@"; sleep 300',
    "stubborn",
    *support.MOCK,
]

_DOOMED_FORK = """
import os, sys
if "--mode=proxy" in sys.orig_argv:
    os.register_at_fork(after_in_child=lambda: os.path.exists({doom!r}) and (os.remove({doom!r}), os._exit(1)))
"""

_GET = "import sys, urllib.request as web; print(web.urlopen(sys.argv[1]).read().decode())"


class Node:
    def __init__(self, beside=None, clock_ahead_secs=0):
        self.clock_ahead_secs = clock_ahead_secs
        as_root = os.geteuid() == 0
        # Two nodes need one user namespace, for a link to be made between them.
        user = [] if as_root else ["--user", "--preserve-credentials"]
        first = ["nsenter", f"--target={beside.init.pid}", *user] if beside else []
        spaces = ["--net", "--pid", "--mount-proc", "--time", f"--monotonic={clock_ahead_secs}"]
        spaces += [] if as_root or beside else ["--map-root-user"]
        try:
            self._holder = subprocess.Popen(
                [*first, "unshare", *spaces, "--fork", "sh", "-c", "ip link set lo up && echo up && read _"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
        except FileNotFoundError as error:
            pytest.skip(f"Namespaces cannot be made here: {error}")
        if (said := self._holder.stdout.readline().strip()) != "up":
            self.close()
            pytest.skip(f"Namespaces cannot be made here: {said}")
        [self.init] = psutil.Process(self._holder.pid).children()
        self.enter = ["nsenter", f"--target={self.init.pid}", *user, "--net", "--pid", "--mount", "--time"]
        self.env = {}

    def close(self):
        self._holder.communicate()

    def prefix(self, cwd=support.ROOT):
        return [*self.enter, "env", f"--chdir={cwd}"]

    def execute(self, *command, env=None):
        done = subprocess.run(
            [*self.prefix(), *map(str, command)],
            env=os.environ | self.env | (env or {}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=150,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def start(self, command, *words, env=None, cwd=support.ROOT, under=()):
        """Starts `gauntlet-farm`, in a process group of its own."""
        prefix = [*self.prefix(cwd), "setsid", *under]
        return support.start(
            command, "--quiet", "--json", "-", *words, env=self.env | (env or {}), prefix=prefix
        )

    def run(self, *words, **options):
        return support.outcome_of(self.start(*words, **options))

    def serving(self, *flags):
        return support.serving(*self.prefix(), *KNOWN, *flags)

    def stats(self, url):
        return json.loads(self.execute(sys.executable, "-c", _GET, url, env={"no_proxy": "*"}))

    def calls(self, url):
        return sum(self.stats(url)["calls"].values())

    def processes(self, naming=""):
        """Those that run here, and have `naming` in their command."""
        found, here = [], os.readlink(f"/proc/{self.init.pid}/ns/pid")
        for process in psutil.process_iter():
            with contextlib.suppress(OSError, psutil.Error):
                # A sandboxed server has a namespace of its own, within ours.
                if process != self.init and (
                    os.readlink(f"/proc/{process.pid}/ns/pid") == here or self.init in process.parents()
                ):
                    command = " ".join(process.cmdline())
                    found += [process] if command and naming in command else []
        return found

    def actors(self):
        return self.processes("ray::GauntletFarm")


def coordinator_of(started):
    [coordinator] = support.wait_until(psutil.Process(started.pid).children)
    return coordinator


def warnings_of(outcome):
    return {warning["code"]: warning["message"] for warning in outcome.report["warnings"]}


def users_project(folder):
    """A folder whose packages have the names of ours."""
    for name in ("farm", "workers", "coordinator"):
        (folder / name).mkdir(parents=True)
        (folder / name / "__init__.py").write_text(f"raise SystemExit('the wrong {name} was imported')")
    return folder


class Cluster:
    """Two nodes of two CPUs each, with token auth. The far one's monotonic clock is days ahead."""

    def __init__(self, head, far, folder):
        self.head, self.far, self.nodes = head, far, (head, far)
        self.address = f"{HEAD}:6379"
        self.folder = folder
        self.far_path = folder / "far-path"
        """First on the far node's Python path."""
        self.far_path.mkdir()
        (head_path := folder / "head-path").mkdir()
        self.doom = head_path / "doom"
        """If it exists, the next server that the head forks for a ray:// client dies, and takes it along."""
        (head_path / "sitecustomize.py").write_text(_DOOMED_FORK.format(doom=str(self.doom)))
        (folder / "ray_bootstrap_config.yaml").write_text("{}")
        head.execute("ip", "link", "add", "wire", "type", "veth", "peer", "name", "peer")
        # From outside the head's PID namespace, in which the far node cannot be named.
        outside = [word for word in head.enter if word not in ("--pid", "--mount")]
        subprocess.run(
            [*outside, "ip", "link", "set", "peer", "netns", str(far.init.pid), "name", "wire"], check=True
        )
        for node, address in ((head, HEAD), (far, FAR)):
            node.execute("sh", "-c", f"ip address add {address}/24 dev wire && ip link set wire up")
            # Ray finds its own address by the default route. This one leads to the other node and no further.
            node.execute("ip", "route", "add", "default", "dev", "wire")
            node.env = {
                "HOME": str(folder),
                "RAY_TMPDIR": str(folder),
                "RAY_USAGE_STATS_ENABLED": "0",
                "RAY_AUTH_MODE": "token",
                "RAY_AUTH_TOKEN": "c1" * 32,
                "RAY_worker_niceness": "0",
                "GRPC_ENABLE_FORK_SUPPORT": "0",  # Or the head's forks also fail when no test asks for it.
                "no_proxy": "*",
            }
        start = [RAY, "start", "--num-cpus=2", "--object-store-memory=100000000"]
        head.execute(
            *start,
            "--head",
            f"--node-ip-address={HEAD}",
            "--ray-client-server-port=10001",
            env={"PYTHONPATH": str(head_path)},
        )
        far.execute(
            *start,
            f"--address={self.address}",
            f"--node-ip-address={FAR}",
            f"--temp-dir={folder}/far",
            env={"PYTHONPATH": str(self.far_path)},
        )

    @contextlib.contextmanager
    def serving(self, *flags):
        """One URL, at which each node finds a server of its own. So each node's load is known apart."""
        with self.head.serving(*flags) as url, self.far.serving(*flags, "--port", url.split(":")[2][:-4]):
            yield url

    @contextlib.contextmanager
    def cut(self):
        self.head.execute("ip", "link", "set", "wire", "down")
        try:
            yield
        finally:
            self.head.execute("sh", "-c", "ip link set wire up && ip route replace default dev wire")
