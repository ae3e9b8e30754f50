"""From the files that a task names to each agent's rows, and to the network of those agents."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from netsim.core.errors import InputError, listing, within
from netsim.core.ids import in_order
from netsim.core.kernel import Array
from netsim.model.network import Network, among, chorded_ring, complete
from netsim.scenario import limits
from netsim.scenario.schema import Scenario
from netsim.tasks.outliers import screen

if TYPE_CHECKING:
    from netsim.readers.records import Records

# Without a [network], up to so many agents are all linked. Among more, each has so many neighbours.
_ALL_LINKED, _NEIGHBOURS = 12, 6


def read_files(
    scenario: Scenario, task: Any, target: str, features: list[str], least: int = 1, labelled: bool = False
) -> "Records":
    """Return the records in the files that task.files names, of the agents with at least `least` complete rows."""
    from netsim.readers.records import read_records  # pandas is slow to import

    paths: list[Path] = []
    for pattern in task.files:
        if not (names := scenario.matches(pattern)):
            folder = scenario.path("").resolve()
            raise InputError(f"task.files has {pattern}, which matches no file; paths start at {folder}.")
        paths += map(scenario.path, names)
    limits.refuse_above(limits.DIMENSION, len(features) + 1, "features")
    with within("task.files"):
        return read_records(
            paths,
            agent_column=task.agent_column,
            target=target,
            features=features,
            missing=task.missing,
            sheet=task.sheet,
            least=least,
            labelled=labelled,
        )


def matched(network: Network | None, records: "Records", neighbours: int | None) -> Network:
    """Return the network of the agents that have usable records."""
    ids = in_order(records.target)
    if network is None:
        count = neighbours or (_ALL_LINKED if len(ids) <= _ALL_LINKED else _NEIGHBOURS)
        if count >= len(ids) - 1:
            return complete(ids)
        if neighbours is None:
            records.notes.append(f"Each agent is linked to {count} others. Set task.neighbours, or give a [network].")
        return chorded_ring(ids, count)
    if neighbours is not None:
        raise InputError("task.neighbours is for scenarios without a [network]; remove one of the two.")
    absent = in_order(set(network.ids) - set(records.skipped))
    if strangers := in_order(set(ids) - set(network.ids)):
        others = f" In the network but not in the records: {listing(absent)}." if absent else ""
        raise InputError(
            f"the ids in task.files and in [network] differ. In the records but not in the network: "
            f"{listing(strangers)}.{others} Spell them alike, or remove those; task.agent_column says which column "
            "holds the ids."
        )
    if absent:
        records.notes.append(f"Left out agents that are in the network but not in the records: {listing(absent)}.")
    return network if ids == network.ids else among(network, ids)


def split(records: "Records", name: str, holdout: float) -> tuple[Array, Array]:
    """Return an agent's rows [features | target] for training, and its last ones for testing."""
    rows = np.column_stack([records.features[name], records.target[name]])
    held = int(np.clip(round(holdout * len(rows)), 1, len(rows) - 1))
    return rows[:-held], rows[-held:]


def without_outliers(
    parts: list[tuple[Array, Array]], records: "Records", ids: list[str], names: list[str], private: bool
) -> tuple[list[tuple[Array, Array]], list[str]]:
    """Return each agent's rows for training and for testing without the outliers, and notes that name those."""
    blocks = [block for part in parts for block in part]
    lengths, places = [len(block) for block in blocks], np.concatenate([records.places[name] for name in ids])
    owners, held = np.divmod(np.arange(len(blocks)).repeat(lengths), 2)

    def place(row: int) -> str:
        return f"{records.paths[places[row, 0]].name}, line {places[row, 1]} (agent {ids[owners[row]]})"

    dropped, notes = screen(np.concatenate(blocks), owners, held == 0, names, place, private)
    kept = [block[~out] for block, out in zip(blocks, np.split(dropped, np.cumsum(lengths)[:-1]), strict=True)]
    if empty := [ids[n // 2] for n, block in enumerate(kept) if not len(block)]:
        raise InputError(
            f"{' '.join(notes)} Agent {empty[0]} then has no row to learn from or to test on; give it more."
        )
    return list(zip(kept[::2], kept[1::2], strict=True)), notes
