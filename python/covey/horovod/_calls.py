"""Checks the arguments of each kind of collective, and starts it."""

import contextlib
import math
import operator
import warnings
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from covey._errors import ArgumentError
from covey._group import init
from covey.horovod import _engine
from covey.horovod._engine import Pending
from covey.horovod._errors import CallError
from covey.horovod._matching import Form, Notice
from covey.horovod._process_sets import ProcessSet, global_process_set, members_of, world
from covey.horovod._reductions import Average, ReduceOp, Reduction, Sum
from covey.horovod._work import Call, Delivery
from covey.torch import _collectives


class Root(NamedTuple):
    root_rank: int
    place: int  # in the process set

    def __repr__(self) -> str:
        return f"root_rank={self.root_rank}"


class Address(NamedTuple):
    """Whom a call is for, and what it is matched by."""

    process_set: ProcessSet
    name: str | None = None
    is_grouped: bool = False

    def key(self, kind: str) -> str:
        return f"{'grouped_' * self.is_grouped}{kind}.{self.name}" if self.name else ""

    def start(self, call: Call) -> Pending:
        return _engine.submit(self.process_set, call, claims_name=bool(self.name))


def read_op(average: bool | None, op: ReduceOp | None) -> ReduceOp:
    if average is None:
        if op is not None and op not in list(ReduceOp):
            raise ArgumentError(f"op is {op!r}; use one of {', '.join(ReduceOp.__members__)}")
        return Average if op is None else ReduceOp(op)
    if op is not None:
        raise ArgumentError("give either op or average, and not both")
    warnings.warn("use op in place of average", DeprecationWarning, stacklevel=4)
    return Average if average else Sum


def read_reduction(
    average: bool | None, op: ReduceOp | None, prescale: float, postscale: float
) -> Reduction:
    if math.isnan(prescale) or math.isnan(postscale):
        raise ArgumentError("a scale factor is not a number")
    return Reduction(read_op(average, op), float(prescale), float(postscale))


def read_root(root_rank: int, process_set: ProcessSet) -> Root:
    members, rank = members_of(process_set), operator.index(root_rank)
    if not 0 <= rank < world.size or world.members[rank] not in members:
        raise ArgumentError(f"root_rank is {rank}, and must be one of {process_set.ranks}")
    return Root(rank, members.index(world.members[rank]))


def read_tensors(tensors: Iterable[Tensor]) -> list[Tensor]:
    if isinstance(tensors, Tensor):
        raise TypeError("a grouped call takes a list of tensors")
    found = [_collectives.check_dense("tensor", tensor) for tensor in tensors]
    if not found:
        raise ArgumentError("a grouped call needs at least one tensor")
    if any(tensor.is_quantized for tensor in found):
        raise ArgumentError("a collective call takes no quantized tensor")
    return found


def forms_of(
    tensors: list[Tensor], process_set: ProcessSet, rows_vary: bool = False
) -> tuple[Form, ...]:
    """torch.distributed's default group serves only the set of all workers."""
    has_all = process_set is global_process_set and not world.chosen
    return tuple(
        Form(
            tensor.dtype,
            (-1, *tensor.shape[1:]) if rows_vary else tuple(tensor.shape),
            tensor.device.type if has_all and _collectives.is_on_device(init(), tensor) else "",
        )
        for tensor in tensors
    )


def _check_writable(tensors: list[Tensor], delivery: Delivery) -> None:
    for tensor in tensors if delivery == "in place" else []:
        if any(
            size > 1 and not step for size, step in zip(tensor.shape, tensor.stride(), strict=True)
        ):
            raise ArgumentError("this works in place, so the tensor must not be an expanded one")


@contextlib.contextmanager
def telling_others(to: Address, kind: str) -> Iterator[None]:
    """Around checks that can fail on one worker alone. The others' calls then fail too."""
    key = to.key(kind)
    members_of(to.process_set)
    try:
        yield
    except Exception as error:
        _engine.submit(to.process_set, Call(Notice(key, kind, fault=repr(error))))
        raise


def allreduce(
    to: Address, tensors: Iterable[Tensor], reduction: Reduction, delivery: Delivery = "new"
) -> Pending:
    found = read_tensors(tensors)
    _check_writable(found, delivery)
    for tensor in found:
        reduction.check(tensor.dtype)
    notice = Notice(to.key("allreduce"), "allreduce", reduction, forms_of(found, to.process_set))
    return to.start(Call(notice, found, delivery))


def allgather(to: Address, tensors: Iterable[Tensor]) -> Pending:
    found = [tensor if tensor.dim() else tensor[None] for tensor in read_tensors(tensors)]
    forms, rows = forms_of(found, to.process_set, True), [len(tensor) for tensor in found]
    return to.start(Call(Notice(to.key("allgather"), "allgather", None, forms, rows), found))


def broadcast_call(to: Address, tensor: Tensor, root_rank: int, delivery: Delivery) -> Call:
    found, root = read_tensors([tensor]), read_root(root_rank, to.process_set)
    _check_writable(found, delivery)
    notice = Notice(to.key("broadcast"), "broadcast", root, forms_of(found, to.process_set))
    return Call(notice, found, delivery)


def _read_splits(splits: Any, tensor: Tensor, workers: int) -> list[int]:
    if tensor.dim() == 0:
        raise CallError("an alltoall takes no tensor without dimensions")
    given = torch.as_tensor([] if splits is None else splits, device="cpu")
    if given.numel() == 0:
        if len(tensor) % workers:
            raise ArgumentError(f"{workers} workers cannot have equal splits of {len(tensor)} rows")
        return [len(tensor) // workers] * workers
    if given.shape != (workers,) or given.dtype not in (torch.int32, torch.int64):
        raise ArgumentError(
            f"splits must be {workers} integers, one for each worker, and not "
            f"{Form(given.dtype, tuple(given.shape))}"
        )
    counts: list[int] = given.tolist()
    if min(counts) < 0 or sum(counts) > len(tensor):
        raise ArgumentError(f"a tensor of {len(tensor)} rows cannot have the splits {counts}")
    return counts


def alltoall(to: Address, tensor: Tensor, splits: Any) -> Pending:
    found = read_tensors([tensor])
    with telling_others(to, "alltoall"):
        counts = _read_splits(splits, tensor, len(members_of(to.process_set)))
    forms = forms_of(found, to.process_set, True)
    return to.start(Call(Notice(to.key("alltoall"), "alltoall", None, forms, counts), found))


def reducescatter(to: Address, tensors: Iterable[Tensor], reduction: Reduction) -> Pending:
    found = read_tensors(tensors)
    if reduction.op not in (Average, Sum):
        raise CallError(f"a reducescatter takes Average or Sum, and not {reduction.op.name}")
    if any(tensor.dim() == 0 for tensor in found):
        raise CallError("a reducescatter takes no tensor without dimensions")
    forms = forms_of(found, to.process_set)
    return to.start(Call(Notice(to.key("reducescatter"), "reducescatter", reduction, forms), found))
