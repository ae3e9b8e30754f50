"""Write a result's figures, and the page that shows it all."""

import base64
import json
from pathlib import Path

import jinja2
import xarray as xr

from netsim.core.disk import write_whole
from netsim.core.errors import InputError
from netsim.ui.digest import digest
from netsim.ui.figures.catalogue import charts
from netsim.ui.options import PICTURES

_SCENARIO = 100_000  # characters of it on the page
_ROWS = 2_000


def write_report(result: xr.Dataset, folder: Path) -> list[Path]:
    """Write every figure as PNG, and report.html with the same pictures inside it. Return the files."""
    pictures = [(chart, chart.render("png")) for chart in charts(result)]
    template = Path(__file__).with_name("report.html").read_text(encoding="utf-8")
    page = jinja2.Template(template, autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined).render(
        result=result.attrs,
        said=digest(result),
        pictures=[(chart, base64.b64encode(png).decode()) for chart, png in pictures],
        versions=json.loads(result.attrs["versions"]),
        most_characters=_SCENARIO,
        most_rows=_ROWS,
    )
    files = [write_whole(folder / f"{chart.name}.png", png) for chart, png in pictures]
    return [*files, write_whole(folder / "report.html", page.encode(errors="replace"))]


def plot(
    result: xr.Dataset, folder: Path, x: str | None = None, y: str | None = None, format: str = "pdf"
) -> list[Path]:
    """Draw the figure or variable `y`, or all figures, against time or the swept key `x`. Return the files."""
    if format not in PICTURES:
        raise InputError(f"--format is {format}; expected pdf, png or svg.")
    if format == "png" and x is None and y is None:
        return write_report(result, folder)
    return [write_whole(folder / f"{chart.name}.{format}", chart.render(format)) for chart in charts(result, x, y)]
