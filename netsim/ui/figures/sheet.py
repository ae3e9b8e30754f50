"""Put panels and their legend on a page. Sizes are worked out here, since a layout engine would draw all twice."""

import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from rich.cells import cell_len

from netsim.core.text import printable

# Each entry's label, and the style of its line. Spaces after a label put it later, and keep it apart from users' names.
Legend = dict[str, dict[str, Any]]
Panel = Callable[[Axes, Legend], None]

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # names are text
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-4, 6),
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "pdf.fonttype": 42,  # TrueType, which publishers ask for
    "font.size": 8,
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "0.92",
    "lines.linewidth": 1.3,
    "lines.markersize": 4.5,
}
_CELL = 3.5, 2.7  # inches: one column of a paper
_MARGINS = 0.68, 0.45, 0.14, 0.3  # left, bottom, right, top


@dataclass(frozen=True)
class Chart:
    """Panels that share a legend and a file."""

    name: str
    caption: str
    panels: list[Panel]
    columns: int = 2
    cell: tuple[float, float] = _CELL
    margins: tuple[float, float, float, float] = _MARGINS

    def figure(self) -> Figure:
        """Return the chart, laid out."""
        figure, legend = Figure(), Legend()
        axes = [figure.add_axes((0, 0, 1, 1)) for _ in self.panels]
        for ax, panel in zip(axes, self.panels, strict=True):
            panel(ax, legend)
        columns = min(self.columns, len(axes))
        (across, down), (left, bottom, right, top) = self.cell, self.margins
        width = columns * across
        height = -(-len(axes) // columns) * down + _add_legend(figure, legend, width)
        figure.set_size_inches(width, height)
        inner = across - left - right, down - bottom - top
        for place, ax in enumerate(axes):
            x, y = place % columns * across + left, height - (place // columns + 1) * down + bottom
            ax.set_position((x / width, y / height, inner[0] / width, inner[1] / height))
            # Left to itself, a label would measure every tick to find its place.
            ax.xaxis.set_label_coords(0.5, (0.2 - bottom) / inner[1])
            ax.yaxis.set_label_coords((0.18 - left) / inner[0], 0.5)
        return figure

    def render(self, format: str) -> bytes:
        """Return the chart as a file in this format."""
        file = io.BytesIO()
        options: dict[str, Any] = {"pil_kwargs": {"compress_level": 3}} if format == "png" else {}
        with mpl.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
            self.figure().savefig(file, format=format, dpi=150 if format == "png" else 300, **options)
        return file.getvalue()


def _add_legend(figure: Figure, legend: Legend, width: float) -> float:
    """Put the legend at the foot, and return its height in inches."""
    if not legend:
        return 0.0
    entries = sorted(legend, key=lambda label: len(label) - len(label.rstrip()))
    labels = [printable(label.rstrip(), 48) for label in entries]
    needs = [0.5 + 0.064 * cell_len(label) for label in labels]
    columns = len(labels) if sum(needs) < width else max(1, int(width / max(needs)))
    handles = [Line2D([], [], **legend[label]) for label in entries]
    drawn = figure.legend(
        handles,
        [" "] * len(labels),
        loc="lower center",
        ncols=columns,
        frameon=False,
        columnspacing=1.2,
        handlelength=2.4,
    )
    for text, label in zip(drawn.get_texts(), labels, strict=True):
        text.set_text(label)  # as an argument, a label that starts with _ may be dropped
    return 0.1 + 0.17 * -(-len(labels) // columns)
