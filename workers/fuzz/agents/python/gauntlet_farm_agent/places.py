"""Which package or project a source file belongs to, in terms that hold on any launch and machine."""

import linecache
import os
import re
import sys
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

_START = os.getcwd()
_NOBODYS = (os.path.dirname(os.__file__) + os.sep, os.path.dirname(os.path.dirname(__file__)) + os.sep)
_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg", ".git")
_LONGEST_CODE = 200
_TESTS = re.compile(r"tests?|testing|test_.*|.*_test\.py|conftest\.py|examples?|__pycache__|\..*")


class SourceFile(NamedTuple):
    unit: str
    """An installed package's name, or a project's folder, which starts with a dot."""
    name: str
    path: str


@cache
def place_of(filename: str) -> SourceFile | None:
    """None for the standard library, launcher scripts, and code that comes from no file."""
    if filename.startswith("<"):
        return None
    folder, base = os.path.split(os.path.normpath(os.path.join(_START, filename)))
    if installed_in := _installed_in(folder):
        name = os.path.relpath(os.path.join(folder, base), installed_in)
        return SourceFile(name.split(os.sep)[0], name, os.path.join(folder, base))
    if (folder + os.sep).startswith(_NOBODYS) or folder == os.path.dirname(sys.executable):
        return None
    path = os.path.realpath(os.path.join(folder, base))
    if not os.path.isfile(path):
        return None
    project = os.path.relpath(_project_of(os.path.dirname(path)), _START)
    return SourceFile(os.path.join(".", project), os.path.relpath(path, _START), path)


def site(place: SourceFile, line: int, function: str) -> dict[str, object]:
    code = linecache.getline(place.path, line).strip()[:_LONGEST_CODE]
    return {"file": place.name, "path": place.path, "line": line, "function": function, "code": code}


def loaded() -> Iterator[tuple[str, SourceFile]]:
    """Each with its module's `__file__`."""
    for module in list(sys.modules.values()):
        # Asking a lazy module for an attribute would load it.
        is_module = issubclass(type(module), type(sys))
        filename = object.__getattribute__(module, "__dict__").get("__file__") if is_module else None
        if isinstance(filename, str) and not filename.endswith(".so") and (place := place_of(filename)):
            yield filename, place


def with_their_packages(places: list[SourceFile]) -> set[SourceFile]:
    """Adds the modules that have not been imported, which are code that never ran."""
    found = set(places)
    for package in {os.path.dirname(p.path) for p in places if not p.path.endswith("__init__.py")}:
        for folder, folders, names in os.walk(package):
            if "__init__.py" not in names:
                folders.clear()
                continue
            folders[:] = [name for name in folders if not _TESTS.fullmatch(name)]
            sources = (name for name in names if name.endswith(".py") and not _TESTS.fullmatch(name))
            found.update(filter(None, (place_of(os.path.join(folder, name)) for name in sources)))
    return found


@cache
def _installed_in(folder: str) -> str | None:
    parent, base = os.path.split(folder)
    if base in ("site-packages", "dist-packages"):
        return folder
    on_the_path = folder in sys.path[1:] and os.path.isdir(folder)  # As after `pip install --target`.
    if on_the_path and any(name.endswith(".dist-info") for name in os.listdir(folder)):
        return folder
    return _installed_in(parent) if base else None


@cache
def _project_of(folder: str) -> str:
    above = folder
    while above != os.path.dirname(above):
        if any(os.path.exists(os.path.join(above, name)) for name in _PROJECT_FILES):
            return above
        above = os.path.dirname(above)
    imported_from = (os.path.realpath(os.path.join(_START, entry)) for entry in sys.path)
    return min((e for e in imported_from if (folder + os.sep).startswith(e + os.sep)), default=folder)
