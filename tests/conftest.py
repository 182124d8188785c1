import subprocess
import sys

import pytest

from farm.sandbox.probe import METHODS

# Asked of the machine, and not of our own probe: a method that we have broken must fail its tests.
CHECKS = {
    "overlay": ["unshare", "--user", "--map-root-user", "--mount", "mount", "-t", "tmpfs", "none", "/tmp"],
    "landlock": [
        sys.executable,
        "-c",
        "import ctypes; assert ctypes.CDLL(None).syscall(444, None, 0, 1) > 0",
    ],
    "seatbelt": ["sandbox-exec", "-p", "(version 1) (allow default)", "true"],
}


def skip_without(method):
    if method not in METHODS or subprocess.run(CHECKS[method], capture_output=True).returncode:
        pytest.skip(f"this machine does not allow {method}")


@pytest.fixture(scope="session")
def overlay_or_skip():
    skip_without("overlay")


@pytest.fixture(scope="session", params=METHODS)
def sandbox_method(request):
    skip_without(request.param)
    return request.param
