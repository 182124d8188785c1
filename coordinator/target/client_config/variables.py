"""The references to variables that clients expand in an entry's values."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from coordinator.reports.files import read_text
from farm.errors import FarmError

_REFERENCE = re.compile(r"\$\{([^{}]+)\}|\$([A-Za-z_]\w*)")
_OPENCODE_REFERENCE = re.compile(r"\{(env|file):([^}]+)\}")
_MAX_FILE_BYTES = 1 << 20


@dataclass(frozen=True, slots=True)
class Expander:
    syntax: Literal["none", "braces", "braces-or-bare", "opencode"]
    workspace: Path
    folder: Path = Path()
    """That of the config file."""

    def __call__(self, text: str, *, for_a_shell: bool = False) -> str:
        """`for_a_shell` leaves an unset `$VAR` as it is, since the command may be `sh -c`."""

        def value_of(match: re.Match[str]) -> str:
            if match[1]:
                return self._braced(match[1])
            if self.syntax == "braces" or (for_a_shell and match[2] not in os.environ):
                return match[0]
            return variable(match[2])

        if self.syntax == "opencode":
            return _OPENCODE_REFERENCE.sub(self._env_or_file, text)
        return text if self.syntax == "none" else _REFERENCE.sub(value_of, text)

    def _env_or_file(self, match: re.Match[str]) -> str:
        if match[1] == "env":
            return variable(match[2])
        return read_text(
            self.folder / os.path.expanduser(match[2]), "referenced file", _MAX_FILE_BYTES
        ).strip()

    def _braced(self, reference: str) -> str:
        known = {"workspaceFolder": str(self.workspace), "workspaceFolderBasename": self.workspace.name}
        known |= {"userHome": str(Path.home()), "pathSeparator": os.sep, "/": os.sep}
        if reference in known:
            return known[reference]
        if reference.startswith("input:"):
            name = re.sub(r"\W", "_", reference.removeprefix("input:")).upper()
            if name not in os.environ:
                raise FarmError(
                    f"an editor would ask for ${{{reference}}}. Set the variable {name} to its value."
                )
            return os.environ[name]
        name, has_default, default = reference.removeprefix("env:").partition(":-")
        return (os.environ.get(name) or default) if has_default else variable(name)


def variable(name: str) -> str:
    if name not in os.environ:
        raise FarmError(f"it uses the variable {name}, which is not set.")
    return os.environ[name]
