"""DGL's side of train_step.py: prints the median seconds of a step."""

import json
import statistics
import sys
import time

import dgl
import torch

from bench.support.stored_graph import StoredGraph

WARM_UP = 3


def main(folder: str, steps: int) -> None:
    torch.set_num_threads(1)
    stored = StoredGraph(folder)
    lists = {name: torch.from_numpy(array) for name, array in stored.lists().items()}
    no_ids = torch.tensor([], dtype=torch.int64)
    graph = dgl.graph(("csc", (lists["offsets"], lists["neighbors"], no_ids)))
    features = torch.from_numpy(stored.node_array("features")).clone()
    labels = torch.from_numpy(stored.node_array("labels")).long()
    train = torch.from_numpy(stored.common("nodes0.train").astype("int64"))
    train = train[torch.randperm(len(train))]
    widths = [features.shape[1], 256, 256, int(labels.max()) + 1]
    layers = torch.nn.ModuleList(dgl.nn.SAGEConv(*widths[i : i + 2], "mean") for i in range(3))
    optimiser = torch.optim.Adam(layers.parameters(), lr=0.003)
    mapping: dict[str, object] = {}

    seconds = []
    for step in range(WARM_UP + steps):
        began = time.perf_counter()
        seeds = train[step * 1024 : (step + 1) * 1024]
        # NeighborSampler would pass over the fused kernel on one thread.
        inputs, blocks = seeds, []
        for fanout in [15, 10, 5]:
            blocks.append(graph.sample_neighbors_fused(inputs, fanout, mapping=mapping))
            inputs = blocks[-1].srcdata[dgl.NID]
        rows = features.index_select(0, inputs)
        for depth, (layer, block) in enumerate(zip(layers, blocks[::-1], strict=True)):
            rows = layer(block, rows)
            if depth < 2:
                rows = rows.relu_()
        loss = torch.nn.functional.cross_entropy(rows, labels[seeds])
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        seconds.append(time.perf_counter() - began)
    print(json.dumps(statistics.median(seconds[WARM_UP:])))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
