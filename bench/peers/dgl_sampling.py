"""sampling.py's comparison with DGL's fused kernel."""

import json
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import dgl
import torch

from bench.support.graph_calls import Sampler
from bench.support.stored_graph import Array, StoredGraph
from bench.support.timing import FANOUTS, rates, seed_batches


def main(folder: Path) -> None:
    torch.set_num_threads(1)
    lists = {
        name: torch.from_numpy(array).clone() for name, array in StoredGraph(folder).lists().items()
    }
    no_ids = torch.tensor([], dtype=torch.int64)
    graph = dgl.graph(("csc", (lists["offsets"], lists["neighbors"], no_ids)))
    mapping: dict[str, object] = {}

    def fused(seeds: Array) -> int:
        nodes, edges = torch.from_numpy(seeds), 0
        for fanout in FANOUTS:
            block = graph.sample_neighbors_fused(nodes, fanout, mapping=mapping)
            nodes = block.srcdata[dgl.NID]
            edges += block.num_edges()
        return edges

    def covey(sampler: Sampler, seeds: Array) -> int:
        sampler.sample(seeds)
        return int(sampler.edges().count)

    sides: dict[str, Callable[[Array], int]] = {
        "peer": fused,
        "plain": partial(covey, Sampler(folder, [FANOUTS])),
        "ids": partial(covey, Sampler(folder, [FANOUTS], edge_ids=True)),
    }
    found = rates(seed_batches(graph.num_nodes(), 20), sides)
    peer = "DGL's fused kernel"
    print(
        json.dumps(
            [
                ["Uniform", peer, found["peer"], found["plain"]],
                ["Uniform, with edge ids", peer, found["peer"], found["ids"]],
            ]
        )
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
