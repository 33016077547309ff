"""The collectives that return at once, with a handle for `poll` and `synchronize`.

They carry no gradients, and their tensors must stay unchanged until they have ended.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from covey._errors import ArgumentError
from covey._group import init
from covey.horovod import _calls
from covey.horovod._calls import Address, read_op, read_reduction
from covey.horovod._engine import Pending, handle_for
from covey.horovod._process_sets import ProcessSet, global_process_set, members_of
from covey.horovod._reductions import Average, ReduceOp, Sum


def _for_one(pending: Pending) -> int:
    return handle_for(pending, lambda call: call.results[0])


def _for_all(pending: Pending) -> int:
    return handle_for(pending, lambda call: tuple(call.results))


def allreduce_async(
    tensor: Tensor,
    average: bool | None = None,
    name: str | None = None,
    op: ReduceOp | None = None,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
    process_set: ProcessSet = global_process_set,
) -> int:
    reduction = read_reduction(average, op, prescale_factor, postscale_factor)
    return _for_one(_calls.allreduce(Address(process_set, name), [tensor], reduction))


def allreduce_async_(
    tensor: Tensor,
    average: bool | None = None,
    name: str | None = None,
    op: ReduceOp | None = None,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
    process_set: ProcessSet = global_process_set,
) -> int:
    reduction = read_reduction(average, op, prescale_factor, postscale_factor)
    return _for_one(_calls.allreduce(Address(process_set, name), [tensor], reduction, "in place"))


def grouped_allreduce_async(
    tensors: Sequence[Tensor],
    average: bool | None = None,
    name: str | None = None,
    op: ReduceOp | None = None,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
    process_set: ProcessSet = global_process_set,
) -> int:
    reduction = read_reduction(average, op, prescale_factor, postscale_factor)
    return _for_all(_calls.allreduce(Address(process_set, name, True), tensors, reduction))


def grouped_allreduce_async_(
    tensors: Sequence[Tensor],
    average: bool | None = None,
    name: str | None = None,
    op: ReduceOp | None = None,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
    process_set: ProcessSet = global_process_set,
) -> int:
    reduction = read_reduction(average, op, prescale_factor, postscale_factor)
    to = Address(process_set, name, True)
    return _for_all(_calls.allreduce(to, tensors, reduction, "in place"))


def sparse_allreduce_async(
    tensor: Tensor, name: str | None, op: ReduceOp, process_set: ProcessSet = global_process_set
) -> Callable[[], Tensor]:
    """Returns a function that waits for the result: a sparse tensor with all workers' entries."""
    if not (isinstance(tensor, Tensor) and tensor.is_sparse):
        raise TypeError("a sparse allreduce takes a sparse tensor of coordinates")
    if (chosen := read_op(None, op)) not in (Average, Sum):
        raise ArgumentError(f"a sparse allreduce takes Average or Sum, and not {chosen.name}")
    # The third has no values, and shows whether the shapes are equal.
    parts = [tensor._indices().t(), tensor._values(), tensor._values().new_empty(0, *tensor.shape)]
    pending = _calls.allgather(Address(process_set, name and f"sparse.{name}"), parts)

    def wait() -> Tensor:
        call = pending.wait()
        indices, values, _ = call.results
        values = values / len(call.owns) if chosen == Average else values
        return torch.sparse_coo_tensor(
            indices.t(), values, tensor.shape, device=tensor.device, check_invariants=False
        )

    return wait


def allgather_async(
    tensor: Tensor, name: str | None = None, process_set: ProcessSet = global_process_set
) -> int:
    return _for_one(_calls.allgather(Address(process_set, name), [tensor]))


def grouped_allgather_async(
    tensors: Sequence[Tensor], name: str | None = None, process_set: ProcessSet = global_process_set
) -> int:
    return _for_all(_calls.allgather(Address(process_set, name, True), tensors))


def broadcast_async(
    tensor: Tensor,
    root_rank: int,
    name: str | None = None,
    process_set: ProcessSet = global_process_set,
) -> int:
    to = Address(process_set, name)
    return _for_one(to.start(_calls.broadcast_call(to, tensor, root_rank, "new")))


def broadcast_async_(
    tensor: Tensor,
    root_rank: int,
    name: str | None = None,
    process_set: ProcessSet = global_process_set,
) -> int:
    to = Address(process_set, name)
    return _for_one(to.start(_calls.broadcast_call(to, tensor, root_rank, "in place")))


def alltoall_async(
    tensor: Tensor,
    splits: Tensor | Sequence[int] | None = None,
    name: str | None = None,
    process_set: ProcessSet = global_process_set,
) -> int:
    """Its result is the rows, and how many came from each worker."""
    pending = _calls.alltoall(Address(process_set, name), tensor, splits)
    place = members_of(process_set).index(init().rank)
    like = splits if isinstance(splits, Tensor) else torch.empty(0, dtype=torch.int32, device="cpu")
    return handle_for(
        pending, lambda call: (call.results[0], like.new_tensor([own[place] for own in call.owns]))
    )


def reducescatter_async(
    tensor: Tensor,
    name: str | None = None,
    op: ReduceOp = Average,
    process_set: ProcessSet = global_process_set,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
) -> int:
    reduction = read_reduction(None, op, prescale_factor, postscale_factor)
    return _for_one(_calls.reducescatter(Address(process_set, name), [tensor], reduction))


def grouped_reducescatter_async(
    tensors: Sequence[Tensor],
    name: str | None = None,
    op: ReduceOp = Average,
    process_set: ProcessSet = global_process_set,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
) -> int:
    reduction = read_reduction(None, op, prescale_factor, postscale_factor)
    return _for_all(_calls.reducescatter(Address(process_set, name, True), tensors, reduction))
