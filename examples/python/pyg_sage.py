"""Trains PyG's GraphSAGE on a stored graph, of which each worker holds a share.

covey run -n 2 -- python pyg_sage.py GRAPH [EPOCHS] [SEED]
"""

import copy
import sys

import numpy as np
import torch
from torch_geometric.nn import GraphSAGE

import covey
import covey.torch
from covey.pyg import NeighborLoader

epochs = int(sys.argv[2]) if len(sys.argv) > 2 else 50
seed = int(sys.argv[3]) if len(sys.argv) > 3 else 0
group = covey.init()
graph = covey.Graph(sys.argv[1])
loader = NeighborLoader(
    graph, [10, 10], graph.split("train"), batch_size=140, shuffle=True, seed=seed
)
validation = NeighborLoader(graph, [-1, -1], graph.split("val"), batch_size=2048)
test = NeighborLoader(graph, [-1, -1], graph.split("test"), batch_size=2048)

# The state gives all workers worker 0's weights, and each keeps its own dropout.
torch.manual_seed(seed * group.workers + group.rank)
model = GraphSAGE(graph.feature_count(), 64, 2, len(graph.classes()), dropout=0.5)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4)
averager = covey.torch.Averager(model, loader)


@torch.no_grad()
def accuracy(batches: NeighborLoader) -> float:
    model.eval()
    tally = np.zeros(2)
    for batch in batches:
        right = (model(batch.x, batch.edge_index).argmax(1) == batch.y)[: batch.batch_size]
        tally += [int(right.sum()), len(right)]
    group.allreduce(tally)
    return float(tally[0] / tally[1])


@covey.run
def train(state: covey.State) -> None:
    while loader.epoch < epochs:
        model.train()
        for batch in loader:
            optimizer.zero_grad()
            logits = model(batch.x, batch.edge_index)[: batch.batch_size]
            loss = torch.nn.functional.cross_entropy(logits, batch.y[: batch.batch_size])
            loss.backward()
            averager.average()
            optimizer.step()
            state.commit(loss)
        if (score := accuracy(validation)) > state.best:
            state.best, state.best_weights = score, copy.deepcopy(model.state_dict())
    model.load_state_dict(state.best_weights)
    score = accuracy(test)
    if group.rank == 0:
        print(f"test accuracy {score:.3f}")


train(covey.State(model=model, optimizer=optimizer, loader=loader, best=-1.0))
