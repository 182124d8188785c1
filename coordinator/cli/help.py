"""Help in groups, as plain text. Drawing it with rich would take as long as all the rest of --help."""

from collections import defaultdict
from typing import Any

from typer.core import TyperCommand


class GroupedCommand(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", *(_shown_as(each) for each in self.params if each.param_type_name == "argument")]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        groups = defaultdict(list)
        for parameter in self.get_params(ctx):
            if parameter.param_type_name == "argument":
                groups["Arguments"].append((_shown_as(parameter), getattr(parameter, "help", None) or ""))
            elif record := parameter.get_help_record(ctx):
                groups[getattr(parameter, "rich_help_panel", None) or "Options"].append(record)
        for title, records in groups.items():
            with formatter.section(title):
                formatter.write_dl(records, col_max=26)

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        """Unwrapped, so that an example can be copied."""
        if self.epilog:
            formatter.write_paragraph()
            for line in filter(None, self.epilog.splitlines()):
                formatter.write(f"  {line}\n" if line.startswith("gauntlet-farm") else f"{line}\n")


def _shown_as(argument: Any) -> str:
    return str(argument.metavar or argument.name.upper())
