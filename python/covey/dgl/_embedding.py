"""An embedding whose shard is an ordinary parameter, on any device."""

from typing import Any

import torch
from torch import Tensor

from covey._arrays import integer
from covey._errors import ArgumentError, UnsupportedError
from covey._group import init
from covey.dgl._exchange import sparse_all_to_all_pull, sparse_all_to_all_push
from covey.dgl._partition import NDArrayPartition
from covey.torch._collectives import check_dense


class _Lookup(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weight: Tensor, ids: Tensor, partition: NDArrayPartition) -> Tensor:
        ctx.save_for_backward(ids)
        ctx.partition, ctx.shape = partition, weight.shape
        return sparse_all_to_all_pull(ids, weight, partition)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        ids, rows = sparse_all_to_all_push(ctx.saved_tensors[0], gradients[0], ctx.partition)
        local_ids = ctx.partition.map_to_local(ids).to(rows.device, torch.int64)
        gradient = torch.sparse_coo_tensor(
            local_ids[None],
            rows / ctx.partition.num_parts(),
            ctx.shape,
            device=rows.device,
            check_invariants=False,
        )
        return gradient, None, None


class ShardedEmbedding(torch.nn.Module):
    """`weight` is this worker's part of the rows. The forward and the backward pass are collective.

    The weight's gradient is sparse, for `SparseAdam`, `Adagrad` or `SGD`, and is the mean over the
    workers, as DistributedDataParallel's are. The shard has no copy elsewhere, so it cannot be in a
    `covey.State`; `covey.torch.Embedding` can.
    """

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        partition: NDArrayPartition | None = None,
        *,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        group = init()
        self.num_embeddings = num_embeddings
        self.embedding_dim = integer("embedding_dim", embedding_dim, 1)
        self.partition = partition or NDArrayPartition(num_embeddings, group.workers)
        found = (self.partition.array_size(), self.partition.num_parts())
        if found != (num_embeddings, group.workers):
            raise ArgumentError(
                f"the partition has {found[0]} rows in {found[1]} parts, and must have "
                f"{num_embeddings} in {group.workers}"
            )
        # Workers tend to have one seed, which must not give them all the same rows.
        seed = int(torch.randint(2**62, (), device="cpu")) + group.rank
        rows = torch.empty(
            self.partition.local_size(group.rank), embedding_dim, device=device, dtype=dtype
        )
        rows.normal_(generator=torch.Generator(rows.device).manual_seed(seed))
        self.weight = torch.nn.Parameter(rows)
        vars(self.weight)["_covey_is_sharded"] = True

    def extra_repr(self) -> str:
        return f"{self.num_embeddings}, {self.embedding_dim}"

    def forward(self, ids: Tensor) -> Tensor:
        flat = check_dense("ids", ids).reshape(-1)
        rows: Tensor = _Lookup.apply(self.weight, flat, self.partition)  # type: ignore[no-untyped-call]
        return rows.view(*ids.shape, self.embedding_dim)

    def _join_state(self, state: object, name: str) -> None:
        raise UnsupportedError(
            f'"{name}" is a ShardedEmbedding, whose rows would be lost with a worker; in a state, '
            "use covey.torch.Embedding"
        )
