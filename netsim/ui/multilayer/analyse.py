"""The commands that learn from a recorded network: estimate and fit."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from netsim.core.errors import InputError, within
from netsim.ui.multilayer import options as o

if TYPE_CHECKING:
    import numpy as np

    from netsim.multilayer import AdaptiveWindow
    from netsim.ui.multilayer.recording import Recording


def estimate(
    file: o.File,
    method: Annotated[str, Option(help="thpca, hosvd, hooi, twist, mase, uase, sase, coa or mle.")] = "thpca",
    ranks: o.Ranks = None,
    communities: Annotated[int | None, Option(min=1, help="Also find this many groups. Implies ranks.")] = None,
    out: Annotated[Path | None, Option(help="Write the probabilities (n1, n2, layer) to this .npy.")] = None,
    seed: o.Seed = 0,
    epsilon: o.Epsilon = None,
    add: o.Add = 0.0,
    drop: o.Drop = 0.0,
    width: o.Bin = None,
    columns: o.Columns = None,
    sheet: o.Sheet = None,
    directed: o.Directed = False,
    truth: o.Truth = None,
    truth_sheet: o.TruthSheet = None,
    unscored: o.Unscored = None,
    figure: o.Figure = None,
    force: o.Force = False,
    as_json: o.Json = False,
) -> None:
    """Estimate the edge probabilities of one tensor (n1, n2, layer), or of a stream's mean."""
    import numpy as np

    from netsim import multilayer as ml
    from netsim.multilayer.checks import check_count
    from netsim.multilayer.tensors import diagonal, lacks_loops
    from netsim.ui.multilayer import output, recording

    o.choose("--method", method, ml.METHODS)
    flips = o.flips_from(epsilon, add, drop)
    if communities is None:
        o.refuse_unused("without --communities", truth=truth, unscored=unscored or None)
        if ranks is None and method != "coa":
            raise InputError(f"{method} needs --ranks, as in --ranks 3 3 2, or --communities.")
    output.check_outputs(force, [file, truth], (out, [".npy"]), (figure, output.FIGURES))
    source = recording.load(file, width, columns, directed, False, timed=False, sheet=sheet, flips=flips)
    with within(file):
        Z = source.static(binned=width is not None)
        if Z.min() >= 0 and Z.max() > 1:
            raise InputError(f"an entry is {Z.max():g}; expected 0 to 1. For weighted edges, save A > 0.")
        if flips != ml.Flips() and not isinstance(source.snapshots, np.ndarray) and len(source.times) > 1 and not width:
            raise InputError("flips cannot be undone once the times are merged. Give the release's --bin, or use fit.")
        A, loops = flips.debias(Z), not lacks_loops(Z)
        if not loops:
            diagonal(A)[:] = 0
        if ranks is None and communities:
            check_count(communities, "--communities", len(A), "nodes")
            d = max(communities - (method == "mle"), 1)
            ranks = d, min(d, A.shape[1]), A.shape[2]
        P, factors = ml.estimate(A, ranks, method=method, loops=loops)
        labels = ml.cluster(factors[0], communities, seed=seed) if communities else None

    result: dict[str, Any] = {"method": method, "ranks": list(ranks) if ranks and method != "coa" else None}
    result |= {"shape": list(P.shape), "residual": float(np.linalg.norm(A - P))}
    if labels is not None:
        result |= source.grouping(labels, truth, unscored, truth_sheet)
    if out:
        output.write_array(out, P)
    if figure:
        from netsim.ui.multilayer.figures import draw_layers

        draw_layers(figure, {"observed": Z, f"probability ({method})": P}, source.layers, labels)
    output.report(source, result | {"out": out and str(out)}, as_json)


def fit(
    file: o.File,
    communities: Annotated[int, Option(min=1, help="The number of groups, K.")],
    route: Annotated[str, Option(help="Find the groups from counts, or from smoothed rates (S1 to S3).")] = "counts",
    adaptive: Annotated[
        bool, Option("--adaptive", help="Give the latest rates, over a window that adapts to changes.")
    ] = False,
    out: Annotated[Path | None, Option(help="Write each node's group to this .csv.")] = None,
    seed: o.Seed = 0,
    epsilon: o.Epsilon = None,
    add: o.Add = 0.0,
    drop: o.Drop = 0.0,
    width: o.Bin = None,
    columns: o.Columns = None,
    sheet: o.Sheet = None,
    directed: o.Directed = False,
    keep_empty: o.KeepEmpty = False,
    truth: o.Truth = None,
    truth_sheet: o.TruthSheet = None,
    unscored: o.Unscored = None,
    figure: o.Figure = None,
    force: o.Force = False,
    as_json: o.Json = False,
) -> None:
    """Learn the groups of a stream (time, n, n, layer), and the rates at which edges appear and vanish."""
    import numpy as np

    from netsim import multilayer as ml
    from netsim.ui.multilayer import output, recording

    o.choose("--route", route, ("counts", "smoothed"))
    flips = o.flips_from(epsilon, add, drop)
    output.check_outputs(force, [file, truth], (out, [".csv"]), (figure, output.FIGURES))
    source = recording.load(file, width, columns, directed, keep_empty, timed=True, sheet=sheet, flips=flips)
    with within(file):
        learner = ml.Learner(communities, flips=flips, seed=seed).extend(source.snapshots)
        labels = learner.smoothed().labels if route == "smoothed" and learner.steps else learner.labels()
        if adaptive:
            tracker = ml.AdaptiveWindow(labels, flips=flips)
            curves = _track(tracker, source)
    result = source.grouping(labels, truth, unscored, truth_sheet)
    if adaptive:
        result["window"] = tracker.window

    found = tracker.rates() if adaptive else learner.rates(labels)
    blocks = {
        "appear": np.where(found.appear_unknown, np.nan, found.appear),
        "vanish": np.where(found.vanish_unknown, np.nan, found.vanish),
    }
    for name, block in blocks.items():
        result[name] = np.ma.masked_invalid(block).tolist() if learner.steps else None
        if learner.steps and (unknown := np.isnan(block).sum()):
            source.warnings.append(f"{unknown} of the {name} rates are unknown: no edge had the chance to {name}.")
    if not learner.steps:
        source.warnings.append("One snapshot gives groups, but no rates.")
    if labels.max() + 1 < communities:
        source.warnings.append(f"The nodes fall into only {labels.max() + 1} distinct groups.")

    if out:
        output.write_rows(out, ("node", "group"), result["labels"].items())
    if figure:
        from netsim.ui.multilayer.figures import draw_curves, draw_layers

        if adaptive:
            draw_curves(figure, source.times, curves)
        else:
            rows = {name: block.transpose(1, 2, 0) for name, block in blocks.items() if learner.steps}
            draw_layers(figure, {"share of time linked": source.mean()} | rows, source.layers, labels)
    output.report(source, result, as_json)


def _track(tracker: "AdaptiveWindow", source: "Recording") -> "dict[str, dict[str, np.ndarray]]":
    """Feed the stream to the tracker, and return its course: rates averaged over layers and blocks, and the window."""
    import numpy as np

    within_groups = np.eye(tracker.labels.max() + 1, dtype=bool)
    rows = []
    for snapshot in source.snapshots:
        tracker.update(snapshot)
        now = tracker.rates()
        known = np.ma.array(now.appear, mask=now.appear_unknown), np.ma.array(now.vanish, mask=now.vanish_unknown)
        means = [rate[:, cells].mean() for rate in known for cells in (within_groups, ~within_groups)]
        rows.append([np.nan if mean is np.ma.masked else mean for mean in means] + [tracker.window])
    series = np.transpose(rows)
    return {
        "mean appear rate": {"within groups": series[0], "between groups": series[1]},
        "mean vanish rate": {"within groups": series[2], "between groups": series[3]},
        "window (transitions)": {"window": series[4]},
    }
