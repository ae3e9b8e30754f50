"""Dynamic multilayer graphs: models, estimators and edge privacy. Arrays in, arrays out.

A snapshot has shape (n1, n2, layer), a stream (time, n1, n2, layer), and block rates (layer, K, K).
"""

from netsim.multilayer.communities import adjusted_rand_index, cluster, find_communities
from netsim.multilayer.estimators import METHODS, estimate
from netsim.multilayer.graphs import from_networkx, to_networkx
from netsim.multilayer.learning import Learner
from netsim.multilayer.models import (
    ar1_msbm,
    ar1_network,
    block_tensor,
    changing,
    dot_product_tensor,
    draw_edges,
    group_labels,
    planted,
    sticky_positions,
)
from netsim.multilayer.offline import find_changes
from netsim.multilayer.online import ChangeMonitor, calibrate
from netsim.multilayer.privacy import Flips, privatize_nodes
from netsim.multilayer.tensors import hpca
from netsim.multilayer.window import AdaptiveWindow

__all__ = [
    "METHODS",
    "AdaptiveWindow",
    "ChangeMonitor",
    "Flips",
    "Learner",
    "adjusted_rand_index",
    "ar1_msbm",
    "ar1_network",
    "block_tensor",
    "calibrate",
    "changing",
    "cluster",
    "dot_product_tensor",
    "draw_edges",
    "estimate",
    "find_changes",
    "find_communities",
    "from_networkx",
    "group_labels",
    "hpca",
    "planted",
    "privatize_nodes",
    "sticky_positions",
    "to_networkx",
]
