"""Fits a table of embeddings that is sharded over the workers, on their GPUs if they have any.

torchrun --nproc-per-node 2 dgl_embeddings.py
"""

import torch

import covey
from covey.dgl import NDArrayPartition, ShardedEmbedding, sparse_all_to_all_pull

ROWS, WIDTH = 1001, 8

group = covey.init()
device = torch.device(f"cuda:{group.local_rank}" if torch.cuda.is_available() else "cpu")
if device.type == "cuda":
    torch.cuda.set_device(device)
partition = NDArrayPartition(ROWS, group.workers, mode="remainder")
own_ids = partition.get_local_indices(group.rank, device)
targets = torch.sin(own_ids[:, None] * torch.arange(WIDTH, device=device))

torch.manual_seed(group.rank)
embedding = ShardedEmbedding(ROWS, WIDTH, partition, device=device)
optimizer = torch.optim.Adagrad(embedding.parameters(), lr=1.0)
for _ in range(60):
    ids = torch.randint(ROWS, [500], device=device)
    loss = (embedding(ids) - sparse_all_to_all_pull(ids, targets, partition)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
if group.rank == 0:
    print(f"error {loss:.6f}")
