"""Cut the network's constraints into each agent's own 𝒟_k and b_k, laid out for the projection."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse

from netsim.agents.projection import FIXED, OWN, PATCH, TERM, Projection, weigh
from netsim.core.errors import InputError
from netsim.core.kernel import Array, aligned, copied, offsets, spans, table
from netsim.core.pinning import address_of, pin
from netsim.core.vectors import BLOCK
from netsim.model.base import Model
from netsim.model.constraints import Constraints

_DENSE_WORK = 1e9  # rows² × columns of one agent's dense system
NO_PROJECTION = Projection(
    FIXED, 1.0, 1.0, 1, 1, np.zeros(0), table(PATCH, 0), np.zeros(0, np.uint32), table(TERM, 0), np.zeros((0, 1)),
    np.zeros(0), np.zeros(0), np.zeros((0, 2, 1)), np.zeros((0, 1)), np.zeros((0, 1)), np.zeros((0, 0, 0, 1)),
    np.zeros(0, np.int64), np.zeros(0, np.int64),
)  # fmt: skip


class Neighbourhood(NamedTuple):
    """An agent's constraints 𝒟_k w + b_k = 0, where w stacks the tasks of `agents`: its own first."""

    agents: list[str]
    matrix: Array
    offset: Array


class SparseNeighbourhood(NamedTuple):
    """The same, in the room that a hub can spare: 𝒟_k is the matrix of these entries ⊗ I."""

    agents: list[str]
    entries: tuple[Array, Array, Array]  # rows, columns, values
    units: int
    offset: Array  # (rows, size of I)

    def dense(self) -> Neighbourhood:
        (rows, columns, values), matrix = self.entries, np.zeros((len(self.offset), self.units))
        matrix[rows, columns] = values
        return Neighbourhood(self.agents, np.kron(matrix, np.eye(self.offset.shape[1])), self.offset.ravel())


def neighbourhood(model: Model, k: int) -> SparseNeighbourhood:
    """Return 𝒟_k and b_k over all coordinates of the agents that they involve."""
    constraints, matrix = model.constraints, model.constraints.matrix
    rows = constraints.membership.indices[slice(*constraints.membership.indptr[k : k + 2])]
    lengths = matrix.indptr[rows + 1] - matrix.indptr[rows]
    entries = spans(matrix.indptr[rows], lengths)
    members = list(dict.fromkeys([k, *np.unique(constraints.owners[matrix.indices[entries]]).tolist()]))
    units = model.coordinates(members)[:: constraints.copies] // constraints.copies
    order = np.argsort(units)
    places = np.arange(len(rows)).repeat(lengths), order[np.searchsorted(units, matrix.indices[entries], sorter=order)]
    names = [model.network.ids[member] for member in members]
    return SparseNeighbourhood(names, (*places, matrix.data[entries]), len(units), constraints.offset[rows])


def build_projection(model: Model, constraints: Constraints, weights: int, relaxation: float) -> Projection:
    """Return the tables with which agents project on `constraints`.

    FIXED weights project on each constraint separately and average, as MDA does.
    """
    network, owners, first_unit = model.network, constraints.owners, constraints.first_unit
    tied, agents, rows, own, other = find_ties(constraints)
    units, sources = constraints.matrix.indices[own], constraints.matrix.indices[other]
    a, b = constraints.matrix.data[own], constraints.matrix.data[other]
    slots = 1 + network.find(owners[sources], agents) - network.first[agents]
    numbers = constraints.numbers[rows]
    opens = np.append(True, (np.diff(agents) != 0) | (np.diff(numbers) != 0))[: len(agents)]
    share = a**2 / (a**2 + b**2) / np.bincount(agents, opens, network.size)[agents]

    dense = {k: _dense_patch(model, constraints, k, weights) for k in np.flatnonzero(~tied).tolist()}
    sizes = 1 + np.bincount(units, minlength=len(owners))
    for k, (columns, _) in dense.items():
        sizes[first_unit[k] : first_unit[k + 1]] = len(columns)
    first_term = offsets(sizes)

    # At first every term is the unit's own; then the ties and the dense patches are written over them.
    reads, terms = np.repeat(np.arange(len(owners)), sizes), table(TERM, first_term[-1], slot=OWN)
    shifts = np.zeros((len(terms), constraints.copies))
    order = np.argsort(units, kind="stable")
    places = np.empty(len(units), np.int64)
    places[order] = spans(first_term[:-1] + 1, np.bincount(units, minlength=len(owners)))
    reads[places], shifts[places] = sources, -constraints.offset[rows] / a[:, None]
    terms["slot"][places], terms["slope"][places], terms["share"][places] = slots, -b / a, share
    patches = table(PATCH, network.size, unit=first_unit[:-1], units=np.diff(first_unit))
    patches["link"], patches["links"] = network.first[:-1], network.degrees
    patches["first"][list(dense)] = offsets([system.size for _, system in dense.values()])[:-1]
    for k, (columns, system) in dense.items():
        span = slice(first_term[first_unit[k]], first_term[first_unit[k + 1]])
        incoming = 1 + np.searchsorted(network.neighbours(k), owners[columns])
        reads[span] = np.tile(columns, patches["units"][k])
        terms["slot"][span] = np.tile(np.where(owners[columns] == k, OWN, incoming), patches["units"][k])
        patches["rows"][k] = len(system)
    terms["row"] = (reads - first_unit[owners[reads]]) * constraints.copies

    matrices = np.concatenate([np.zeros(0), *(system.ravel() for _, system in dense.values())])
    height, width = np.max([(0, 1), *(system.shape for _, system in dense.values())], axis=0)
    errors = model.data.sources["step"] * model.data.sources["noise"] ** 2 / 2
    floors = errors.clip(1e-12 * errors.max() or 1e-100)  # an agent without noise is trusted fully, not divided by
    patches["floor"] = floors
    return Projection(
        weights=weights,
        steepness=1 / float(model.power_unit),
        relaxation=float(relaxation),
        copies=constraints.copies,
        longest=int(model.sizes.max()),
        floors=floors[network.senders],
        patches=patches,
        first_term=first_term.astype(np.uint32),
        terms=terms,
        shifts=shifts,
        matrices=matrices,
        powers=np.zeros(0),
        spreads=np.zeros((1 + network.degrees.max(), 2, 0)),
        gains=np.zeros((len(terms), 0)),
        biases=np.zeros((model.starts[-1], 0)),
        work=np.zeros((3, height + 1, max(height, width), 0)),
        sources=np.zeros(np.diff(first_term[first_unit]).max(), np.int64),
        ends=np.zeros(height, np.int64),
    )


def own_part(projection: Projection, k: int) -> Projection:
    """Return a copy of agent k's tables, and of nobody else's. In them it is agent 0."""
    patch, copies = copied(projection.patches[k : k + 1]), projection.copies
    unit, units, link, links, first, rows = (
        int(patch[0][name]) for name in ("unit", "units", "link", "links", "first", "rows")
    )
    bounds = projection.first_term[unit : unit + units + 1]
    terms = copied(projection.terms[bounds[0] : bounds[-1]])
    patch["unit"] = patch["link"] = patch["first"] = 0
    width = len(terms) // units + copies if rows else 1
    return projection._replace(
        floors=projection.floors[link : link + links].copy(),
        patches=patch,
        first_term=bounds - bounds[0],
        terms=terms,
        shifts=projection.shifts[bounds[0] : bounds[-1]].copy(),
        matrices=projection.matrices[first : first + rows * width].copy(),
        powers=np.zeros(0),
        spreads=np.zeros((1 + links, 2, 0)),
        gains=np.zeros((len(terms), 0)),
        biases=np.zeros((units * copies, 0)),
        work=np.zeros((3, rows + 1, max(rows, width), 0)),
        sources=np.zeros(len(terms), np.int64),
        ends=np.zeros(rows, np.int64),
    )


def with_room(projection: Projection, runs: int) -> Projection:
    """Return the projection with arrays of its own for the gains of this many runs."""
    fresh: dict[str, Any] = {
        name: aligned(*getattr(projection, name).shape[:-1], min(runs, BLOCK))
        for name in ("spreads", "gains", "biases", "work")
    }
    roomy = projection._replace(
        patches=copied(projection.patches),
        powers=aligned(len(projection.floors)),
        sources=projection.sources.copy(),
        ends=projection.ends.copy(),
        **fresh,
    )
    return roomy._replace(weigher=address_of(weigh, pin(roomy), 0))


def find_ties(constraints: Constraints) -> tuple[Array, Array, Array, Array, Array]:
    """Mark the agents whose every row ties one unit of their own to a unit that no other row has.

    Return also their rows: the agent, the row, and where the matrix holds the own and the other coefficient.
    """
    matrix, owners, membership = constraints.matrix, constraints.owners, constraints.membership
    agents, rows = np.repeat(np.arange(membership.shape[0]), np.diff(membership.indptr)), membership.indices
    first, last = matrix.indptr[rows], matrix.indptr[rows + 1] - 1
    first_is_own, last_is_own = owners[matrix.indices[first]] == agents, owners[matrix.indices[last]] == agents
    own, other = np.where(first_is_own, first, last), np.where(first_is_own, last, first)
    tied = np.ones(membership.shape[0], bool)
    tied[agents[(last != first + 1) | (first_is_own == last_is_own)]] = False
    for group, unit in (agents, other), (constraints.numbers[rows], own):
        keys = group * np.int64(len(owners)) + matrix.indices[unit]
        order = np.argsort(keys, kind="stable")
        tied[agents[order[1:][np.diff(keys[order]) == 0]]] = False
    kept = tied[agents]
    return tied, agents[kept], rows[kept], own[kept], other[kept]


def local_system(constraints: Constraints, k: int, rows: Array) -> tuple[Array, Array]:
    """Return the units in some rows, those of agent k first, and the rows as a dense [matrix | offset]."""
    matrix, own = constraints.matrix, np.arange(*constraints.first_unit[k : k + 2])
    lengths = matrix.indptr[rows + 1] - matrix.indptr[rows]
    entries = spans(matrix.indptr[rows], lengths)
    units, position = np.unique(np.append(own, matrix.indices[entries]), return_inverse=True)
    system = np.zeros((len(rows), len(units)))
    system[np.repeat(np.arange(len(rows)), lengths), position[len(own) :]] = matrix.data[entries]
    order = np.argsort((units < own[0]) | (units > own[-1]), kind="stable")
    return units[order], np.hstack([system[:, order], constraints.offset[rows]])


def _dense_patch(model: Model, constraints: Constraints, k: int, weights: int) -> tuple[Array, Array]:
    membership = constraints.membership
    rows = membership.indices[membership.indptr[k] : membership.indptr[k + 1]]
    if len(rows) ** 3 > _DENSE_WORK:
        raise InputError(
            f"agent {model.network.ids[k]} has {len(rows):,} rows of constraints, past netsim's limit of "
            f"{_DENSE_WORK ** (1 / 3):,.0f}. There is no limit when each row ties just two coordinates."
        )
    columns, system = local_system(constraints, k, rows)
    system /= np.linalg.norm(system[:, : len(columns)], axis=1, keepdims=True)
    if weights == FIXED:
        parts = np.split(system, np.flatnonzero(np.diff(constraints.numbers[rows])) + 1)
        return columns, np.vstack([row for part in parts for row in _orthonormal(part, len(columns))]) / len(
            parts
        ) ** 0.5
    triangle, order = linalg.qr(system[:, : len(columns)].T, mode="r", pivoting=True)
    system = system[np.sort(order[: (abs(triangle.diagonal()) > 1e-9).sum()])]
    # The others' units go in the order in which rows first need them, so that early rows are short.
    needed = np.where(constraints.owners[columns] == k, -1, (system[:, : len(columns)] != 0).argmax(axis=0))
    system[:, : len(columns)] = system[:, (order := np.argsort(needed, kind="stable"))]
    return columns[order], system


def _orthonormal(system: Array, columns: int) -> Iterator[Array]:
    """Yield equivalent rows that are orthonormal. Gram-Schmidt keeps the zeros that say whom a row does not need."""
    basis = np.zeros((0, system.shape[1]))
    for row in system:
        for _ in range(2):
            row = row - (basis[:, :columns] @ row[:columns]) @ basis
        if (length := np.linalg.norm(row[:columns])) > 1e-9:
            basis = np.vstack([basis, row / length])
            yield basis[-1]


def mixing(model: Model, projection: Projection, powers: Array) -> tuple[sparse.csr_array, Array]:
    """Return 𝒫 and −f of eq. 20 and 21, over all coordinates, when every agent is present and sends σ² = `powers`."""
    projection, network, copies = with_room(projection, 1), model.network, projection.copies
    projection.powers[:], pinned = np.asarray(powers, float)[network.senders], pin(projection)
    for k in range(network.size):
        weigh(pinned, k)
    terms, sizes = projection.terms, np.diff(projection.first_term).astype(int)
    agents = np.repeat(np.arange(network.size), projection.patches["units"]).repeat(sizes)
    heard = terms["slot"] != OWN
    agents[heard] = network.senders[network.first[agents[heard]] + terms["slot"][heard] - 1]
    columns = (model.starts[agents] + terms["row"]) // copies
    reduced = sparse.csr_array((projection.gains[:, 0], columns, offsets(sizes)), shape=(len(sizes),) * 2)
    return sparse.csr_array(sparse.kron(reduced, sparse.eye_array(copies), "csr")), projection.biases[:, 0]
