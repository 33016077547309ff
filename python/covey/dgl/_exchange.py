"""Push and pull. Tensors in main memory go through C, and those on a device stay there."""

import math
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from covey import _structs
from covey._arrays import view
from covey._caller import Handle
from covey._errors import ArgumentError, RangeError
from covey._group import Group, init
from covey._native import c
from covey.dgl._partition import NDArrayPartition, c_ids, check_ids
from covey.torch import _collectives
from covey.torch._collectives import bytes_of, check_dense, packed

_exchanger: Handle | None = None


def _workspace(group: Group) -> Handle:
    global _exchanger
    _exchanger = _exchanger or Handle(
        group._caller, "exchanger_create", c.exchanger_destroy, group._handle
    )
    return _exchanger


def _check(call: str, ids: Tensor, value: Tensor, partition: NDArrayPartition, rows: int) -> bool:
    """Fails on all workers if on any. Returns whether the tensors travel from their device."""
    group = init()
    on_device = _collectives.is_on_device(group, value)
    shape, layout = tuple(value.shape), partition.__reduce__()[1]
    fits = len(shape) > 0 and shape[0] == rows and math.prod(shape[1:]) > 0
    bounds = None if layout[3] is None else layout[3].tolist()
    arguments = (shape[1:], value.dtype, ids.dtype, on_device, layout[:3], bounds)
    misfits = group._match(call, *arguments, count=not fits).nonzero()[0]
    if not fits:
        raise ArgumentError(f"value has the shape {list(shape)}, and must have {rows} rows of data")
    if len(misfits):
        raise ArgumentError(f"worker {misfits[0]}'s value has the wrong number of rows")
    return on_device


def _check_partition(partition: Any) -> None:
    if not isinstance(partition, NDArrayPartition):
        raise TypeError(f"partition must be an NDArrayPartition, not {type(partition).__name__}")
    if partition.num_parts() != init().workers:
        raise ArgumentError(
            f"the partition has {partition.num_parts()} parts, for {init().workers} workers"
        )


class _Route:
    """How many ids go to each owner and come from each worker, for tensors on a device."""

    def __init__(self, ids: Tensor, partition: NDArrayPartition) -> None:
        failure = None
        try:
            order, counts = partition.generate_permutation(ids)
        except RangeError as error:
            failure, order = error, ids
            counts = ids.new_full([partition.num_parts()], -1, dtype=torch.int64)
        incoming = torch.empty_like(counts)
        dist.all_to_all_single(incoming, counts)
        self.order, self.outgoing, self.incoming = order.long(), counts.tolist(), incoming.tolist()
        if -1 in self.incoming:
            raise failure or RangeError(f"worker {self.incoming.index(-1)} has an id out of range")

    def to_owners(self, rows: Tensor) -> Tensor:
        return _swap(rows.index_select(0, self.order), self.outgoing, self.incoming)

    def back(self, rows: Tensor) -> Tensor:
        answers = _swap(rows, self.incoming, self.outgoing)
        return torch.empty_like(answers).index_copy_(0, self.order, answers)


def _swap(rows: Tensor, outgoing: list[int], incoming: list[int]) -> Tensor:
    result = rows.new_empty(sum(incoming), *rows.shape[1:])
    dist.all_to_all_single(result, rows, incoming, outgoing)
    return result


def _row_bytes(value: Tensor) -> int:
    return math.prod(value.shape[1:]) * value.itemsize


def sparse_all_to_all_push(
    idx: Tensor, value: Tensor, partition: NDArrayPartition
) -> tuple[Tensor, Tensor]:
    """Collective: sends each id with its row of `value` to its owner, and returns what came here,
    by the sender's rank and then in its order. Repeated ids are kept."""
    group, ids, rows = init(), check_ids("idx", idx), packed(check_dense("value", value))
    _check_partition(partition)
    if _check("push", ids, rows, partition, len(ids)):
        route = _Route(ids.to(rows.device), partition)
        return route.to_owners(ids.to(rows.device)).to(idx.device), route.to_owners(rows)
    ids, rows = ids.cpu(), rows.cpu()

    def push() -> tuple[Tensor, Tensor]:
        pushed = _structs.Pushed()
        c.push(_workspace(group), partition._handle, c_ids(ids), rows, _row_bytes(rows), pushed)
        result = rows.new_empty(pushed.count, *rows.shape[1:])
        bytes_of(result)[:] = view(pushed.rows, result.nbytes, "u1")
        return torch.from_numpy(view(pushed.ids, pushed.count).copy()), result

    received_ids, received = group._do(push)
    return received_ids.to(idx.device, idx.dtype), received.to(value.device)


def sparse_all_to_all_pull(req_idx: Tensor, value: Tensor, partition: NDArrayPartition) -> Tensor:
    """Collective: the rows with the ids `req_idx`, in that order. `value` is this worker's part."""
    group, ids, shard = init(), check_ids("req_idx", req_idx), packed(check_dense("value", value))
    _check_partition(partition)
    if _check("pull", ids, shard, partition, partition.local_size(group.rank)):
        distinct, places = ids.to(shard.device).unique(return_inverse=True)
        route = _Route(distinct, partition)
        wanted = partition.map_to_local(route.to_owners(distinct))
        return route.back(shard.index_select(0, wanted)).index_select(0, places)
    shard = shard.cpu()
    rows = shard.new_empty(len(ids), *shard.shape[1:])
    arguments = (partition._handle, shard, _row_bytes(shard), c_ids(ids.cpu()), rows)
    group._do(c.pull, _workspace(group), *arguments)
    return rows.to(value.device)
