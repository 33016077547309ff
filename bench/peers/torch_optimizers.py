"""Trains the same table with Covey's sparse optimisers and with PyTorch's."""

import json

import numpy as np
import torch

from bench.support.row_calls import Group, Table

ROWS = 500
WIDTH = 19
RATE = 0.03


def main() -> None:
    group = Group()
    peers = {"sgd": torch.optim.SGD, "adagrad": torch.optim.Adagrad, "adam": torch.optim.SparseAdam}
    results = []
    for name, peer in peers.items():
        random = np.random.default_rng(0)
        table = Table(group, ROWS, WIDTH, name)
        start = table.pull(np.arange(ROWS))
        theirs = torch.nn.Embedding.from_pretrained(torch.tensor(start), freeze=False, sparse=True)
        optimizer = peer(theirs.parameters(), lr=RATE)
        for _ in range(200):
            ids = random.zipf(1.3, size=64) % ROWS
            gradients = random.standard_normal((64, WIDTH), dtype=np.float32)
            optimizer.zero_grad()
            theirs(torch.from_numpy(ids)).backward(torch.from_numpy(gradients))
            optimizer.step()
            share = np.array_split(np.arange(64), group.workers)[group.rank]
            table.update(ids[share], gradients[share], RATE)
        ours = table.pull(np.arange(ROWS))
        difference = np.abs(ours - theirs.weight.detach().numpy()).max()
        results.append([peer.__name__, float(np.abs(ours - start).max()), float(difference)])
        table.destroy()
    if group.rank == 0:
        print(json.dumps(results))
    group.finish()


if __name__ == "__main__":
    main()
