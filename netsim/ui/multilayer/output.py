"""Write results to files and to the terminal."""

import csv
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import typer

from netsim.core.disk import replacing
from netsim.core.errors import InputError, listing
from netsim.core.text import as_cell, printable
from netsim.multilayer.tensors import is_undirected
from netsim.ui.multilayer.recording import Recording
from netsim.ui.options import PICTURES

FIGURES = [f".{format}" for format in PICTURES]


def check_outputs(force: bool, inputs: Iterable[Path | None], *outputs: tuple[Path | None, Sequence[str]]) -> None:
    """Before any work, refuse outputs (path, allowed endings) that would fail, or would destroy something."""
    taken = {path.resolve() for path in inputs if path}
    for path, endings in outputs:
        if path is None:
            continue
        if path.suffix not in endings:
            raise InputError(f"{path}: the name must end in {' or '.join(endings)}.")
        if path.resolve() in taken:
            raise InputError(f"{path}: this command already reads or writes that file. Choose another name.")
        if not path.parent.is_dir():
            raise InputError(f"{path}: there is no folder {path.parent}. Create it first.")
        if path.exists() and not force:
            raise InputError(f"{path}: it exists. Choose another name, or replace it with --force.")
        taken.add(path.resolve())


def write_array(path: Path, array: np.ndarray) -> None:
    with replacing(path) as draft, draft.open("wb") as file:
        np.save(file, array)


def write_rows(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Write a CSV file in which no cell can be taken for a spreadsheet formula."""
    with replacing(path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        writer.writerows(map(as_cell, row) for row in rows)


def write_stream(path: Path, recording: Recording) -> None:
    """Write a tensor, without a time axis if it has one snapshot, or a contact table."""
    stream, nodes = recording.array(), recording.nodes
    if path.suffix == ".npy":
        write_array(path, stream[0] if len(stream) == 1 else stream)
        return
    if stream.dtype != bool or stream.shape[1] != stream.shape[2]:
        raise InputError(f"{path}: a contact table holds only binary edges among one set of nodes. Write .npy.")
    ever = np.asarray(stream.any(axis=0))
    if not (stream.any((1, 2, 3)).all() and ever.any((0, 1)).all() and (ever.any((0, 2)) | ever.any((1, 2))).all()):
        recording.warnings.append(f"{path} lacks the nodes, layers and times that have no edge. A .npy keeps them.")
    undirected = all(map(is_undirected, stream))
    rows = (
        (f"{time:.0f}" if abs(time) >= 1e15 else f"{time:.15g}", nodes[i], nodes[j], recording.layers[layer])
        for time, snapshot in zip(recording.times, stream, strict=True)
        for i, j, layer in np.argwhere(snapshot).tolist()
        if i <= j or not undirected
    )
    write_rows(path, ("time", "source", "target", "layer"), rows)


def report(recording: Recording, result: dict[str, Any], as_json: bool) -> None:
    """Print a result as JSON, or as lines with the same names."""
    result = {"snapshots": len(recording.times), "nodes": len(recording.nodes), "layers": recording.layers} | result
    if as_json:
        typer.echo(json.dumps(result | {"warnings": recording.warnings}, allow_nan=False))
        return
    for key, value in result.items():
        for line in _lines(key, value, recording.layers):
            typer.echo(printable(line))
    for warning in recording.warnings:
        typer.echo(printable(f"Warning: {warning}"), err=True)


def _lines(key: str, value: Any, layers: list[str]) -> Iterator[str]:
    if key == "labels":
        for group in sorted(set(value.values())):
            members = [node for node in value if value[node] == group]
            yield f"{f'group {group}':21}{len(members)} nodes: {listing(members)}"
    elif key in ("appear", "vanish") and value is not None:
        for layer, block in zip(layers, value, strict=True):
            for k, row in enumerate(block):
                cells = (f"{'?':>6}" if rate is None else f"{rate:.4f}" for rate in row)
                yield f"{'' if k else f'{key}, layer {layer}':20} {'  '.join(cells)}"
    elif value is not None:
        items = value if isinstance(value, list) else [value]
        words = [f"{item:.4g}" if isinstance(item, float) and key != "times" else item for item in items]
        yield f"{key.replace('_', ' '):21}{listing(words, 20) or 'none'}"
