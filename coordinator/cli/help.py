"""Help in panels, as plain text. Drawing it with rich would take as long as all the rest of --help."""

from collections import defaultdict
from typing import Any

from typer.core import TyperCommand

from coordinator.cli.flags import CREDENTIALS, FARM, REPORTS, TARGET

_SERVER = "--stdio --http --config --bearer-env --allow-writes --allow-host --tool --args"
_GATES = "--threshold-p95-ms --max-error-rate"
EVERYDAY = {
    "storm": f"{_SERVER} --duration-secs --concurrency --rate --users {_GATES} --json --html".split(),
    "capacity": f"{_SERVER} --by {_GATES} --json --html".split(),
    "fuzz": f"{_SERVER} --duration-secs --instrument --fail-on --baseline --json --html".split(),
}
"""By command, the flags that come before its examples and its panels."""
_LAST_PANELS = (REPORTS, TARGET, CREDENTIALS, FARM, "Options")


class GroupedCommand(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", *(_shown_as(each) for each in self.params if each.param_type_name == "argument")]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        arguments, flags = [], {}
        for parameter in self.get_params(ctx):
            if parameter.param_type_name == "argument":
                arguments.append((_shown_as(parameter), getattr(parameter, "help", None) or ""))
            else:
                flags[parameter.opts[0]] = parameter
        _write_panel(formatter, "Arguments", arguments)
        everyday = [flags.pop(name).get_help_record(ctx) for name in EVERYDAY.get(self.name or "", ())]
        _write_panel(formatter, "Everyday", everyday)
        if self.epilog:  # Unwrapped, so that an example can be copied.
            formatter.write_paragraph()
            for line in filter(None, self.epilog.splitlines()):
                formatter.write(f"  {line}\n" if line.startswith("gauntlet-farm") else f"{line}\n")
        panels = defaultdict(list)
        for flag in flags.values():
            panels[getattr(flag, "rich_help_panel", None) or "Options"].append(flag.get_help_record(ctx))
        for title in (*(title for title in panels if title not in _LAST_PANELS), *_LAST_PANELS):
            _write_panel(formatter, title, panels[title])

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        """It stands among the options."""


def _write_panel(formatter: Any, title: str, records: list[Any]) -> None:
    if records:
        with formatter.section(title):
            formatter.write_dl(records, col_max=26)


def _shown_as(argument: Any) -> str:
    return str(argument.metavar or argument.name.upper())
