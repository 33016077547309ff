"""DGL's sparse all-to-all, on CPUs too, and an embedding that is built on it."""

from covey.dgl._embedding import ShardedEmbedding
from covey.dgl._exchange import sparse_all_to_all_pull, sparse_all_to_all_push
from covey.dgl._partition import NDArrayPartition

__all__ = [
    "NDArrayPartition",
    "ShardedEmbedding",
    "sparse_all_to_all_pull",
    "sparse_all_to_all_push",
]
