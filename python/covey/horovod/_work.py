"""Carries out the calls that the workers have matched."""

import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor

from covey.horovod import _devices
from covey.horovod._devices import DeviceTeam
from covey.horovod._matching import Form, Match, Notice, has_sparse
from covey.horovod._team import Team, even_shares
from covey.torch._collectives import packed

# Small tensors travel together up to this size, whose memory the allocator still reuses.
_FUSION_BYTES = 16 << 20

# A result of its own, the input overwritten, or one that may be part of a larger tensor.
Delivery = Literal["new", "in place", "view"]


class Call:
    """This worker's part in a collective. Its tensors must stay unchanged until it has ended."""

    def __init__(
        self, notice: Notice, tensors: Sequence[Tensor] = (), delivery: Delivery = "new"
    ) -> None:
        self.notice, self.tensors, self.delivery = notice, list(tensors), delivery
        self.marks = _devices.mark(tensors)
        self.began, self.ended = time.monotonic(), threading.Event()
        self.results: list[Tensor] = []
        self.owns: list[Any] = []  # of every member's notice
        self.error: Exception | None = None
        self.when_ending: Callable[[], object] = int

    @property
    def is_open(self) -> bool:
        return not self.ended.is_set()

    def end(self, error: Exception | None = None) -> None:
        self.error = error
        self.when_ending()
        self.ended.set()


class Job(NamedTuple):
    call: Call
    match: Match


def stand_in(match: Match, device: int) -> Call:
    """The call of a worker that has joined: zeros, on the GPU of that number if they need one."""
    notice = next(filter(None, match))
    places = {"": "cpu", "cuda": "cuda" if device < 0 else f"cuda:{device}"}
    zeros = [
        torch.zeros(form.shape, dtype=form.dtype, device=places.get(form.device, form.device))
        for form in ([] if has_sparse(match) else notice.forms)
    ]
    return Call(notice, zeros, "view")


def _flat(tensor: Tensor) -> Tensor:
    # Each operation hands the GIL over, which is slow beside a backward pass.
    if tensor.requires_grad or tensor.is_conj() or tensor.is_neg() or not tensor.is_contiguous():
        tensor = packed(tensor)
    return tensor.as_strided([tensor.numel()], [1])


def _deliver(call: Call, index: int, values: Tensor) -> None:
    """`values` have the result's shape."""
    source = call.tensors[index]
    if call.delivery == "in place":
        with torch.inference_mode(source.is_inference()):
            source.data.copy_(values)
        call.results[index] = source
        return
    if values.device != source.device:
        values = values.to(source.device)
    if call.delivery == "new":
        is_part = values.untyped_storage().nbytes() != values.nbytes
        # Autograd would not let a program write to a view that one of its functions has returned.
        values = (
            values.clone() if is_part or values.data_ptr() == source.data_ptr() else values.data
        )
    call.results[index] = values


_Piece = tuple[Call, int]  # one of a call's tensors


def _bundles(calls: list[Call]) -> Iterator[list[_Piece]]:
    """The tensors that can travel together."""
    bundles: dict[Any, tuple[list[_Piece], int]] = {}
    for call in calls:
        for index, form in enumerate(call.notice.forms):
            key = (call.notice.kind, call.notice.settings, form.dtype, form.device)
            pieces, size = bundles.get(key, ([], 0))
            more = call.tensors[index].nbytes
            if pieces and size + more > _FUSION_BYTES:
                yield pieces
                pieces, size = [], 0
            pieces.append((call, index))
            bundles[key] = (pieces, size + more)
    yield from (pieces for pieces, _ in bundles.values())


class Work:
    """Every member goes through the same jobs in the same order. `check` raises once results must
    no longer be delivered."""

    def __init__(self, team: Team, device_team: DeviceTeam, check: Callable[[], None]) -> None:
        self._team, self._device_team, self._check = team, device_team, check

    def do(self, jobs: list[Job]) -> None:
        fused = []
        with _devices.beside(job.call.marks for job in jobs):
            for call, match in jobs:
                call.owns = [notice and notice.own for notice in match]
                if has_sparse(match):
                    continue
                call.results = list(call.tensors)
                if call.notice.kind in ("allreduce", "broadcast"):
                    fused.append(call)
                    continue
                for index, form in enumerate(call.notice.forms):
                    _deliver(call, index, self._alone(call, index, form))
            for pieces in _bundles(fused):
                self._together(pieces)

    def _team_for(self, notice: Notice, form: Form) -> Team | DeviceTeam:
        reduces = notice.kind in ("allreduce", "reducescatter")
        is_possible = not reduces or _devices.can_reduce(notice.settings, form.dtype)
        return self._device_team if form.device and is_possible else self._team

    def _together(self, pieces: list[_Piece]) -> None:
        notice, first = pieces[0][0].notice, pieces[0][1]
        team = self._team_for(notice, notice.forms[first])
        flats = [_flat(call.tensors[index]) for call, index in pieces]
        sizes, device = [len(one) for one in flats], flats[0].device
        flats = [one if one.device == device else one.to(device) for one in flats]
        flat = flats[0] if len(flats) == 1 else torch.cat(flats)
        if notice.kind == "allreduce":
            flat = team.allreduce(flat, sizes, notice.settings)
        else:
            flat = team.broadcast(flat, notice.settings.place)
        self._check()
        for (call, index), part in zip(pieces, flat.split(sizes), strict=True):
            _deliver(call, index, part.view(call.tensors[index].shape))

    def _alone(self, call: Call, index: int, form: Form) -> Tensor:
        notice, place, flat = call.notice, self._team.place, _flat(call.tensors[index])
        team, width = self._team_for(notice, form), math.prod(form.shape[1:])
        if notice.kind == "allgather":
            rows = [own[index] for own in call.owns]
            result = team.allgather(flat, [count * width for count in rows])
        elif notice.kind == "alltoall":
            rows = [own[place] for own in call.owns]
            sent, received = ([count * width for count in one] for one in (notice.own, rows))
            result = team.alltoall(flat[: sum(sent)], sent, received)
        elif notice.kind == "reducescatter":
            shares = even_shares(form.shape[0], self._team.size)
            rows = [shares[place]]
            result = team.reducescatter(flat, [count * width for count in shares], notice.settings)
        else:
            assert notice.kind == "broadcast_object"
            root = notice.settings.place
            rows = [call.owns[root]]
            result = team.broadcast(flat if root == place else flat.new_empty(rows), root)
        return result.view(sum(rows), *form.shape[1:])
