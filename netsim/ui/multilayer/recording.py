"""A recorded network, whichever kind of file it comes from."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from netsim.core.errors import InputError, listing, suggest, within
from netsim.multilayer import Flips, adjusted_rand_index
from netsim.multilayer.checks import as_numbers
from netsim.multilayer.privacy import NO_FLIPS
from netsim.multilayer.tensors import is_undirected
from netsim.readers.contacts import Contacts, read_contacts, read_groups
from netsim.scenario.limits import refuse_above
from netsim.ui.multilayer.options import refuse_unused

NODES = 10_000
SNAPSHOT_ENTRIES = 100_000_000
STREAM_ENTRIES = 2_000_000_000  # for the commands that hold every snapshot at once


@dataclass
class Recording:
    """Snapshots (time, n1, n2, layer), the names along those axes, and what the user should be told about them."""

    snapshots: np.ndarray | Contacts
    nodes: list[str]
    layers: list[str]
    times: np.ndarray
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def numbered(cls, stream: np.ndarray) -> "Recording":
        T, n, _, L = stream.shape
        return cls(stream, list(map(str, range(n))), list(map(str, range(L))), np.arange(T))

    def array(self) -> np.ndarray:
        if isinstance(self.snapshots, np.ndarray):
            return self.snapshots
        check_size(self.snapshots.shape, whole=True)
        return np.fromiter(self.snapshots, np.dtype((bool, self.snapshots.shape[1:])), len(self.times))

    def mean(self) -> np.ndarray:
        """Return the average snapshot."""
        total = np.zeros(self.snapshots.shape[1:])
        for snapshot in self.snapshots:
            total += snapshot
        return total / len(self.times)

    def static(self, binned: bool) -> np.ndarray:
        """Return one tensor: a stream's mean, or a table's contacts at any time. If `binned`, each bin has layers."""
        if isinstance(self.snapshots, np.ndarray):
            return self.mean()
        T, n, _, L = self.snapshots.shape
        t, i, j, layer = self.snapshots.edges.T
        self.warnings[:] = [note for note in self.warnings if "--keep-empty" not in note]  # it takes no such option
        if binned:
            check_size((1, n, n, T * L))
            self.layers = [
                f"{time:.15g}" + (f" {name}" if L > 1 else "") for time in self.times for name in self.layers
            ]
        elif T > 1:
            self.warnings[:] = [note for note in self.warnings if "--bin" not in note]
            self.warnings.append("A contact at any time counts as an edge. --bin makes a layer of each bin instead.")
        A = np.zeros((n, n, len(self.layers)))
        A[i, j, layer + binned * t * L] = 1
        return A

    def grouping(
        self, labels: np.ndarray, truth: Path | None, unscored: list[str] | None, sheet: str | None
    ) -> dict[str, Any]:
        """Return the labels by node id and, given a file of true groups, their adjusted Rand index."""
        found = dict(zip(self.nodes, labels.tolist(), strict=True))
        if truth is None:
            refuse_unused("without --truth", unscored=unscored or None, truth_sheet=sheet)
            return {"labels": found}
        groups, unscored = read_groups(truth, sheet), unscored or []
        names = dict.fromkeys(groups.values())
        if unknown := [name for name in unscored if name not in names]:
            raise InputError(f"{truth}: --unscored is {unknown[0]!r}, which no node has. {suggest(unknown[0], names)}")
        scored = [node for node in found if node in groups and groups[node] not in unscored]
        if len(scored) < 2:
            raise InputError(f"{truth}: fewer than two nodes can be scored. The network has {listing(found, 4)}.")
        if missing := [node for node in found if node not in groups]:
            if isinstance(self.snapshots, np.ndarray) and (others := [node for node in groups if node not in found]):
                raise InputError(
                    f"{truth} has the nodes {listing(others, 4)}, but a tensor's are numbered 0 to {len(found) - 1}. "
                    "Number them so, or give the network as a contact table, which keeps its ids."
                )
            self.warnings.append(f"{truth} gives no group for {listing(missing)}; they are not scored.")
        score = adjusted_rand_index([groups[node] for node in scored], [found[node] for node in scored])
        return {"labels": found, "adjusted_rand_index": score, "scored": len(scored)}


def load(
    path: Path,
    width: float | None,
    columns: str | None,
    directed: bool,
    keep_empty: bool,
    *,
    timed: bool,
    sheet: str | None,
    flips: Flips = NO_FLIPS,
) -> Recording:
    """Read a file that has been through `flips`. Three axes are (time, n1, n2) if `timed`, or else (n1, n2, layer)."""
    with within(path):
        if path.suffix.lower() == ".npy":
            refuse_unused("on a tensor", bin=width, columns=columns, keep_empty=keep_empty, sheet=sheet)
            return Recording.numbered(_read_tensor(path, timed))
        roles = columns.replace(",", " ").split() if columns else None
        contacts = read_contacts(
            path, width=width, columns=roles, directed=directed, keep_empty=keep_empty, sheet=sheet
        )
        check_size(contacts.shape)
        if flips.add:  # an edge that any of several jittered rows can make is shown more often than `add` says
            rows = np.unique(np.ravel_multi_index(tuple(contacts.edges.T), contacts.shape), return_counts=True)[1]
            if rows.min() < rows.max():  # a file may list every edge both ways
                raise InputError(
                    "flips cannot be undone where several rows make one edge. Read the release with the --bin and "
                    "--directed that it was made with."
                )
        return Recording(contacts, contacts.nodes, contacts.layers, contacts.times, contacts.notes)


def check_size(shape: tuple[int, ...], *, whole: bool = False) -> None:
    """Refuse a stream (time, n1, n2, layer) whose snapshots, or whose `whole`, are too large to hold densely."""
    T, n1, n2, L = shape
    refuse_above(NODES, max(n1, n2, L), "nodes or layers", "The multilayer tools use dense tensors.")
    refuse_above(SNAPSHOT_ENTRIES, n1 * n2 * L, "entries in a snapshot", "Use fewer nodes or layers.")
    if whole:
        refuse_above(STREAM_ENTRIES, T * n1 * n2 * L, "entries in all", "Use fewer snapshots, or a wider --bin.")


def _read_tensor(path: Path, timed: bool) -> np.ndarray:
    try:
        A = np.asarray(np.lib.format.open_memmap(path, mode="r"))  # never unpickles, and loads only what is used
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}. Check the path.") from None
    except (ValueError, EOFError) as error:
        raise InputError(f"is not an array of numbers ({error}). Write it with numpy.save.") from None
    if A.ndim not in (2, 3, 4):
        raise InputError(f"the shape is {A.shape}; expected (n1, n2, layer) or (time, n1, n2, layer).")
    as_numbers(A, "entry")
    if A.ndim == 3 and not is_undirected(A):
        if timed:
            A = A[..., None]
        elif is_undirected(A.T):
            raise InputError(
                f"the shape is {A.shape}, symmetric in the last two axes; expected (n1, n2, layer). "
                "For layers, save numpy.moveaxis(A, 0, -1); for times, save A[..., None]."
            )
    stream = A if A.ndim == 4 else np.atleast_3d(A)[None]
    check_size(stream.shape)
    return stream
