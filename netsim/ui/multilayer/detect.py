"""The command that looks for change points."""

from collections.abc import Iterator
from typing import Annotated, Any

from typer import Option, echo

from netsim.core.errors import InputError, within
from netsim.ui.multilayer import options as o

WATCHED_ENTRIES = 250_000_000  # the online monitor keeps 8 bytes for each


def changes(
    file: o.File,
    level: Annotated[float, Option(help="Chance of a false alarm.")] = 0.05,
    dependent: Annotated[
        bool | None,
        Option("--dependent/--independent", help="Whether edges remember their last state.", show_default="tested"),
    ] = None,
    communities: Annotated[
        int | None, Option(min=1, help="Groups over which dependent edges are pooled.", show_default="4")
    ] = None,
    training: Annotated[
        int | None, Option(min=2, help="Watch online instead, after this many snapshots with no change. Needs --ranks.")
    ] = None,
    ranks: o.Ranks = None,
    simulations: Annotated[int, Option(min=1, max=100_000, help="Shuffles or streams behind the threshold.")] = 99,
    seed: o.Seed = 0,
    epsilon: o.Epsilon = None,
    add: o.Add = 0.0,
    drop: o.Drop = 0.0,
    width: o.Bin = None,
    columns: o.Columns = None,
    sheet: o.Sheet = None,
    directed: o.Directed = False,
    keep_empty: o.KeepEmpty = False,
    figure: o.Figure = None,
    force: o.Force = False,
    as_json: o.Json = False,
) -> None:
    """Find when a stream (time, n1, n2, layer) changes: all changes in hindsight, or the first alarm online."""
    import numpy as np

    from netsim import multilayer as ml
    from netsim.scenario.limits import refuse_above
    from netsim.ui.multilayer import output, recording

    flips = o.flips_from(epsilon, add, drop)
    shared: dict[str, Any] = {"level": level, "flips": flips, "simulations": simulations, "seed": seed}
    output.check_outputs(force, [file], (figure, output.FIGURES))
    source = recording.load(file, width, columns, directed, keep_empty, timed=True, sheet=sheet, flips=flips)
    with within(file):
        stream = source.array()
        if training is None:
            o.refuse_unused("without --training", ranks=ranks)
            times, threshold, splits, scores, dependent = ml.find_changes(
                stream, dependent=dependent, communities=communities, **shared
            )
            result: dict[str, Any] = {"dependent": dependent}
        else:
            o.refuse_unused("with --training", communities=communities, dependent=dependent)
            o.refuse_unused("with --training", independent=dependent is False)
            if ranks is None:
                raise InputError("--training needs --ranks. For K groups in L layers, K K L is always enough.")
            if training > len(stream) - 2:
                raise InputError(f"--training is {training}; leave 2 or more of the {len(stream)} snapshots to watch.")
            live = stream[training:]
            refuse_above(WATCHED_ENTRIES, live.size, "entries to watch", "Use fewer snapshots, or a wider --bin.")
            monitor = ml.calibrate(stream[:training], ranks, len(live), progress=_progress, **shared)
            alarm = monitor.watch(live)
            times, threshold = [training + alarm.split] if alarm else [], monitor.threshold
            splits, scores = training + np.arange(1, len(monitor.scores)), np.array(monitor.scores[1:])
            result = {"alarm": training + alarm.time - 1 if alarm else None}

    result |= {"changes": times, "times": source.times[times].tolist()}
    if figure:
        from netsim.ui.multilayer.figures import draw_curves

        name = "score of a split here" if training is None else "best score of a recent split"
        draw_curves(figure, source.times[splits], {name: {"score": scores}}, threshold, result["times"])
    output.report(source, result | {"score": float(scores.max()), "threshold": threshold}, as_json)


def _progress(streams: range) -> Iterator[int]:
    """Show a bar in a terminal, and elsewhere a line for each tenth, which a job's log can hold."""
    from rich.console import Console
    from rich.progress import track

    if (console := Console(stderr=True)).is_terminal:
        yield from track(streams, "Calibrating", console=console, transient=True)
        return
    for done in streams:
        if done % -(-len(streams) // 10) == 0:
            echo(f"Calibrating: {done} of {len(streams)} streams done.", err=True)
        yield done
