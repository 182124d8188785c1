"""Public MCP servers at pinned releases, and a way to run them confined. Linux only.

    python -m tests.bench.public_servers install [NAME...]
    python -m tests.bench.public_servers run NAME storm --duration-secs 2

They are installed in `GAUNTLET_FARM_SERVERS`, for the Python that `GAUNTLET_FARM_SERVER_PYTHON` names or else
this one. A run can write only to a scratch folder, and has no network.
"""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tests.support import COMMAND, ROOT

FOLDER = Path(os.environ.get("GAUNTLET_FARM_SERVERS", Path.home() / ".cache" / "gauntlet-farm" / "servers"))
PYTHON = os.environ.get("GAUNTLET_FARM_SERVER_PYTHON", sys.executable)


@dataclass(frozen=True)
class PublicServer:
    packages: str
    """`name==version` from PyPI, or `name@version` from npm. The first is the server."""
    command: str
    """`{work}` is the working directory."""
    files: str = ""
    """A shell script that makes a user's files. The server's own programs are on its PATH."""
    database: str = ""
    """A shell command that starts one, in the same confinement."""
    flags: str = ""

    @property
    def package(self):
        return self.packages.split()[0]


def _python(code):
    return f"python -c '{code}'"


_NOTES = (
    "mkdir -p notes; printf '# Plans\\n\\nCall the bank. #todo\\n' > notes/plans.md; echo milk > list.txt"
)
_CODE = "printf 'def greet(name):\\n    return name\\n' > app.py"
_REPOSITORY = f"""
    git config --global user.name Owner; git config --global user.email owner@example.invalid
    git init -q -b main; {_CODE}; git add .; git commit -qm First
    echo '# Unfinished' >> app.py; echo draft > draft.txt"""
_LETTER = _python(
    'import docx; d = docx.Document(); d.add_heading("To the bank"); d.add_paragraph("Dear bank");'
    'd.save("to-the-bank.docx")'
)
_BUDGET = _python(
    'import openpyxl; b = openpyxl.Workbook(); b.active.append(["item", "cost"]);'
    'b.active.append(["rent", 900]); b.save("budget.xlsx")'
)
_SLIDES = _python(
    'import pptx; p = pptx.Presentation(); p.slides.add_slide(p.slide_layouts[0]); p.save("talk.pptx")'
)
_CUSTOMERS = (
    'import {0}; c = {0}.connect("shop.db"); c.execute("create table customers(id integer, name text)");'
    'c.execute("insert into customers values (1, ?)", ["Ada"]); c.commit()'
)
_TASK = {"id": "task-1", "title": "Call", "description": "The bank", "done": False, "approved": False}
_REQUEST = {"requestId": "req-1", "originalRequest": "Errands", "tasks": [_TASK], "completed": False}
_TASKS = f"mkdir ~/Documents; echo '{json.dumps({'requests': [_REQUEST]})}' > ~/Documents/tasks.json"

WITHOUT_AN_API = {
    "word": PublicServer("office-word-mcp-server==1.1.11", "word_mcp_server", _LETTER),
    "git": PublicServer("mcp-server-git==2026.10.19", "mcp-server-git --repository {work}", _REPOSITORY),
    "sqlite": PublicServer(
        "mcp-server-sqlite==2025.4.25 mcp==1.30.*",
        "mcp-server-sqlite --db-path shop.db",
        _python(_CUSTOMERS.format("sqlite3")),
    ),
    "taskmanager": PublicServer("@kazuph/mcp-taskmanager@1.1.1", "mcp-taskmanager", _TASKS),
    "time": PublicServer("mcp-server-time==2026.10.19", "mcp-server-time --local-timezone UTC"),
    "fetch": PublicServer("mcp-server-fetch==2025.4.7 mcp==1.26.*", "mcp-server-fetch"),
    "excel": PublicServer("excel-mcp-server==2.2.2", "excel-mcp-server stdio", _BUDGET),
    "powerpoint": PublicServer("office-powerpoint-mcp-server==2.0.7 mcp==1.30.*", "ppt_mcp_server", _SLIDES),
    "memory": PublicServer(
        "@modelcontextprotocol/server-memory@2026.8.31",
        "env MEMORY_FILE_PATH={work}/memory.jsonl mcp-server-memory",
        """echo '{"type":"entity","name":"Ada","entityType":"person","observations":["Sings"]}' > memory.jsonl""",
    ),
    "filesystem": PublicServer(
        "@modelcontextprotocol/server-filesystem@2026.8.31", "mcp-server-filesystem {work}", _NOTES
    ),
    "text-editor": PublicServer("mcp-text-editor==1.0.2 mcp==1.30.*", "mcp-text-editor", _NOTES),
    "obsidian": PublicServer(
        "obsidian-mcp@1.0.6",
        "obsidian-mcp /mnt/vault",
        f"mkdir .obsidian; echo {{}} > .obsidian/app.json; {_NOTES}",
    ),
    "duckdb": PublicServer(
        "mcp-server-duckdb==1.1.0 mcp==1.30.*",
        "mcp-server-duckdb --db-path shop.db",
        _python(_CUSTOMERS.format("duckdb")),
    ),
    "calculator": PublicServer("mcp-server-calculator==0.2.1", "mcp-server-calculator"),
    "toolkit": PublicServer("agent-toolkit-mcp-server==0.4.0 mcp==1.30.*", "agent-toolkit-mcp-server"),
    "shrimp": PublicServer("mcp-shrimp-task-manager@1.0.21", "env DATA_DIR={work} mcp-shrimp-task-manager"),
    "memory-bank": PublicServer(
        "@allpepper/memory-bank-mcp@0.2.2", "env MEMORY_BANK_ROOT={work} mcp-server-memory-bank", _NOTES
    ),
    "todo": PublicServer("mcp-todo==0.0.4 mcp==1.30.*", "mcp-todo"),
    "dates": PublicServer("time-mcp@1.0.6", "time-mcp"),
    "tree-sitter": PublicServer(
        "mcp-server-tree-sitter==0.7.0 mcp==1.30.* tree-sitter-language-pack==0.*",
        "mcp-server-tree-sitter",
        _CODE,
    ),
    "git-node": PublicServer("@cyanheads/git-mcp-server@2.15.3", "git-mcp-server", _REPOSITORY),
}
_KEY = "made-up-0123456789"
WRAPPERS = {
    "github": PublicServer(
        "@modelcontextprotocol/server-github@2025.4.8",
        f"env GITHUB_PERSONAL_ACCESS_TOKEN={_KEY} mcp-server-github",
    ),
    "slack": PublicServer(
        "@modelcontextprotocol/server-slack@2025.4.25",
        f"env SLACK_BOT_TOKEN={_KEY} SLACK_TEAM_ID=T1 mcp-server-slack",
    ),
    "notion": PublicServer("@notionhq/notion-mcp-server@2.5.2", f"env NOTION_TOKEN={_KEY} notion-mcp-server"),
    "atlassian": PublicServer(
        "mcp-atlassian==0.23.1",
        f"env JIRA_URL=https://jira.example.com JIRA_USERNAME=ada JIRA_API_TOKEN={_KEY} mcp-atlassian",
    ),
    "gitlab": PublicServer(
        "@modelcontextprotocol/server-gitlab@2025.4.25",
        f"env GITLAB_PERSONAL_ACCESS_TOKEN={_KEY} mcp-server-gitlab",
    ),
    "maps": PublicServer(
        "@modelcontextprotocol/server-google-maps@0.6.2",
        f"env GOOGLE_MAPS_API_KEY={_KEY} mcp-server-google-maps",
    ),
    "airtable": PublicServer(
        "airtable-mcp-server@1.14.0", f"env AIRTABLE_API_KEY={_KEY} airtable-mcp-server"
    ),
    "wikipedia": PublicServer("wikipedia-mcp==2.0.1", "wikipedia-mcp"),
}
WITH_A_DATABASE = {
    "redis": PublicServer(
        "redis-mcp-server==0.5.1",
        "redis-mcp-server --url redis://localhost:6379/0",
        database="redis-server --save '' --daemonize yes >&2",
        flags="--allow-host localhost:6379 --allow-writes",
    )
}
SERVERS = WITHOUT_AN_API | WRAPPERS | WITH_A_DATABASE


def install(name):
    """Returns the folder of its programs. No package's own installation script is run."""
    folder, packages = FOLDER / name, SERVERS[name].packages.split()
    from_pypi, done = "==" in packages[0], folder / "installed"
    if not done.is_file() or done.read_text().split() != packages:
        shutil.rmtree(folder, ignore_errors=True)
        if from_pypi:
            subprocess.run([PYTHON, "-m", "venv", "--without-pip", folder], check=True)
            pip = [sys.executable, "-m", "pip", "--python", folder / "bin" / "python", "install", "--quiet"]
            subprocess.run([*pip, "--only-binary", ":all:", *packages], check=True, stdout=sys.stderr)
        else:
            npm = ["npm", "install", "--silent", "--ignore-scripts", "--prefix", folder]
            subprocess.run([*npm, *packages], check=True, stdout=sys.stderr)
        done.write_text(" ".join(packages))
    return folder / ("bin" if from_pypi else "node_modules/.bin")


@dataclass(frozen=True)
class Confined:
    """One server, with a user's files in `work` and `home`. Nothing outside `scratch` can be written."""

    name: str
    scratch: Path
    namespaces: bool = True
    """Whether an ordinary user may make them. Ubuntu 24.04 and containers deny that."""

    @property
    def work(self):
        return self.scratch / "work"

    @property
    def home(self):
        return self.scratch / "home"

    @property
    def server_command(self):
        return SERVERS[self.name].command.format(work=self.work).split()

    def confine(self, *words):
        """The command that runs `words` confined."""
        path = f"{install(self.name)}:{os.environ['PATH']}"
        kept = {
            name: value for name, value in os.environ.items() if name.startswith(("GAUNTLET_", "COLUMNS"))
        }
        variables = {
            **kept,
            "PATH": path,
            "HOME": self.home,
            "TMPDIR": self.scratch / "tmp",
            "LANG": "C.UTF-8",
        }
        return [
            str(word)
            for word in (
                *("bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/run"),
                *("--tmpfs", "/tmp", "--ro-bind", ROOT, ROOT),  # A checkout may be in /tmp.
                *("--bind", self.scratch, self.scratch, "--chdir", self.work),
                *("--tmpfs", "/mnt", "--bind", self.work, "/mnt/vault"),  # For a server that shuns /tmp.
                *("--unshare-net", "--unshare-pid", "--unshare-ipc", "--die-with-parent", "--clearenv"),
                *(() if self.namespaces else ("--unshare-user", "--disable-userns")),
                *(word for variable in variables.items() for word in ("--setenv", *variable)),
                *words,
            )
        ]

    def command(self, *flags, program=COMMAND):
        """The command that runs `gauntlet-farm` with these flags against the server."""
        server = SERVERS[self.name]
        before = ("sh", "-ec", f'{server.database}; exec "$@"', "sh") if server.database else ()
        return self.confine(
            *before, program, *flags, *server.flags.split(), "--stdio", "--", *self.server_command
        )

    def run(self, *flags, program=COMMAND):
        command = self.command(*flags, "--quiet", "--json", "-", program=program)
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)

    def report(self, *flags, program=COMMAND):
        """The JSON report, or None if the run made none."""
        done = self.run(*flags, program=program)
        return json.loads(done.stdout) if done.stdout else None


@contextlib.contextmanager
def confined(name, namespaces=True):
    """A fresh scratch folder each time. `GAUNTLET_FARM_KEEP=1` keeps it, to look into."""
    scratch = Path(tempfile.mkdtemp(prefix="gf-"))
    try:
        server = Confined(name, scratch, namespaces)
        for folder in (server.work, server.home, scratch / "tmp"):
            folder.mkdir()
        subprocess.run(server.confine("sh", "-ec", SERVERS[name].files), check=True)
        yield server
    finally:
        if os.environ.get("GAUNTLET_FARM_KEEP"):
            print(f"Kept {scratch}", file=sys.stderr)
        else:
            shutil.rmtree(scratch, ignore_errors=True)


def main(words):
    match words:
        case ["install", *names] if set(names) <= set(SERVERS):
            for name in names or SERVERS:
                print(install(name), flush=True)
            return 0
        case ["run", name, *flags] if name in SERVERS:
            with confined(name) as server:
                program = os.environ.get("GAUNTLET_FARM_PROGRAM", COMMAND)
                return subprocess.run(server.command(*flags, program=program)).returncode
    return f"{__doc__}\nThe servers are {', '.join(SERVERS)}."


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
