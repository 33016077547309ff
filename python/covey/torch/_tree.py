"""Sums over a step's slices, along the tree of covey_group_sum_slices.

A worker adds each slice in as it ends, as far as the tree allows. It so holds a few partial sums of
each tensor, and never one for every slice.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from covey._group import Group
from covey._native import DTYPES, c

# A tensor of this size travels alone, and so needs no copy. Smaller ones travel together.
_BUCKET_BYTES = 4 << 20
# Some of PyTorch's kernels round differently by alignment, so each part is aligned like a new
# tensor.
_ALIGNMENT = 16


class _Node(NamedTuple):
    first: int
    width: int
    value: Tensor | None


def widened(value: Tensor) -> Tensor:
    """In a type that the tree adds in."""
    value = torch.view_as_real(value.resolve_conj()) if value.is_complex() else value
    return value if value.dtype == torch.float64 else value.float()


def _plus(left: Tensor | None, right: Tensor | None) -> Tensor | None:
    if left is None or right is None:
        return right if left is None else left
    return left.add_(right)


class Sum:
    """The sum of one tensor over the slices, with the shape and the type of `like`."""

    def __init__(self, like: Tensor) -> None:
        self.like = like
        self.shape = torch.Size([*like.shape, *[2] * like.is_complex()])
        self.dtype = torch.float64 if like.dtype.to_real() == torch.float64 else torch.float32
        self.nodes: list[_Node] = []

    def add(self, number: int, value: Tensor | None, weight: float) -> None:
        """Takes the next slice's value, which it may overwrite. The weight is not fused into the
        adding, since that would round differently where two workers' slices meet."""
        if value is not None:
            value = widened(value) if weight == 1 else widened(value).mul_(weight)
        node = _Node(number, 1, value)
        while self.nodes and node.first % (2 * node.width) and self.nodes[-1].width == node.width:
            left = self.nodes.pop()
            node = _Node(left.first, 2 * left.width, _plus(left.value, node.value))
        self.nodes.append(node)

    def narrowed(self, total: Tensor) -> Tensor:
        """With the type, the device and the layout of `like`."""
        like = self.like
        total = torch.view_as_complex(total.contiguous()) if like.is_complex() else total
        if (total.dtype, total.device, total.stride()) == (like.dtype, like.device, like.stride()):
            return total
        return torch.empty_like(like).copy_(total)


def buckets(sums: Sequence[Sum]) -> Iterator[list[Sum]]:
    waiting: dict[torch.dtype, list[Sum]] = {}
    sizes: dict[torch.dtype, int] = {}
    for one in sums:
        size = one.shape.numel() * one.dtype.itemsize
        if size >= _BUCKET_BYTES:
            yield [one]
            continue
        waiting.setdefault(one.dtype, []).append(one)
        sizes[one.dtype] = sizes.get(one.dtype, 0) + size
        if sizes[one.dtype] >= _BUCKET_BYTES:
            del sizes[one.dtype]
            yield waiting.pop(one.dtype)
    yield from waiting.values()


def _parts(bucket: list[Sum], flat: Tensor | None = None) -> tuple[Tensor, list[Tensor]]:
    """A vector for the whole bucket, and each tensor's place in it."""
    sizes = [one.shape.numel() for one in bucket]
    padded = [size + -size % _ALIGNMENT for size in sizes[:-1]] + sizes[-1:]
    if flat is None:
        flat = torch.empty(sum(padded), dtype=bucket[0].dtype, device="cpu")
    places = zip(bucket, flat.split(padded), sizes, strict=True)
    return flat, [part[:size].view(one.shape) for one, part, size in places]


def _pack(bucket: list[Sum], index: int) -> Tensor:
    values = [one.nodes[index].value for one in bucket]
    if len(values) == 1 and values[0] is not None:
        return values[0].cpu().contiguous().view(-1)
    flat, parts = _parts(bucket)
    for part, value in zip(parts, values, strict=True):
        # Adding -0.0 changes no number, whereas adding 0.0 would turn -0.0 into 0.0.
        if value is None:
            part.fill_(-0.0)
        else:
            part.copy_(value)
    return flat


def _finish_alone(one: Sum) -> Tensor:
    total = None
    while one.nodes:
        total = _plus(one.nodes.pop().value, total)
    return one.like.new_zeros(one.shape, dtype=one.dtype) if total is None else total


def start_exchange(group: Group, slices: int, bucket: list[Sum]) -> Callable[[], list[Tensor]]:
    """Collective, once all of this worker's slices are in the sums, which it empties. It goes on in
    the background; the result waits for it, and gives the totals over all workers."""
    if group.workers == 1:
        totals = list(map(_finish_alone, bucket))
        return lambda: totals
    nodes = bucket[0].nodes
    vectors = [_pack(bucket, index) for index in range(len(nodes))]
    addresses = np.zeros(sum(node.width for node in nodes) + 1, np.uintp)
    for node, vector in zip(nodes, vectors, strict=True):
        addresses[node.first - nodes[0].first] = vector.data_ptr()
    for one in bucket:
        one.nodes = []
    flat, totals = _parts(bucket, vectors[0] if vectors else None)
    dtype = DTYPES.index(str(flat.dtype).removeprefix("torch."))

    def add_up(vectors: list[Tensor]) -> None:
        c.py_group_sum_nodes(group._handle, slices, dtype, len(flat), addresses, flat)
        c.py_report_progress()
        vectors.clear()

    group._caller.check_process()
    future = group._caller.submit(add_up, vectors)

    def result() -> list[Tensor]:
        future.result()
        return totals

    return result


def add_up(group: Group, slices: int, sums: Sequence[Sum]) -> dict[Sum, Tensor]:
    """Collective. A bucket is packed while the one before it travels."""
    started = [(bucket, start_exchange(group, slices, bucket)) for bucket in buckets(sums)]
    return {one: total for bucket, end in started for one, total in zip(bucket, end(), strict=True)}
