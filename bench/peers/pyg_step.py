"""PyG's side of model_steps.py: prints the median seconds of a step.

A layer gets only the hops that it needs, as with trim_to_layer. Its graph is also bipartite, which
spares it the outputs for the outermost hop that trim_to_layer leaves in.
"""

import sys

import pyg_lib
import torch
from torch_geometric.index import index2ptr
from torch_geometric.nn import GATConv
from torch_geometric.utils import spmm

from bench.peers.training import HEADS, Forward, TypedLayer, Workload, print_step_seconds
from bench.support.timing import FANOUTS

HOPS = range(len(FANOUTS), 0, -1)  # that each layer needs


def gat(work: Workload, layers: torch.nn.ModuleList) -> Forward:
    (key,) = work.offsets
    layers.extend(GATConv(inputs, outputs // HEADS, HEADS) for inputs, outputs in work.shapes[:-1])
    layers.append(GATConv(*work.shapes[-1], HEADS, concat=False))

    def forward(seeds: torch.Tensor) -> torch.Tensor:
        sources, targets, ids, _, node_counts, edge_counts = pyg_lib.sampler.neighbor_sample(
            work.offsets[key], work.neighbors[key], seeds, FANOUTS, csc=True, return_edge_id=False
        )
        edges = torch.stack([sources, targets])
        rows = work.features[work.target].index_select(0, ids)
        for layer, hops in zip(layers, HOPS, strict=True):
            own = rows[: sum(node_counts[:hops])]
            rows = layer((rows, own), edges[:, : sum(edge_counts[:hops])])
            if hops > 1:
                rows = rows.relu_()
        return rows

    return forward


def mean_of(
    rows: torch.Tensor, sources: torch.Tensor, targets: torch.Tensor, count: int
) -> torch.Tensor:
    """The sampler gives the edges in order of target, so they are a sparse matrix as they are."""
    offsets, ones = index2ptr(targets, count), torch.ones(len(sources))
    matrix = torch.sparse_csr_tensor(offsets, sources, ones, (count, len(rows)))
    mean: torch.Tensor = spmm(matrix, rows, "mean")
    return mean


def typed_sage(work: Workload, layers: torch.nn.ModuleList) -> Forward:
    layers.extend(TypedLayer(work, *shape) for shape in work.shapes)
    lists, fanouts = (work.offsets, work.neighbors), dict.fromkeys(work.offsets, FANOUTS)

    def forward(seeds: torch.Tensor) -> torch.Tensor:
        sources, targets, ids, _, node_counts, edge_counts = pyg_lib.sampler.hetero_neighbor_sample(
            *lists, {work.target: seeds}, fanouts, csc=True, return_edge_id=False
        )
        rows = {name: part.index_select(0, ids[name]) for name, part in work.features.items()}
        for layer, hops in zip(layers, HOPS, strict=True):
            counts = {name: sum(node_counts[name][:hops]) for name in rows}
            own = {name: rows[name][:count] for name, count in counts.items() if count}
            ends = {key: sum(edge_counts[key][:hops]) for key in work.offsets if key[2] in own}
            means = {
                key: mean_of(rows[key[0]], sources[key][:end], targets[key][:end], counts[key[2]])
                for key, end in ends.items()
            }
            rows = layer(own, means)
            if hops > 1:
                rows = {name: part.relu_() for name, part in rows.items()}
        return rows[work.target]

    return forward


def main(model: str, folder: str, steps: int) -> None:
    work, layers = Workload(folder), torch.nn.ModuleList()
    forward = {"gat": gat, "typed_sage": typed_sage}[model](work, layers)
    print_step_seconds(work, layers, forward, steps)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
