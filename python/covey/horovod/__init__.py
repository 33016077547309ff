"""Horovod's elastic PyTorch API: `import covey.horovod as hvd`. See docs/horovod.md."""

from covey._errors import WorkerLostError as HorovodInternalError
from covey.horovod import elastic
from covey.horovod._basics import (
    cross_rank,
    cross_size,
    init,
    is_initialized,
    local_rank,
    local_size,
    nccl_built,
    rank,
    shutdown,
    size,
)
from covey.horovod._compression import Compression
from covey.horovod._objects import (
    allgather_object,
    broadcast_object,
    broadcast_optimizer_state,
    broadcast_parameters,
)
from covey.horovod._ops import (
    Adasum,
    Average,
    Max,
    Min,
    Product,
    Sum,
    allgather,
    allreduce,
    allreduce_,
    barrier,
    broadcast,
    broadcast_,
    join,
)
from covey.horovod._optimizer import DistributedOptimizer

__all__ = [
    "Adasum",
    "Average",
    "Compression",
    "DistributedOptimizer",
    "HorovodInternalError",
    "Max",
    "Min",
    "Product",
    "Sum",
    "allgather",
    "allgather_object",
    "allreduce",
    "allreduce_",
    "barrier",
    "broadcast",
    "broadcast_",
    "broadcast_object",
    "broadcast_optimizer_state",
    "broadcast_parameters",
    "cross_rank",
    "cross_size",
    "elastic",
    "init",
    "is_initialized",
    "join",
    "local_rank",
    "local_size",
    "nccl_built",
    "rank",
    "shutdown",
    "size",
]
