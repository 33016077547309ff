"""Adds up the workers' gradients, a bucket of parameters at a time."""

from collections.abc import Callable, Iterable, Iterator

import torch
from torch import Tensor

from covey._group import Group
from covey.torch import _collectives

_BUCKET_BYTES = 32 << 20


def is_sharded(parameter: Tensor) -> bool:
    return hasattr(parameter, "_covey_is_sharded")


def shared(parameters: Iterable[Tensor]) -> list[Tensor]:
    """Those that are trained, and of which every worker has a copy."""
    return [one for one in parameters if one.requires_grad and not is_sharded(one)]


def has_values(gradient: Tensor) -> bool:
    return bool((gradient._values() if gradient.is_sparse else gradient).any())


def presence(parameters: list[Tensor]) -> Tensor:
    """A row that marks the dense gradients, and one for the sparse."""
    kinds = [None if one.grad is None else one.grad.is_sparse for one in parameters]
    marks = [[kind is False for kind in kinds], [kind is True for kind in kinds]]
    return torch.tensor(marks, dtype=torch.float64, device="cpu")


def _buckets(parameters: list[Tensor]) -> Iterator[list[Tensor]]:
    bucket: list[Tensor] = []
    size = 0
    for parameter in parameters:
        kind = (parameter.dtype, parameter.device)
        if bucket and (size >= _BUCKET_BYTES or kind != (bucket[0].dtype, bucket[0].device)):
            yield bucket
            bucket, size = [], 0
        bucket.append(parameter)
        size += parameter.nbytes
    if bucket:
        yield bucket


def _add_dense(bucket: list[Tensor], weight: float, add: Callable[[Tensor], Tensor]) -> None:
    sizes = [parameter.numel() for parameter in bucket]
    flat = bucket[0].new_empty(sum(sizes))
    for parameter, part in zip(bucket, flat.split(sizes), strict=True):
        # The gradient of a mean over no samples may not be a number.
        if parameter.grad is None or weight == 0:
            part.zero_()
        else:
            torch.mul(parameter.grad.to_dense(), weight, out=part.view(parameter.shape))
    for parameter, part in zip(bucket, add(flat).split(sizes), strict=True):
        if parameter.grad is None or parameter.grad.is_sparse:
            parameter.grad = torch.empty_like(parameter)
        parameter.grad.copy_(part.view(parameter.shape))


def rows_of(gradient: Tensor, weight: float) -> tuple[Tensor, Tensor]:
    """The ids and the weighed rows of a sparse gradient, which is an embedding's as a rule."""
    gradient = gradient.coalesce()
    if gradient.sparse_dim() != 1:
        gradient = gradient.to_dense().to_sparse(1)
    return gradient.indices()[0], gradient.values() * weight


def gather_rows(
    parameter: Tensor,
    own: list[tuple[Tensor, Tensor]],
    gather: Callable[[Tensor], Tensor],
    scale: float = 1,
) -> Tensor:
    """Collective: the sparse gradient that has all workers' rows, in the order of their ranks."""
    ids = torch.cat([parameter.new_empty(0, dtype=torch.int64), *(ids for ids, _ in own)])
    rows = torch.cat([parameter.new_empty(0, *parameter.shape[1:]), *(rows for _, rows in own)])
    return torch.sparse_coo_tensor(
        gather(ids)[None],
        gather(rows.mul_(scale)),
        parameter.shape,
        device=parameter.device,
        check_invariants=False,
    )


def gather_unequal(group: Group, tensor: Tensor) -> Tensor:
    return _collectives.allgather(group, tensor, group._match("gather", count=len(tensor)))


@torch.no_grad()
def add_up(
    parameters: list[Tensor],
    present: Tensor,
    weight: float,
    add: Callable[[Tensor], Tensor],
    gather: Callable[[Tensor], Tensor],
) -> None:
    """Sets each gradient to the sum over the workers of theirs times their `weight`. `present` is
    the sum of their `presence`; a parameter that no worker used keeps no gradient."""
    marked = list(zip(parameters, *present.tolist(), strict=True))
    for bucket in _buckets([parameter for parameter, dense, _ in marked if dense]):
        _add_dense(bucket, weight, add)
    for parameter, dense, sparse in marked:
        if sparse and not dense:
            own = [] if parameter.grad is None or not weight else [rows_of(parameter.grad, weight)]
            parameter.grad = gather_rows(parameter, own, gather)
        elif not dense:
            parameter.grad = None
