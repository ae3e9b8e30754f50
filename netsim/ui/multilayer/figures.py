"""Figures of tensors, block rates and change scans."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from netsim.core.disk import replacing
from netsim.core.text import printable
from netsim.ui.figures.lettering import font, legible

MOST_LAYERS = 6


def draw_layers(path: Path, rows: dict[str, np.ndarray], layers: list[str], labels: np.ndarray | None = None) -> None:
    """Draw a row of heat maps for each tensor (n1, n2, layer). With labels, nodes are in order of group."""
    shown = min(len(layers), MOST_LAYERS)
    figure = Figure(figsize=(2.6 * shown + 1.6, 2.6 * len(rows) + 0.3), layout="constrained")
    grid = figure.subplots(len(rows), shown, squeeze=False)
    for axes, (name, tensor) in zip(grid, rows.items(), strict=True):
        by_group = name in ("appear", "vanish")
        if labels is not None and not by_group:
            order = np.argsort(labels, kind="stable")
            tensor = tensor[order][:, order] if tensor.shape[0] == tensor.shape[1] else tensor[order]
        values = np.ma.masked_invalid(tensor[:, :, :shown].astype(float))
        positive = values.compressed()[values.compressed() > 0]
        # A few pairs that always meet would leave the rest of a sparse network white.
        low, high = values.filled(0).min(), np.quantile(positive, 1 if by_group else 0.98) if positive.size else 1
        for k, ax in enumerate(axes):
            image = ax.imshow(values[:, :, k], cmap="Blues", vmin=min(low, 0), vmax=high, aspect="auto")
            ax.set_facecolor("0.75")  # shows through where a rate is unknown
            for axis in (ax.xaxis, ax.yaxis):
                axis.set_major_locator(MaxNLocator(8 if by_group else 4, integer=True, min_n_ticks=1))
            if labels is not None and not by_group:
                for edge in np.bincount(labels).cumsum()[:-1] - 0.5:
                    ax.axhline(edge, color="tab:orange", linewidth=0.6)
                    if tensor.shape[0] == tensor.shape[1]:
                        ax.axvline(edge, color="tab:orange", linewidth=0.6)
        axes[0].set_ylabel("group" if by_group else "node" if labels is None else "node, by group")
        figure.colorbar(image, ax=axes, label=name, extend="max" if (positive > high).any() else "neither")
    for ax, layer in zip(grid[0], layers, strict=False):
        ax.set_title(f"layer {legible(printable(layer, 24))}", fontsize="medium", **font(layer))
    if shown < len(layers):
        figure.suptitle(f"The first {shown} of {len(layers)} layers")
    _save(figure, path)


def draw_curves(
    path: Path,
    times: np.ndarray,
    panels: dict[str, dict[str, np.ndarray]],
    threshold: float | None = None,
    changes: Sequence[float] = (),
) -> None:
    """Draw named curves over time, in one panel for each quantity."""
    figure = Figure(figsize=(8, 1.4 + 2.2 * len(panels)), layout="constrained")
    axes = figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
    for ax, (quantity, curves) in zip(axes, panels.items(), strict=True):
        for name, values in curves.items():
            ax.plot(times, values, label=name)
        if threshold is not None:
            ax.axhline(threshold, color="0.3", linestyle="--", label="threshold")
        for k, time in enumerate(changes):
            ax.axvline(time, color="tab:red", linewidth=1, label=None if k else "change")
        ax.set_ylabel(quantity)
        ax.spines[["top", "right"]].set_visible(False)
        if len(curves) > 1 or threshold is not None:
            ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    axes[-1].set_xlabel("time")
    _save(figure, path)


def _save(figure: Figure, path: Path) -> None:
    with replacing(path) as draft:
        figure.savefig(draft, format=path.suffix[1:], dpi=150)
