"""Call one of networkx's graph generators, after judging from its arguments how large the graph will be."""

import inspect
import math
from collections.abc import Callable
from typing import Any

import networkx as nx

from netsim.core.errors import InputError, suggest
from netsim.scenario import limits
from netsim.scenario.explain import show

_PAIRS = 2e8  # some generators look at every pair of nodes
_OTHER = 6_000  # for a generator with no formula here, the product of its arguments: even all linked, so many fit

# The generators' names, and their number of nodes and links from their leading arguments.
_SIZES: dict[str, Callable[..., tuple[float, float]]] = {
    "path_graph cycle_graph star_graph empty_graph random_labeled_tree": lambda n, *_: (n, n),
    "wheel_graph": lambda n, *_: (n, 2 * n),
    "ladder_graph circular_ladder_graph": lambda n, *_: (2 * n, 3 * n),
    "complete_graph": lambda n, *_: (n, n * n / 2),
    "grid_2d_graph triangular_lattice_graph": lambda m, n, *_: (m * n, 2 * m * n),
    "hexagonal_lattice_graph": lambda m, n, *_: (2 * m * n, 3 * m * n),
    "grid_graph": lambda sides, *_: (math.prod(sides), math.prod(sides) * len(sides)),
    "circulant_graph": lambda n, steps, *_: (n, n * len(steps)),
    "full_rary_tree": lambda _, n, *__: (n, n),
    "balanced_tree": lambda r, h, *_: (r**h + h, r**h + h),
    "hypercube_graph": lambda n, *_: (2**n, n * 2**n / 2),
    "binomial_tree": lambda n, *_: (2**n, 2**n),
    "mycielski_graph dorogovtsev_goltsev_mendes_graph": lambda n, *_: (3**n, 3**n),
    "kneser_graph": lambda n, k, *_: (n ** min(k, n - k), n ** (2 * min(k, n - k))),
    "sudoku_graph": lambda n, *_: (n**4, 2 * n**6),
    "margulis_gabber_galil_graph": lambda n, *_: (n * n, 4 * n * n),
    "navigable_small_world_graph": lambda n, p, q, r, dim, *_: (n**dim, n ** (2 * dim) / 10),
    "caveman_graph connected_caveman_graph ring_of_cliques": lambda groups, k, *_: (groups * k, groups * k * k / 2),
    "barbell_graph lollipop_graph": lambda clique, path, *_: (2 * clique + path, clique**2 + path),
    "complete_bipartite_graph": lambda m, n, *_: (m + n, m * n),
    "planted_partition_graph": lambda n, k, inside, outside, *_: (n * k, n * k * k * (inside + n * outside) / 2),
    "random_regular_graph": lambda d, n, *_: (n, n * d / 2),
    "gnm_random_graph": lambda n, m, *_: (n, m),
    "fast_gnp_random_graph gnp_random_graph": lambda n, p, *_: (n, p * n * n / 2),
    "barabasi_albert_graph powerlaw_cluster_graph": lambda n, m, *_: (n, n * m),
    "watts_strogatz_graph connected_watts_strogatz_graph newman_watts_strogatz_graph": lambda n, k, *_: (n, n * k / 2),
    "random_geometric_graph": lambda n, radius, dim, *_: (n, n * n / 2 * min(1, 2 * radius) ** dim),
}
_FORMULAS = {name: formula for names, formula in _SIZES.items() for name in names.split()}


def generate(name: str, arguments: dict[str, Any], seed: int) -> nx.Graph:
    """Return the graph with its nodes in the generator's order. Nothing but a graph generator can be called."""
    known = {
        key: function
        for key, function in vars(nx.generators).items()
        if callable(function) and function.__module__.startswith("networkx.generators.") and key[0] != "_"
    }
    if name not in known:
        raise InputError(f"network.generator is {show(name)}, which networkx does not have. {suggest(name, known)}")
    signature = inspect.signature(known[name])
    # `backend` would import a package, and `create_using` be called.
    allowed = [key for key in signature.parameters if key not in ("create_using", "backend", "backend_kwargs")]
    for key in arguments:
        if key not in allowed:
            raise InputError(f"network.arguments.{key} is not an argument of {name}. {suggest(key, allowed)}")
    arguments = ({"seed": seed} if "seed" in allowed else {}) | arguments
    try:
        call = signature.bind(**arguments)
        call.apply_defaults()
        _check_size(known[name].__name__, [_size(value) for key, value in call.arguments.items() if key != "seed"])
        graph = known[name](**arguments)
    except InputError:
        raise
    except Exception as error:  # the generators raise whatever their arithmetic does
        raise InputError(f"network.arguments do not suit {name}({', '.join(allowed)}): {error}") from None
    if not isinstance(graph, nx.Graph):
        raise InputError(f"network.generator is {show(name)}, which does not return one graph; choose another.")
    return graph


def _size(value: Any) -> Any:
    """Return whole numbers as floats, whose powers overflow where those of integers would take for ever."""
    return float(value) if isinstance(value, int) else value


def _check_size(name: str, values: list[Any]) -> None:
    try:
        nodes, links = _FORMULAS[name](*values)
    except OverflowError:
        nodes = links = math.inf
    except (KeyError, TypeError):
        sizes = [
            max(len(value), sum(n for n in value if isinstance(n, int))) if isinstance(value, list) else value
            for value in values
        ]
        nodes = math.prod(size for size in sizes if isinstance(size, float | int) and size > 1)
        cure = "For a larger network use grid_2d_graph, fast_gnp_random_graph, barabasi_albert_graph or a file."
        return limits.refuse_above(_OTHER, nodes, f"possible nodes from network.generator {name}", cure)
    limits.refuse_above(limits.AGENTS, nodes, "agents from network.arguments")
    limits.refuse_above(limits.LINKS, links, "links from network.arguments")
    if name == "gnp_random_graph":
        limits.refuse_above(_PAIRS, nodes * nodes / 2, "pairs for network.generator", "Use fast_gnp_random_graph.")
