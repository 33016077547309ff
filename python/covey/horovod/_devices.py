"""Tensors on accelerators: their collectives, and the streams of a thread that handles them."""

import contextlib
import functools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from covey._group import Group
from covey.horovod._reductions import Average, Max, Min, Product, Reduction, Sum
from covey.torch import _collectives

_OPS = {Average: "sum", Sum: "sum", Min: "min", Max: "max", Product: "prod"}
_DTYPES = {torch.float16, torch.bfloat16, torch.float32, torch.float64}
_DTYPES |= {torch.uint8, torch.int8, torch.int32, torch.int64}


def can_reduce(reduction: Reduction, dtype: torch.dtype) -> bool:
    return reduction.op in _OPS and dtype in _DTYPES


def _as_bytes(flat: Tensor) -> Tensor:
    return flat.view(torch.uint8) if len(flat) else flat.new_empty(0, dtype=torch.uint8)


def _from_bytes(data: Tensor, like: Tensor) -> Tensor:
    return data.view(like.dtype) if len(data) else like.new_empty(0)


class DeviceTeam:
    """As a `Team` of the whole group, through torch.distributed, on the tensors' devices."""

    def __init__(self, group: Group) -> None:
        self._group = group

    def alltoall(self, flat: Tensor, outgoing: list[int], incoming: list[int]) -> Tensor:
        result = flat.new_empty(sum(incoming))
        sent, received = ([count * flat.itemsize for count in one] for one in (outgoing, incoming))
        dist.all_to_all_single(_as_bytes(result), _as_bytes(flat), received, sent)
        return result

    def allgather(self, flat: Tensor, counts: list[int]) -> Tensor:
        sizes = np.array(counts) * flat.itemsize
        return _from_bytes(_collectives.allgather(self._group, _as_bytes(flat), sizes), flat)

    def broadcast(self, flat: Tensor, root: int) -> Tensor:
        result = flat.clone()
        _collectives.broadcast(self._group, _as_bytes(result), root)
        return result

    def reducescatter(self, flat: Tensor, counts: list[int], reduction: Reduction) -> Tensor:
        start = sum(counts[: self._group.rank])
        return self.allreduce(flat, counts, reduction).narrow(0, start, counts[self._group.rank])

    def allreduce(self, flat: Tensor, sizes: list[int], reduction: Reduction) -> Tensor:
        mine = reduction.prepare(flat).clone()
        total = _collectives.allreduce(self._group, mine, _OPS[reduction.op])
        return reduction.conclude(total, self._group.workers, flat.dtype)


def mark(tensors: Iterable[Tensor]) -> dict[torch.device, Any]:
    """For each GPU that has one of the tensors, an event after this thread's work so far."""
    gpus = {tensor.device for tensor in tensors if tensor.is_cuda}
    return {gpu: torch.cuda.current_stream(gpu).record_event() for gpu in gpus}


@functools.cache
def _side_stream(gpu: torch.device) -> Any:
    return torch.cuda.Stream(gpu)


@contextlib.contextmanager
def beside(marks: Iterable[dict[torch.device, Any]]) -> Iterator[None]:
    """Runs work after the marks, beside what the program has queued since, and waits for it."""
    streams = {}
    for one in marks:
        for gpu, event in one.items():
            streams[gpu] = _side_stream(gpu)
            streams[gpu].wait_event(event)
    with contextlib.ExitStack() as stack:
        for stream in streams.values():
            stack.callback(stream.synchronize)
            stack.enter_context(torch.cuda.stream(stream))
        yield


def adopt(tensors: Iterable[Tensor]) -> None:
    """Keeps the memory of results from `beside` until this thread's stream is done with them."""
    for tensor in tensors:
        if tensor.is_cuda:
            tensor.record_stream(torch.cuda.current_stream(tensor.device))
