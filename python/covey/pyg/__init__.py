"""For PyTorch Geometric: neighbour loaders, stored graphs, and pyg-lib's distributed operations."""

from covey.pyg._convert import write_graph
from covey.pyg._link_loader import LinkNeighborLoader
from covey.pyg._node_loader import NeighborLoader
from covey.pyg._ops import (
    dist_neighbor_sample,
    hetero_relabel_neighborhood,
    merge_sampler_outputs,
    relabel_neighborhood,
)

__all__ = [
    "LinkNeighborLoader",
    "NeighborLoader",
    "dist_neighbor_sample",
    "hetero_relabel_neighborhood",
    "merge_sampler_outputs",
    "relabel_neighborhood",
    "write_graph",
]
