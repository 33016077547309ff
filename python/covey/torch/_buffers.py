"""Keeps a model's buffers, such as BatchNorm's running statistics, equal on all workers.

A buffer of floats becomes the weighted mean of the values that the slices or workers left. It is
computed as a mean of changes, so a value that nobody changed keeps its bits. A buffer of integers
or truth values becomes the largest that any of them left.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from covey._errors import UnsupportedError
from covey._group import Group, signature
from covey.torch import _collectives, _tree

# Without slices, a larger buffer is averaged only after PyTorch has seen a write to it.
_ALWAYS_AVERAGED_BYTES = 1 << 20
_LEAST = torch.iinfo(torch.int64).min


class Place(NamedTuple):
    """A module may put a new tensor in a buffer's place, so it is looked up each time."""

    module: torch.nn.Module
    name: str

    def get(self) -> Tensor:
        found = self.module._buffers[self.name]
        assert found is not None
        return found.detach()


def _slots_of(model: torch.nn.Module) -> list[Place]:
    """The buffers in the state_dict. The others are caches, which may differ between workers."""
    return [
        Place(module, name)
        for module in model.modules()
        for name in module._buffers
        if name not in module._non_persistent_buffers_set
    ]


def places_of(model: torch.nn.Module) -> list[Place]:
    """The slots that hold a dense tensor, and each tensor once."""
    found: dict[int, Place] = {}
    for place in _slots_of(model):
        buffer = place.module._buffers[place.name]
        if buffer is not None and buffer.layout == torch.strided:
            found.setdefault(id(buffer), place)
    return list(found.values())


def _is_float(value: Tensor) -> bool:
    return value.is_floating_point() or value.is_complex()


def _base(start: Tensor) -> Tensor:
    """The value that changes are measured from. It has no infinities, whose changes would be
    NaN."""
    return _tree.widened(start).nan_to_num(0, 0, 0)


def _change(value: Tensor, start: Tensor) -> Tensor:
    return _tree.widened(value) - _base(start)


def _set_largest(group: Group, buffers: list[Tensor], values: list[Tensor | None]) -> None:
    if not buffers:
        return
    parts = [
        torch.full([buffer.numel()], _LEAST, dtype=torch.int64, device="cpu")
        if value is None
        else value.reshape(-1).long().cpu()
        for buffer, value in zip(buffers, values, strict=True)
    ]
    largest = _collectives.allreduce(group, torch.cat(parts), "max")
    for buffer, part in zip(buffers, largest.split(list(map(len, parts))), strict=True):
        buffer.copy_(part.view(buffer.shape))


def _add_change(buffer: Tensor, one: _tree.Sum, change: Tensor) -> None:
    buffer.copy_(one.narrowed(change.to(buffer.device).add_(_base(buffer))))


class SliceBuffers:
    """Those of one step. Each slice starts from the values that the step began with."""

    def __init__(self, model: torch.nn.Module) -> None:
        self.places = places_of(model)
        self._starts = [place.get().clone() for place in self.places]
        self._sums = [_tree.Sum(start) if _is_float(start) else None for start in self._starts]
        self._largest: list[Tensor | None] = [None] * len(self.places)
        self.changed = [False] * len(self.places)

    def end_slice(self, number: int, weight: float) -> None:
        for index, (place, start) in enumerate(zip(self.places, self._starts, strict=True)):
            value, one = place.get(), self._sums[index]
            if value.shape != start.shape or value.dtype != start.dtype:
                raise UnsupportedError(
                    f'the buffer "{place.name}" of a {type(place.module).__name__} changed its '
                    "shape or type within a slice; register it with persistent=False"
                )
            has_changed = not value.equal(start)
            counts = has_changed and weight > 0
            self.changed[index] |= counts
            if one is not None:
                one.add(number, _change(value, start) if counts else None, weight)
            elif weight > 0:
                before = self._largest[index]
                self._largest[index] = value.clone() if before is None else before.maximum(value)
            if has_changed:
                value.copy_(start)

    def combine(self, group: Group, slices: int, changed: list[bool], scale: float) -> None:
        """Collective. `changed` says which ones any worker has changed."""
        chosen = [index for index, is_changed in enumerate(changed) if is_changed]
        floats = {one: index for index in chosen if (one := self._sums[index]) is not None}
        for one, total in _tree.add_up(group, slices, list(floats)).items():
            _add_change(self.places[floats[one]].get(), one, total.mul_(scale))
        others = [index for index in chosen if self._sums[index] is None]
        buffers = [self.places[index].get() for index in others]
        _set_largest(group, buffers, [self._largest[index] for index in others])


class WorkerBuffers:
    """Those of a run without slices, where each worker has changed its own."""

    def __init__(self, model: torch.nn.Module) -> None:
        self._model = model
        self._seen: dict[Place, tuple[int, int]] = {}

    def marks(self) -> list[float]:
        """For the caller to add up over the workers, and give to `combine`. Three numbers for each
        buffer: whether it may have changed here, and a small hash of its shape and that squared."""
        marks: list[float] = []
        for place in _slots_of(self._model):
            found = place.module._buffers[place.name]
            if found is None or found.layout != torch.strided:
                marks += [0, 0, 0]
                continue
            is_small = found.nbytes <= _ALWAYS_AVERAGED_BYTES
            kind = 1 + signature(found.shape, found.dtype) % 2**16
            marks += [is_small or self._seen.get(place) != _stamp(place), kind, kind**2]
        return marks

    def combine(self, group: Group, marks: list[float], weight: float) -> None:
        """Collective. The changes are those against worker 0's values. A buffer whose shape differs
        between the workers stays each one's own."""
        slots = zip(_slots_of(self._model), marks[::3], marks[1::3], marks[2::3], strict=True)
        places = [
            place
            for place, has_changed, kinds, squares in slots
            if has_changed and int(kinds) ** 2 == group.workers * int(squares)
        ]
        buffers = [place.get() for place in places]
        sums = {_tree.Sum(buffer): buffer for buffer in buffers if _is_float(buffer)}
        for bucket in _tree.buckets(list(sums)):
            own = torch.cat([_tree.widened(sums[one]).reshape(-1).cpu() for one in bucket])
            first = _collectives.broadcast(group, own.clone(), 0)
            change = _change(own, first).mul_(weight) if weight else torch.zeros_like(own)
            means = _collectives.allreduce(group, change).add_(_base(first))
            parts = means.split([one.shape.numel() for one in bucket])
            for one, part in zip(bucket, parts, strict=True):
                sums[one].data.copy_(one.narrowed(part.view(one.shape)))
        others = [buffer.data for buffer in buffers if not _is_float(buffer)]
        _set_largest(group, others, list(others))
        self._seen |= {place: _stamp(place) for place in places}


def _stamp(place: Place) -> tuple[int, int]:
    return place.get().data_ptr(), place.get()._version
