"""Collectives on tensors.

Each starts with the workers telling each other what they are about to do. That catches unequal
calls, and lets a worker that has joined take part in the others' allreduces.
"""

import enum
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from covey._arrays import Array, integer
from covey._errors import ArgumentError, UnsupportedError
from covey._group import init, signature
from covey.horovod._compression import Compression, Compressor
from covey.torch import _collectives
from covey.torch._collectives import check_dense, packed


class ReduceOp(enum.IntEnum):
    Average = 0
    Sum = 1
    Adasum = 2
    Min = 3
    Max = 4
    Product = 5


Average, Sum, Adasum, Min, Max, Product = ReduceOp
_FOLDS = {Average: "sum", Sum: "sum", Min: "min", Max: "max", Product: "prod"}
_DTYPES = sorted({kind for kind in vars(torch).values() if isinstance(kind, torch.dtype)}, key=str)
_JOINED = -1


class _Intent(NamedTuple):
    signature: int
    amount: int = 0  # rows of an allgather, values of a sum, or the rounds that a worker has waited
    dtype: int = -1  # set for a sum alone
    is_on_device: bool = False


def _share(intent: _Intent, call: str) -> tuple[Array, _Intent | None]:
    """Every worker's amount, and the intent of those that have not joined."""
    found = init()._allgather(np.array(intent, np.int64))
    active = np.flatnonzero(found[:, 0] != _JOINED)
    if len(active) == 0:
        return found[:, 1], None
    first = _Intent(*found[active[0]].tolist())
    for worker in active[found[active, 0] != first.signature]:
        raise ArgumentError(
            f"workers {active[0]} and {worker} differ in a collective call, or in its shapes or "
            f"types; worker {init().rank} is in {call}"
        )
    if len(active) < len(found) and first.dtype < 0:
        raise UnsupportedError(
            f"after a worker has joined, the others can only add or average; worker {init().rank} "
            f"is in {call}"
        )
    return found[:, 1], first


def match(call: str, *arguments: object, count: int = 0) -> Array:
    return _share(_Intent(signature(call, *arguments), count), f"{call}{arguments!r:.200}")[0]


def _kind(tensor: Tensor) -> tuple[torch.dtype, bool]:
    return tensor.dtype, _collectives.is_on_device(init(), tensor)


def fold(tensor: Tensor, how: str) -> Tensor:
    """May overwrite `tensor`, which is packed."""
    dtype, is_on_device = _kind(tensor)
    arguments = (how, tuple(tensor.shape), dtype, is_on_device)
    number = _DTYPES.index(dtype) if how == "sum" else -1
    intent = _Intent(signature("allreduce", *arguments), tensor.numel(), number, is_on_device)
    _share(intent, f"allreduce{arguments}")
    return _collectives.allreduce(init(), tensor, how)


def gather(tensor: Tensor) -> tuple[Tensor, Array]:
    counts = match("allgather", tuple(tensor.shape[1:]), _kind(tensor), count=len(tensor))
    return _collectives.allgather(init(), tensor, counts), counts


def barrier() -> None:
    match("barrier")


def join(device: int = -1) -> int:
    """Adds zeros to the others' sums and averages until all have joined. Returns the last to."""
    waited = 0
    while True:
        counts, theirs = _share(_Intent(_JOINED, waited), "join")
        if theirs is None:
            return int(np.flatnonzero(counts == counts.min())[-1])
        place = "cpu" if not theirs.is_on_device else "cuda" if device < 0 else f"cuda:{device}"
        zeros = torch.zeros(theirs.amount, dtype=_DTYPES[theirs.dtype], device=place)
        _collectives.allreduce(init(), zeros)
        waited += 1


class _Differentiable(torch.autograd.Function):
    """`operation` returns its result, and the function that carries a gradient back."""

    @staticmethod
    def forward(ctx: Any, tensor: Tensor, operation: Any) -> Tensor:
        outcome: tuple[Tensor, Any] = operation(tensor)
        result, ctx.back = outcome
        return result

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        gradient: Tensor = ctx.back(gradients[0])
        return gradient, None


def _apply(
    tensor: Tensor, operation: Callable[[Tensor], tuple[Tensor, Callable[[Tensor], Tensor]]]
) -> Tensor:
    result: Tensor = _Differentiable.apply(check_dense("tensor", tensor), operation)  # type: ignore[no-untyped-call]
    return result


def _copy(tensor: Tensor) -> Tensor:
    return packed(tensor).clone()


def read_op(average: bool | None, op: ReduceOp | None) -> ReduceOp:
    if average is not None and op is not None:
        raise ArgumentError("give either op or average, and not both")
    if op == Adasum:
        raise UnsupportedError("Covey has no Adasum; use Average")
    return ReduceOp(op) if op is not None else Average if average in (None, True) else Sum


def _scaled(tensor: Tensor, factor: float) -> Tensor:
    return tensor if factor == 1 else (tensor * factor).to(tensor.dtype)


def allreduce(
    tensor: Tensor,
    average: bool | None = None,
    name: str | None = None,
    compression: Compressor = Compression.none,
    op: ReduceOp | None = None,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
) -> Tensor:
    """The average over the workers, unless `op` says otherwise."""
    chosen = read_op(average, op)

    def reduce(values: Tensor) -> Tensor:
        values = fold(_scaled(_copy(values), prescale_factor), _FOLDS[chosen])
        if chosen == Average:
            is_whole = not (values.is_floating_point() or values.is_complex())
            values = values.div(init().workers, rounding_mode="trunc" if is_whole else None)
        return _scaled(values, postscale_factor)

    compressed, context = compression.compress(check_dense("tensor", tensor))
    return compression.decompress(_apply(compressed, lambda x: (reduce(x), reduce)), context)


def allreduce_(
    tensor: Tensor,
    average: bool | None = None,
    name: str | None = None,
    op: ReduceOp | None = None,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
) -> Tensor:
    data = check_dense("tensor", tensor).detach()
    data.copy_(
        allreduce(data, average, name, Compression.none, op, prescale_factor, postscale_factor)
    )
    return tensor


def allgather(tensor: Tensor, name: str | None = None) -> Tensor:
    """The workers' tensors, joined along their first dimension, whose size may vary."""

    def operation(values: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        result, counts = gather(torch.atleast_1d(values))
        start = int(counts[: init().rank].sum())
        own = slice(start, start + int(counts[init().rank]))
        return result, lambda gradient: allreduce(gradient)[own].view(values.shape)

    return _apply(tensor, operation)


def broadcast(tensor: Tensor, root_rank: int, name: str | None = None) -> Tensor:
    root = integer("root_rank", root_rank, 0, init().workers - 1)

    def operation(values: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        match("broadcast", root, tuple(values.shape), _kind(values))
        result = _collectives.broadcast(init(), _copy(values), root)
        return result, lambda gradient: allreduce(gradient) * (init().rank == root)

    return _apply(tensor, operation)


def broadcast_(tensor: Tensor, root_rank: int, name: str | None = None) -> Tensor:
    data = check_dense("tensor", tensor).detach()
    data.copy_(broadcast(data, root_rank))
    return tensor
