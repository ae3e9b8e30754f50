"""Convert between tensors and networkx graphs, one graph a layer."""

from collections.abc import Hashable, Iterable, Sequence

import networkx as nx
import numpy as np
from numpy.typing import ArrayLike

from netsim.core.errors import InputError, listing
from netsim.multilayer.checks import as_edges, as_tensor
from netsim.multilayer.tensors import is_undirected


def from_networkx(
    layers: nx.Graph | Iterable[nx.Graph], nodes: Sequence[Hashable] | None = None
) -> tuple[np.ndarray, list[Hashable]]:
    """Return a boolean tensor (n, n, layer) and the order of its nodes, by default that of first appearance.

    Weights and parallel edges are ignored. A node that a layer lacks has no edges there.
    """
    graphs = [layers] if isinstance(layers, nx.Graph) else list(layers)
    found = dict.fromkeys(node for graph in graphs for node in graph)
    order = list(found if nodes is None else nodes)
    index = {node: i for i, node in enumerate(order)}
    if len(index) < len(order):
        raise InputError("nodes names a node twice.")
    if missing := [node for node in found if node not in index]:
        raise InputError(f"nodes lacks {listing(missing)}, which the graphs have.")
    A = np.zeros((len(order), len(order), len(graphs)), dtype=bool)
    for layer, graph in enumerate(graphs):
        for node, neighbours in graph.adjacency():
            A[index[node], [index[other] for other in neighbours], layer] = True
    return A, order


def to_networkx(adjacency: ArrayLike, nodes: Sequence[Hashable] | None = None) -> list[nx.Graph]:
    """Return a graph for each layer of a binary tensor (n, n, layer). They are directed unless all are symmetric."""
    A = as_edges(as_tensor(adjacency, "adjacency"), "adjacency")
    n = len(A if nodes is None else set(nodes))
    if A.shape[:2] != (n, n):
        raise InputError(f"adjacency has shape {A.shape}; expected ({n}, {n}, layer) for {n} distinct nodes.")
    kind = nx.Graph if is_undirected(A) else nx.DiGraph
    return [
        nx.from_numpy_array(layer, create_using=kind, edge_attr=None, nodelist=nodes) for layer in A.transpose(2, 0, 1)
    ]
