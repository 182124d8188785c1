"""Help in groups, as plain text. Drawing it with rich would take as long as all the rest of --help."""

from collections import defaultdict
from typing import Any

from typer.core import TyperCommand


class GroupedCommand(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        groups = defaultdict(list)
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                default = "Arguments" if parameter.param_type_name == "argument" else "Options"
                groups[getattr(parameter, "rich_help_panel", None) or default].append(record)
        for title, records in groups.items():
            with formatter.section(title):
                formatter.write_dl(records, col_max=26)

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        """Unwrapped, so that an example can be copied."""
        if self.epilog:
            formatter.write_paragraph()
            for line in filter(None, self.epilog.splitlines()):
                formatter.write(f"  {line}\n" if line.startswith("gauntlet-farm") else f"{line}\n")
