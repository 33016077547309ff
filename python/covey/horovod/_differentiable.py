"""The collectives as functions of autograd's. Their gradients are Horovod's, which suit workers
that average the gradients of their parameters afterwards."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from covey._group import init
from covey.horovod import _calls
from covey.horovod._calls import Address
from covey.horovod._engine import Pending
from covey.horovod._process_sets import members_of, world
from covey.horovod._reductions import Reduction, Sum
from covey.horovod._work import Call

_Back = Callable[[list[Any], Sequence[Tensor]], Sequence[Tensor]]


class _Collective(torch.autograd.Function):
    """Stands in the graph for a call that has been made. `back` gets what the workers said of their
    own parts in it, and the gradients of its results."""

    @staticmethod
    def forward(ctx: Any, call: Call, back: _Back, *tensors: Tensor) -> tuple[Tensor, ...]:
        ctx.back, ctx.owns = back, call.owns
        return tuple(call.results)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *ctx.back(ctx.owns, gradients)


def _results(pending: Pending, tensors: Sequence[Tensor], back: _Back) -> list[Tensor]:
    call = pending.wait()
    if not any(tensor.requires_grad for tensor in tensors):
        return call.results
    return list(_Collective.apply(call, back, *tensors))  # type: ignore[no-untyped-call]


def _place(to: Address) -> int:
    return members_of(to.process_set).index(init().rank)


def allreduce(to: Address, tensors: Sequence[Tensor], reduction: Reduction) -> list[Tensor]:
    return _results(
        _calls.allreduce(to, tensors, reduction),
        tensors,
        lambda _, gradients: allreduce(Address(to.process_set), gradients, reduction),
    )


def allgather(to: Address, tensors: Sequence[Tensor]) -> list[Tensor]:
    def back(rows: list[list[int]], gradients: Sequence[Tensor]) -> list[Tensor]:
        means = allreduce(Address(to.process_set), gradients, Reduction())
        by_tensor = zip(means, zip(*rows, strict=True), shapes, strict=True)
        return [mean.split(counts)[_place(to)].view(shape) for mean, counts, shape in by_tensor]

    pending = _calls.allgather(to, tensors)
    shapes = [tensor.shape for tensor in tensors]
    return _results(pending, tensors, back)


def broadcast(to: Address, tensor: Tensor, root_rank: int) -> Tensor:
    def back(_: object, gradients: Sequence[Tensor]) -> list[Tensor]:
        (mean,) = allreduce(Address(to.process_set), gradients, Reduction())
        return [mean if world.rank == root_rank else torch.zeros_like(mean)]

    pending = to.start(_calls.broadcast_call(to, tensor, root_rank, "new"))
    return _results(pending, [tensor], back)[0]


def alltoall(to: Address, tensor: Tensor, splits: Iterable[int] | None) -> tuple[Tensor, list[int]]:
    def back(counts: list[list[int]], gradients: Sequence[Tensor]) -> list[Tensor]:
        sent, _ = alltoall(Address(to.process_set), gradients[0], [one[place] for one in counts])
        return [torch.cat([sent, sent.new_zeros(rows - len(sent), *sent.shape[1:])])]

    pending = _calls.alltoall(to, tensor, splits)
    place, rows = _place(to), len(tensor)
    return _results(pending, [tensor], back)[0], [one[place] for one in pending.call.owns]


def reducescatter(to: Address, tensors: Sequence[Tensor], reduction: Reduction) -> list[Tensor]:
    def back(workers: list[None], gradients: Sequence[Tensor]) -> list[Tensor]:
        factor = reduction.prescale * reduction.postscale
        factor *= len(workers) if reduction.op == Sum else 1
        return allgather(Address(to.process_set), [one * factor for one in gradients])

    return _results(_calls.reducescatter(to, tensors, reduction), tensors, back)
