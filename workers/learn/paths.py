"""What kind of path an argument wants, and where a new file may go."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from farm.jsontext import Json
from farm.meaning import clues, roles
from farm.meaning.words import words
from workers.calls.templates import escape
from workers.learn.arguments import Argument, Signature


@dataclass(frozen=True, slots=True)
class PathStyle:
    signature: Signature
    folders: Sequence[str]
    """Where new files may go."""
    usual_type: str
    """The extension that most of the server's tools speak of."""

    def wants_folder(self, argument: Argument) -> bool:
        return roles.wants_folder(argument.name, argument.about, self.signature.nouns)

    def may_be_folder(self, argument: Argument) -> bool:
        return self.wants_folder(argument) or not re.search(r"(?i)file(?!s)", argument.name)

    def stated_types(self, argument: Argument) -> list[str]:
        return clues.extensions_in(f"{' '.join(words(argument.name))} {argument.about}")

    def file_types(self, argument: Argument, is_new: bool) -> list[str]:
        """The likeliest first. A tool that converts reads the usual type, and writes another."""
        tool = self.signature.tool
        about_tool = f"{' '.join(words(tool.name))} {tool.description[:300]}"
        stated = self.stated_types(argument) or clues.extensions_in(about_tool)
        if self.usual_type in stated and not is_new:
            stated.insert(0, self.usual_type)
        return list(dict.fromkeys([*stated, self.usual_type]))

    def new_paths(self, argument: Argument, name: str, is_new: bool, refusal: str) -> Iterator[str]:
        types = [*clues.extensions_in(refusal), *self.file_types(argument, is_new)][:3]
        endings = [""] if self.wants_folder(argument) else [*(f".{each}" for each in types), ""]
        folders = [escape(folder.rstrip("/")) + "/" for folder in self.folders[:2]]
        wants_absolute = clues.WANTS_ABSOLUTE.search(f"{argument.about} {refusal}")
        for ending in endings:
            for folder in (*folders, "") if wants_absolute else ("", *folders):
                yield folder + name + ending

    def absolute(self, path: Json) -> Json:
        if not self.folders or not isinstance(path, str) or path.startswith("/"):
            return path
        return f"{escape(self.folders[0].rstrip('/'))}/{path}".removesuffix("/.")
