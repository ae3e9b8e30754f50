"""The commands that write networks: simulate and privatize."""

import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from netsim.core.errors import InputError, within
from netsim.ui.multilayer import options as o

if TYPE_CHECKING:
    import numpy as np

_STREAMS = (".npy", ".csv")
_RATES = "as within,between or as a JSON array of layer × K × K"

Out = Annotated[Path, Option(help="Where to write: .npy for a tensor, .csv for a contact table.")]


def simulate(
    out: Out,
    model: Annotated[str, Option(help="ar1_msbm, or mrdpg for a random dot product graph.")] = "ar1_msbm",
    sizes: Annotated[str, Option(help="Nodes in each group.")] = "30,30,30",
    layers: Annotated[int | None, Option(min=1, help="By default 2, or as many as the rates have.")] = None,
    snapshots: Annotated[int, Option(min=1, max=1_000_000, help="With 1, the tensor has no time axis.")] = 100,
    appear: Annotated[str | None, Option(help=f"ar1_msbm: {_RATES}.", show_default="0.3,0.15")] = None,
    vanish: Annotated[str | None, Option(help=f"ar1_msbm: {_RATES}.", show_default="0.2,0.3")] = None,
    weights: Annotated[str | None, Option(help=f"mrdpg: {_RATES}.", show_default="0.5,0.1")] = None,
    stickiness: Annotated[
        float | None, Option(help="mrdpg: draw Dirichlet positions, and keep each with this chance at each step.")
    ] = None,
    change_at: Annotated[int | None, Option(help="The first snapshot with other rates, counting from 0.")] = None,
    change_over: Annotated[int | None, Option(help="Snapshots that the change takes.", show_default="1")] = None,
    appear_after: Annotated[str | None, Option(help="--appear after the change.")] = None,
    vanish_after: Annotated[str | None, Option(help="--vanish after the change.")] = None,
    weights_after: Annotated[str | None, Option(help="--weights after the change.")] = None,
    groups_out: Annotated[Path | None, Option(help="Write each node's true group to this .csv.")] = None,
    seed: o.Seed = 0,
    figure: o.Figure = None,
    force: o.Force = False,
    as_json: o.Json = False,
) -> None:
    """Draw an undirected stream of shape (time, n, n, layer)."""
    import numpy as np

    from netsim import multilayer as ml
    from netsim.ui.multilayer import output, recording

    o.choose("--model", model, ("ar1_msbm", "mrdpg"))
    output.check_outputs(force, [], (out, _STREAMS), (groups_out, [".csv"]), (figure, output.FIGURES))
    if model == "mrdpg":
        unused: dict[str, Any] = {"appear": appear, "vanish": vanish, "appear_after": appear_after}
        o.refuse_unused("on mrdpg", **unused, vanish_after=vanish_after)
        given = {"weights": (weights or "0.5,0.1", weights_after)}
    else:
        o.refuse_unused("on ar1_msbm", weights=weights, weights_after=weights_after, stickiness=stickiness)
        given = {"appear": (appear or "0.3,0.15", appear_after), "vanish": (vanish or "0.2,0.3", vanish_after)}
    if stickiness is not None:
        o.refuse_unused("with --stickiness, since nodes then have no groups", groups_out=groups_out)
    if (change_at is None) == any(after for _, after in given.values()) or (change_over and change_at is None):
        raise InputError(f"a change needs both --change-at and new rates, such as --{next(iter(given))}-after.")

    counts = _numbers("--sizes", sizes)
    if counts.ndim != 1 or counts.dtype.kind != "i":
        raise InputError(f"--sizes is {sizes!r}; expected whole numbers, as in 30,30,30.")
    n, K = sum(counts.tolist()), len(counts)
    recording.check_size((snapshots, n, n, layers or 1), whole=True)
    labels = ml.group_labels(counts.tolist())
    pairs = [[_rates(f"--{name}", text or texts[0], K) for text in texts] for name, texts in given.items()]
    depths = {len(W) for pair in pairs for W in pair if W.ndim == 3} | ({layers} if layers else set())
    if len(depths) > 1:
        raise InputError(f"the rates and --layers give {sorted(depths)} layers; they must agree.")
    L = depths.pop() if depths else 2
    recording.check_size((snapshots, n, n, L), whole=True)
    paths = []
    for pair in pairs:
        before, after = (np.broadcast_to(W, (L, K, K)) for W in pair)
        over = 1 if change_over is None else change_over
        steady = np.broadcast_to(before, (snapshots, L, K, K))
        paths.append(steady if change_at is None else ml.changing(before, after, snapshots, at=change_at, over=over))

    rng = np.random.default_rng(seed)
    if model == "ar1_msbm":
        stream = ml.ar1_msbm(labels, paths[0], paths[1], snapshots, seed=rng)
    else:
        draw = (lambda _: np.eye(K)[labels]) if stickiness is None else (lambda rng: rng.dirichlet(np.ones(K), n))
        positions = ml.sticky_positions(draw, stickiness or 0, snapshots, seed=rng)
        stream = (ml.draw_edges(ml.dot_product_tensor(*at), seed=rng) for at in zip(positions, paths[0], strict=True))
    made = recording.Recording.numbered(np.fromiter(stream, np.dtype((bool, (n, n, L))), snapshots))

    output.write_stream(out, made)
    if groups_out:
        output.write_rows(groups_out, ("node", "group"), enumerate(labels))
    if figure:
        from netsim.ui.multilayer.figures import draw_layers

        draw_layers(figure, {"last snapshot": made.array()[-1], "share of time linked": made.mean()}, made.layers)
    density = float(made.array().sum() / (snapshots * L * max(n * (n - 1), 1)))
    output.report(made, {"model": model, "density": density, "out": str(out)}, as_json)


def privatize(
    file: o.File,
    out: Out,
    epsilon: o.Epsilon = None,
    add: o.Add = 0.0,
    drop: o.Drop = 0.0,
    unit: Annotated[str, Option(help="What --epsilon protects: an edge, or a node (a bipartite row).")] = "edge",
    seed: Annotated[int | None, Option(min=0, help="For experiments only: the seed undoes the noise.")] = None,
    width: o.Bin = None,
    columns: o.Columns = None,
    sheet: o.Sheet = None,
    directed: o.Directed = False,
    loops: Annotated[bool, Option("--loops", help="Nodes can link to themselves: jitter the diagonal too.")] = False,
    keep_empty: o.KeepEmpty = False,
    figure: o.Figure = None,
    force: o.Force = False,
    as_json: o.Json = False,
) -> None:
    """Release a network under edge jittering, or under local privacy for edges or nodes."""
    import numpy as np

    from netsim import multilayer as ml
    from netsim.multilayer.checks import as_edges
    from netsim.multilayer.privacy import noise_source
    from netsim.multilayer.tensors import is_undirected
    from netsim.ui.multilayer import output, recording

    o.choose("--unit", unit, ("edge", "node"))
    flips = o.flips_from(epsilon, add, drop)
    if epsilon is None and (unit == "node" or not (add or drop)):
        raise InputError("say how private: give --epsilon, or for edges --add and --drop.")
    output.check_outputs(force, [file], (out, _STREAMS), (figure, output.FIGURES))
    source = recording.load(file, width, columns, directed, keep_empty, timed=False, sheet=sheet)
    with within(file):
        stream = as_edges(source.array(), "entry")
    rng, warnings = noise_source(seed), source.warnings
    square, symmetric = stream.shape[1] == stream.shape[2], all(map(is_undirected, stream))

    result: dict[str, Any] = {"unit": unit}
    if unit == "node" and epsilon:
        if symmetric and not directed:
            raise InputError(f"{file}: each edge is in two nodes' rows, so --unit node would not protect a node.")
        if square:
            warnings.append("Only rows are protected: nodes that are also columns show in the other rows.")
        released = np.stack([ml.privatize_nodes(A, epsilon, seed=rng) for A in stream])
    else:
        # A release shows which entries were jittered, so the options must say that, and never the edges.
        needs = ["--directed"] * (not (symmetric or directed))
        needs += ["--loops"] * bool(not loops and stream.diagonal(axis1=1, axis2=2).any())
        if square and needs:
            raise InputError(
                f"{file} has one-way edges or self-loops, and a release may not show whether it has any; give "
                f"{' and '.join(needs)}, as for every network that could have them."
            )
        released = np.stack([flips.apply(A, directed=directed or not square, loops=loops, seed=rng) for A in stream])
        result |= {"add": flips.add, "drop": flips.drop}
        if square and directed:
            warnings.append("ε covers one direction. A pair that is linked both ways costs 2ε.")
    epsilon = epsilon or flips.epsilon
    if math.isinf(epsilon):
        result |= {"epsilon": None, "epsilon_over_time": None}
        warnings.append("With --add or --drop at 0, ε is infinite: some entries of the release are certain.")
    else:
        result |= {"epsilon": epsilon, "epsilon_over_time": epsilon * len(stream)}
    if not isinstance(source.snapshots, np.ndarray):
        warnings.append(
            "The release shows which nodes, layers and times have any contact, and ε does not cover that. To hide it, "
            "give a tensor of all that could have one."
        )
        if out.suffix == ".npy":
            warnings.append("A tensor numbers its nodes, layers and times from 0. A .csv keeps their names.")

    source.snapshots = released
    output.write_stream(out, source)
    if figure:
        from netsim.ui.multilayer.figures import draw_layers

        draw_layers(
            figure, {"mean of the original": stream.mean(0), "mean of the release": source.mean()}, source.layers
        )
    output.report(source, result | {"out": str(out)}, as_json)


def _numbers(option: str, text: str) -> "np.ndarray":
    """Read numbers separated by commas, or a JSON array."""
    from netsim.multilayer.checks import as_numbers

    try:
        return as_numbers(json.loads(text if text.lstrip().startswith("[") else f"[{text}]"), option)
    except (json.JSONDecodeError, RecursionError):
        raise InputError(f"{option} is {text!r:.60}; expected numbers like 0.3 or 30, with commas between.") from None


def _rates(option: str, text: str, K: int) -> "np.ndarray":
    """Return one K × K matrix for all layers, or one for each."""
    from netsim.multilayer import planted
    from netsim.multilayer.checks import as_probabilities

    W = as_probabilities(_numbers(option, text), option)
    if W.shape == (2,):
        return planted(K, W[0], W[1])[0]
    if W.ndim > 3 or W.shape[-2:] != (K, K) or (W.swapaxes(-1, -2) != W).any():
        raise InputError(f"{option} has shape {W.shape}; give it {_RATES}, symmetric and with K = {K}.")
    return W
