"""Push and pull. Tensors go through C, on their GPU if the CUDA plug-in serves all workers. Without
that, those on a device go through torch.distributed if the group runs on it, and else through main
memory."""

import ctypes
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
from covey.dgl._partition import NDArrayPartition, c_ids, check_ids, check_packed
from covey.torch import _collectives
from covey.torch._collectives import bytes_of
from covey.torch._gpu_rows import Gpu, find_gpu

_exchanger: Handle | None = None
# What a worker tells the others about its arguments.
_MISFIT, _NO_GPU = 1, 2


def _workspace(group: Group) -> Handle:
    global _exchanger
    _exchanger = _exchanger or Handle(
        group._caller, "exchanger_create", c.exchanger_destroy, group._handle
    )
    return _exchanger


def _check(
    call: str, ids: Tensor, value: Tensor, partition: NDArrayPartition, rows: int
) -> Gpu | None:
    """Fails on all workers if on any. Returns the GPU that `value` is on, if all have one."""
    shape, gpu = tuple(value.shape), find_gpu(value.device)
    fits = len(shape) > 0 and shape[0] == rows and 0 not in shape[1:]
    notes = []
    if partition.num_parts() > 1:
        group, layout = init(), partition.__reduce__()[1]
        bounds = None if layout[3] is None else layout[3].tolist()
        on_device = _collectives.is_on_device(group, value)
        arguments = (shape[1:], value.dtype, ids.dtype, on_device, layout[:3], bounds)
        note = (0 if fits else _MISFIT) | (0 if gpu else _NO_GPU)
        notes = group._match(call, *arguments, count=note).tolist()
    if not fits:
        raise ArgumentError(f"value has the shape {list(shape)}, and must have {rows} rows of data")
    for worker, note in enumerate(notes):
        if note & _MISFIT:
            raise ArgumentError(f"worker {worker}'s value has the wrong number of rows")
    return None if any(notes) else gpu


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


def _push_on_gpu(
    gpu: Gpu, ids: Tensor, rows: Tensor, partition: NDArrayPartition
) -> tuple[Tensor, Tensor]:
    group, size, count = init(), _row_bytes(rows), ctypes.c_size_t()
    gpu.run_on(group, c.py_gpu_push_count, ids, group._handle, partition._handle, size, count)
    try:
        received_ids = ids.new_empty(count.value, dtype=torch.int64)
        received = rows.new_empty(count.value, *rows.shape[1:])
    except torch.cuda.OutOfMemoryError:
        # The delivery then fails on all workers.
        received_ids, received = ids.new_empty(0), rows.new_empty(0)
    arguments = (group._handle, rows, size, received_ids, received)
    gpu.run_on(group, c.py_gpu_push_deliver, ids, *arguments)
    return received_ids, received


def _pull_on_gpu(gpu: Gpu, ids: Tensor, shard: Tensor, partition: NDArrayPartition) -> Tensor:
    if ids.device != shard.device:
        ids = ids.to(shard.device)
    group, shape = init(), tuple(shard.shape)[1:]
    rows = shard.new_empty(ids.numel(), *shape)
    arguments = (group._handle, partition._handle, shard, math.prod(shape) * shard.itemsize, rows)
    if partition.num_parts() > 1:
        gpu.run_on(group, c.py_gpu_pull, ids, *arguments)
    else:
        gpu.run_here(c.py_gpu_pull, ids, *arguments)
    return rows


def sparse_all_to_all_push(
    idx: Tensor, value: Tensor, partition: NDArrayPartition
) -> tuple[Tensor, Tensor]:
    """Collective: sends each id with its row of `value` to its owner, and returns what came here,
    by the sender's rank and then in its order. Repeated ids are kept."""
    group, ids, rows = init(), check_ids("idx", idx), check_packed("value", value)
    _check_partition(partition)
    if gpu := _check("push", ids, rows, partition, len(ids)):
        received_ids, received = _push_on_gpu(gpu, ids.to(rows.device), rows, partition)
        return received_ids.to(idx.device, idx.dtype), received
    if _collectives.is_on_device(group, rows):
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
    group, ids, shard = init(), check_ids("req_idx", req_idx), check_packed("value", value)
    _check_partition(partition)
    size = (
        partition.array_size() if partition.num_parts() == 1 else partition.local_size(group.rank)
    )
    if gpu := _check("pull", ids, shard, partition, size):
        return _pull_on_gpu(gpu, ids, shard, partition)
    if _collectives.is_on_device(group, shard):
        distinct, places = ids.to(shard.device).unique(return_inverse=True)
        route = _Route(distinct, partition)
        wanted = partition.map_to_local(route.to_owners(distinct))
        return route.back(shard.index_select(0, wanted)).index_select(0, places)
    shard = shard.cpu()
    rows = shard.new_empty(len(ids), *shard.shape[1:])
    arguments = (partition._handle, shard, _row_bytes(shard), c_ids(ids.cpu()), rows)
    group._do(c.pull, _workspace(group), *arguments)
    return rows.to(value.device)
