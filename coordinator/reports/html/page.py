"""Filling a template. Every value passes through `printable` and is escaped, and the page may load nothing."""

import base64
import hashlib
import shlex
from collections.abc import Sequence
from importlib.resources import files

import jinja2
from markupsafe import Markup

from coordinator.reports import tables, text
from coordinator.reports.common import Exit
from coordinator.reports.fuzz import tables as fuzz_tables
from coordinator.reports.fuzz.report import FuzzReport
from coordinator.reports.html.charts import Chart
from coordinator.reports.storm.report import CapacityReport, StormReport
from farm import __version__

_MOST_CHARACTERS = 4000


def render(
    name: str, report: StormReport | CapacityReport | FuzzReport, charts: Sequence[Chart], **values: object
) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "assets"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        ms=text.milliseconds,
        per_second=text.per_second,
        percent=text.percent,
        plural=text.plural,
        shell=shlex.join,
        shorten=text.shorten,
        number="{:,.12g}".format,
    )
    library = files("plotly") / "package_data" / "plotly.min.js"
    sources = [library, files(__package__) / "assets" / "charts.js"] if charts else []
    scripts = [Markup(source.read_text(encoding="utf-8")) for source in sources]
    page = environment.get_template(f"{name}.html").render(
        report=report,
        outcome=Exit(report.exit_code).name.lower(),
        charts=charts,
        tables=tables,
        fuzz_tables=fuzz_tables,
        scripts=scripts,
        policy=_policy(scripts),
        version=__version__,
        **values,
    )
    return page.encode()


def _shown(value: object) -> object:
    if isinstance(value, Markup) or not isinstance(value, str):
        return value
    return text.printable(text.shorten(value, _MOST_CHARACTERS), keep_lines=True)


def _policy(scripts: Sequence[str]) -> str:
    """Only our own scripts run. Styles must be open, since the chart library writes its own."""
    digests = (base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in scripts)
    allowed = " ".join(f"'sha256-{digest}'" for digest in digests) or "'none'"
    return (
        f"default-src 'none'; script-src {allowed}; style-src 'unsafe-inline'; img-src data:; "
        "base-uri 'none'; form-action 'none'"
    )
