"""Write a result's figures, and the page that shows it all. The page is for sending on, so it holds no secrets."""

import json
import re
import tomllib
from pathlib import Path
from typing import Any

import tomli_w
import xarray as xr

from netsim.core.disk import write_whole
from netsim.core.errors import InputError
from netsim.scenario.tasks import holds_secrets
from netsim.ui.figures.catalogue import charts
from netsim.ui.options import PICTURES
from netsim.ui.pages import TEMPLATES
from netsim.ui.summary_text import summary_text

_SCENARIO, _READ = 20_000, 1_000_000  # characters of it that are shown, and past which it is not even read


def write_report(result: xr.Dataset, folder: Path) -> list[Path]:
    """Write every figure as PNG, and report.html with the same pictures inside it. Return the files."""
    pictures = [(chart, chart.picture()) for chart in charts(result)]
    page = TEMPLATES.get_template("report.html").render(
        result=result.attrs,
        summary=summary_text(result),
        pictures=[(chart, picture) for chart, picture in pictures if not chart.secret],
        withheld=[chart.name for chart, _ in pictures if chart.secret],
        versions=json.loads(result.attrs["versions"]),
        scenario=_public_scenario(result.attrs["scenario"]),
    )
    files = [write_whole(folder / f"{chart.name}.png", picture.whole) for chart, picture in pictures]
    return [*files, write_whole(folder / "report.html", page.encode(errors="replace"))]


def _public_scenario(text: str) -> str:
    """Return the scenario without the user's confidential numbers, and with each list on one line."""
    if len(text) > _READ:
        return "# It is too long to show."
    keys = tomllib.loads(text)
    keys["task"] = _withheld("task", keys["task"])
    keys["sweep"] = {
        key: [_withheld(key, own) for own in values]
        if isinstance(values, list)
        else {name: _withheld(key, own) for name, own in values.items()}
        for key, values in keys["sweep"].items()
    }
    text = re.sub(r",?\n *\]", "]", tomli_w.dumps(keys))
    text = re.sub(r"\n +(?!\{| )", " ", text).replace("[ ", "[")
    return text if len(text) <= _SCENARIO else f"{text[:_SCENARIO]}\n# It is cut short here."


def _withheld(key: str, value: Any) -> Any:
    if key == "task":
        return {name: _withheld(f"task.{name}", own) for name, own in value.items()}
    return "(withheld)" if holds_secrets(key) else value


def plot(
    result: xr.Dataset, folder: Path, x: str | None = None, y: str | None = None, format: str = "pdf"
) -> list[Path]:
    """Draw the figure or variable `y`, or all figures, against time or the swept key `x`. Return the files."""
    if format not in PICTURES:
        raise InputError(f"--format is {format}; expected pdf, png or svg.")
    if format == "png" and x is None and y is None:
        return write_report(result, folder)
    return [write_whole(folder / f"{chart.name}.{format}", chart.render(format)) for chart in charts(result, x, y)]
