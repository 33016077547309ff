"""Trains PyG's GraphSAGE on a stored graph, of which each worker holds a share. The model has
the same bits on any number of workers.

covey run -n 2 -- python pyg_sage.py GRAPH [EPOCHS] [SEED]
"""

import copy
import hashlib
import itertools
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
    graph, [10, 10], graph.split("train"), batch_size=140, shuffle=True, seed=seed, slices=4
)
validation = NeighborLoader(graph, [-1, -1], graph.split("val"), batch_size=2048, slices=4)
test = NeighborLoader(graph, [-1, -1], graph.split("test"), batch_size=2048, slices=4)

torch.manual_seed(seed)
model = GraphSAGE(graph.feature_count(), 64, 2, len(graph.classes()), dropout=0.5)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4)
averager = covey.torch.Averager(model, loader)


@torch.no_grad()
def accuracy(batches: NeighborLoader) -> float:
    model.eval()
    tally = np.zeros(2)
    for batch in itertools.chain.from_iterable(batches.steps()):
        right = (model(batch.x, batch.edge_index).argmax(1) == batch.y)[: batch.batch_size]
        tally += [int(right.sum()), len(right)]
    group.allreduce(tally)
    return float(tally[0] / tally[1])


@covey.run
def train(state: covey.State) -> None:
    while loader.epoch < epochs:
        model.train()
        for step in loader.steps():
            optimizer.zero_grad()
            for batch in step:
                logits = model(batch.x, batch.edge_index)[: batch.batch_size]
                torch.nn.functional.cross_entropy(logits, batch.y[: batch.batch_size]).backward()
            averager.average()
            optimizer.step()
            state.commit()
        if (score := accuracy(validation)) > state.best:
            state.best, state.best_weights = score, copy.deepcopy(model.state_dict())
    model.load_state_dict(state.best_weights)
    score = accuracy(test)
    if group.rank == 0:
        weights = b"".join(value.numpy().tobytes() for value in model.state_dict().values())
        print(f"weights {hashlib.sha256(weights).hexdigest()[:16]}")
        print(f"test accuracy {score:.3f}")


train(covey.State(model=model, optimizer=optimizer, loader=loader, best=-1.0))
