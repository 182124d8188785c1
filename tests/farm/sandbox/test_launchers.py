"""npx, uvx and `uv run` from an empty cache, with a registry of the test's own."""

import functools
import io
import json
import os
import shutil
import sys
import tarfile
import threading
import zipfile
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from farm.client import ConnectError
from tests.farm.sandbox.launching import ran

IN_NODE = '#!/usr/bin/env node\nrequire("fs").writeFileSync("trace", ""); console.log(process.argv[2])'
IN_PYTHON = "import sys\ndef main():\n    open('trace', 'w'); print(sys.argv[1])\n"
PROJECT = '[project]\nname = "mine"\nversion = "1"\nrequires-python = ">=3"\ndependencies = ["tiny"]\n'
SCRIPT = '# /// script\n# dependencies = ["tiny"]\n# ///\nimport tiny; tiny.main()\n'


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    folder = tmp_path_factory.mktemp("registry")
    server = ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=folder)
    )
    url = f"http://127.0.0.1:{server.server_port}"
    package = {"name": "tiny", "version": "1.0.0", "bin": {"tiny": "main.js"}}
    with tarfile.open(folder / "tiny.tgz", "w:gz") as archive:
        for name, text in {"package.json": json.dumps(package), "main.js": IN_NODE}.items():
            (entry := tarfile.TarInfo(f"package/{name}")).size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    versions = {"1.0.0": package | {"dist": {"tarball": f"{url}/tiny.tgz"}}}
    (folder / "tiny").write_text(
        json.dumps({"name": "tiny", "dist-tags": {"latest": "1.0.0"}, "versions": versions})
    )
    (folder / "simple" / "tiny").mkdir(parents=True)
    with zipfile.ZipFile(folder / "simple/tiny/tiny-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", IN_PYTHON)
        wheel.writestr("tiny-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n")
        wheel.writestr(
            "tiny-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        wheel.writestr("tiny-1.0.dist-info/entry_points.txt", "[console_scripts]\ntiny = tiny:main\n")
        wheel.writestr("tiny-1.0.dist-info/RECORD", "")
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield url
    server.shutdown()


@pytest.fixture
def launch(registry, sandbox_method, tmp_path):
    for name in ("home", "work"):
        (tmp_path / name).mkdir()
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path / "home"), "npm_config_registry": registry}
    env |= {
        "UV_DEFAULT_INDEX": f"{registry}/simple",
        "UV_PYTHON": sys.executable,
        "npm_config_audit": "false",
    }

    async def launch(command):
        if not shutil.which(command.split()[0]):
            pytest.skip(f"needs {command.split()[0]}")
        where = {"cwd": str(tmp_path / "work"), "env": env, "inherit_env": False}
        return await ran(*command.split(), "hello", sandbox=sandbox_method, **where)

    return launch


@pytest.mark.parametrize(
    ("command", "files"),
    [
        ("npx -y tiny@latest", {}),
        ("uvx -q tiny@latest", {}),
        ("uv tool run --from tiny==1.0 tiny", {}),
        ("uv --directory . run tiny", {"pyproject.toml": PROJECT}),
        ("uv run --with tiny tiny", {}),
        ("uv run script.py", {"script.py": SCRIPT}),
    ],
)
async def test_it_is_installed_outside_and_runs_only_inside(launch, command, files, tmp_path):
    for name, text in files.items():
        (tmp_path / "work" / name).write_text(text)
    output, log = await launch(command)
    assert (output, log.connections) == ("hello\n", {})
    assert f"{tmp_path}/work/trace" in log.paths["created"] and not log.paths["refused"]
    assert not (tmp_path / "work" / "trace").exists()


async def test_a_package_that_does_not_exist_is_named(launch):
    with pytest.raises(ConnectError, match=r"(?s)npx could not install it.*missing"):
        await launch("npx -y missing")
