"""The collectives on tensors that wait for their results.

Calls with a name are matched by it, and the others by their order. All but those that work in place
carry gradients.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from covey.horovod import _calls, _differentiable, _engine
from covey.horovod._calls import Address, read_reduction
from covey.horovod._compression import AnyCompressor, Compression
from covey.horovod._matching import JOIN, Notice
from covey.horovod._process_sets import ProcessSet, global_process_set, registered
from covey.horovod._reductions import Average, ReduceOp, Reduction
from covey.horovod._work import Call


def _compressed(
    reduce: Callable[[Address, Sequence[Tensor], Reduction], list[Tensor]],
    to: Address,
    tensors: Sequence[Tensor],
    reduction: Reduction,
    compression: AnyCompressor,
) -> list[Tensor]:
    pairs = [compression.compress(tensor) for tensor in _calls.read_tensors(tensors)]
    results = zip(reduce(to, [tensor for tensor, _ in pairs], reduction), pairs, strict=True)
    return [compression.decompress(result, context) for result, (_, context) in results]


def allreduce(
    tensor: Tensor,
    average: bool | None = None,
    name: str | None = None,
    compression: AnyCompressor = Compression.none,
    op: ReduceOp | None = None,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
    process_set: ProcessSet = global_process_set,
) -> Tensor:
    """The average over the workers, unless `op` says otherwise."""
    reduction = read_reduction(average, op, prescale_factor, postscale_factor)
    to = Address(process_set, name)
    return _compressed(_differentiable.allreduce, to, [tensor], reduction, compression)[0]


def allreduce_(
    tensor: Tensor,
    average: bool | None = None,
    name: str | None = None,
    op: ReduceOp | None = None,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
    process_set: ProcessSet = global_process_set,
) -> Tensor:
    reduction = read_reduction(average, op, prescale_factor, postscale_factor)
    _calls.allreduce(Address(process_set, name), [tensor], reduction, "in place").wait()
    return tensor


def grouped_allreduce(
    tensors: Sequence[Tensor],
    average: bool | None = None,
    name: str | None = None,
    compression: AnyCompressor = Compression.none,
    op: ReduceOp | None = None,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
    process_set: ProcessSet = global_process_set,
) -> list[Tensor]:
    reduction = read_reduction(average, op, prescale_factor, postscale_factor)
    to = Address(process_set, name, True)
    return _compressed(_differentiable.allreduce, to, tensors, reduction, compression)


def grouped_allreduce_(
    tensors: Sequence[Tensor],
    average: bool | None = None,
    name: str | None = None,
    op: ReduceOp | None = None,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
    process_set: ProcessSet = global_process_set,
) -> tuple[Tensor, ...]:
    reduction = read_reduction(average, op, prescale_factor, postscale_factor)
    to = Address(process_set, name, True)
    return tuple(_calls.allreduce(to, tensors, reduction, "in place").wait().results)


def allgather(
    tensor: Tensor, name: str | None = None, process_set: ProcessSet = global_process_set
) -> Tensor:
    """The workers' tensors, joined along their first dimension, whose size may vary."""
    return _differentiable.allgather(Address(process_set, name), [tensor])[0]


def grouped_allgather(
    tensors: Sequence[Tensor], name: str | None = None, process_set: ProcessSet = global_process_set
) -> tuple[Tensor, ...]:
    to = Address(process_set, name, True)
    return tuple(_differentiable.allgather(to, _calls.read_tensors(tensors)))


def broadcast(
    tensor: Tensor,
    root_rank: int,
    name: str | None = None,
    process_set: ProcessSet = global_process_set,
) -> Tensor:
    return _differentiable.broadcast(Address(process_set, name), tensor, root_rank)


def broadcast_(
    tensor: Tensor,
    root_rank: int,
    name: str | None = None,
    process_set: ProcessSet = global_process_set,
) -> Tensor:
    to = Address(process_set, name)
    to.start(_calls.broadcast_call(to, tensor, root_rank, "in place")).wait()
    return tensor


def alltoall(
    tensor: Tensor,
    splits: Tensor | Sequence[int] | None = None,
    name: str | None = None,
    process_set: ProcessSet = global_process_set,
) -> Any:
    """Sends each worker its number of the rows, or equal shares. Returns the rows that came, in
    rank order, and if `splits` were given, also how many came from each worker."""
    rows, counts = _differentiable.alltoall(Address(process_set, name), tensor, splits)
    if isinstance(splits, Tensor):
        return rows, splits.new_tensor(counts)
    return rows if splits is None else (rows, torch.tensor(counts, dtype=torch.int32, device="cpu"))


def reducescatter(
    tensor: Tensor,
    name: str | None = None,
    compression: AnyCompressor = Compression.none,
    op: ReduceOp = Average,
    process_set: ProcessSet = global_process_set,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
) -> Tensor:
    """This worker's share of the rows of the average or the sum. Where the shares cannot be equal,
    the first workers get one row more."""
    reduction = read_reduction(None, op, prescale_factor, postscale_factor)
    to = Address(process_set, name)
    return _compressed(_differentiable.reducescatter, to, [tensor], reduction, compression)[0]


def grouped_reducescatter(
    tensors: Sequence[Tensor],
    name: str | None = None,
    compression: AnyCompressor = Compression.none,
    op: ReduceOp = Average,
    process_set: ProcessSet = global_process_set,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
) -> list[Tensor]:
    reduction = read_reduction(None, op, prescale_factor, postscale_factor)
    to = Address(process_set, name, True)
    return _compressed(_differentiable.reducescatter, to, tensors, reduction, compression)


def barrier(process_set: ProcessSet = global_process_set) -> None:
    _engine.submit(process_set, Call(Notice("barrier", "barrier"))).wait()


def join(device: int = -1) -> int:
    """Gives zeros to the others' allreduces, in every process set that has this worker, until all
    have joined. `device` is the GPU for the zeros. Returns the last worker to join."""
    # The threads that make the zeros have a current GPU of their own.
    if device == -1 and torch.cuda.is_initialized():
        device = torch.cuda.current_device()
    notice = Notice(JOIN, JOIN, own=operator.index(device))
    joins = [_engine.submit(one, Call(notice)) for one in registered.values() if one.included()]
    rounds, *_ = [pending.wait().owns for pending in joins]
    return max(range(len(rounds)), key=lambda rank: (rounds[rank], rank))
