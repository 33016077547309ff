"""The arithmetic of a reduction."""

import enum
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from covey.horovod._errors import CallError


class ReduceOp(enum.IntEnum):
    Average = 0
    Sum = 1
    Adasum = 2
    Min = 3
    Max = 4
    Product = 5


Average, Sum, Adasum, Min, Max, Product = ReduceOp
_FOLDS: dict[ReduceOp, Any] = {
    Average: torch.add,
    Sum: torch.add,
    Min: torch.minimum,
    Max: torch.maximum,
    Product: torch.mul,
}


def pairs(workers: int) -> Iterator[list[tuple[int, int]]]:
    """For each level of a binary tree over the workers, the rows that take others in."""
    step = 1
    while step < workers:
        yield [(left, left + step) for left in range(0, workers - step, 2 * step)]
        step *= 2


def _is_whole(dtype: torch.dtype) -> bool:
    return not (dtype.is_floating_point or dtype.is_complex)


def _widened(values: Tensor) -> Tensor:
    """In a type that PyTorch has all arithmetic for, and that rounds no sooner than float32."""
    if values.is_floating_point() and values.itemsize < 4:
        return values.float()
    if values.is_complex() and values.itemsize < 8:
        return values.to(torch.complex64)
    is_long_unsigned = _is_whole(values.dtype) and not values.is_signed() and values.itemsize > 1
    return values.long() if is_long_unsigned else values


def _scaled(values: Tensor, factor: float) -> Tensor:
    return (values.double() if _is_whole(values.dtype) else _widened(values)) * factor


class Reduction(NamedTuple):
    op: ReduceOp = Average
    prescale: float = 1.0
    postscale: float = 1.0

    def check(self, dtype: torch.dtype) -> None:
        has_no_order = dtype.is_complex or str(dtype) == "torch.uint64"
        if (self.op in (Min, Max) and has_no_order) or (
            self.op == Adasum and not dtype.is_floating_point
        ):
            raise CallError(f"{self.op.name} does not take tensors of {dtype}")

    def prepare(self, values: Tensor) -> Tensor:
        return values if self.prescale == 1 else _scaled(values, self.prescale).to(values.dtype)

    def fold(self, rows: Tensor) -> Tensor:
        """Overwrites `rows`. The order depends on nothing but their count."""
        rows = _widened(rows)
        for level in pairs(len(rows)):
            for left, right in level:
                _FOLDS[self.op](rows[left], rows[right], out=rows[left])
        return rows[0]

    def conclude(self, total: Tensor, workers: int, dtype: torch.dtype) -> Tensor:
        """May overwrite `total`. Integers are rounded towards zero."""
        divisor = workers if self.op == Average else 1
        if self.postscale != 1 or (divisor > 1 and dtype == torch.bool):
            total = _scaled(total, self.postscale / divisor)
        elif divisor > 1:
            total = total.long() if _is_whole(dtype) else total
            total.div_(divisor, rounding_mode="trunc" if _is_whole(dtype) else None)
        return total.to(dtype)
