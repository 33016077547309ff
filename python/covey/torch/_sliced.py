"""The gradients of a step with slices, added up so that their bits depend on no worker count."""

import functools
import math
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from covey._errors import ArgumentError, UnsupportedError
from covey._group import signature
from covey._slices import Slicing, Step
from covey.torch import _buffers, _gradients, _tree
from covey.torch._embedding import set_gradients_aside, weigh_gradients

_UNWEIGHED = -1.0


class _Gradient:
    """One parameter's gradient, over this worker's slices so far."""

    def __init__(self, parameter: Tensor) -> None:
        self.parameter = parameter
        self.dense = _tree.Sum(parameter)
        self.sparse: list[tuple[Tensor, Tensor]] = []
        self.is_dense = False
        self.taken_slice = -1

    def take(self, number: int, weight: float) -> bool:
        """Moves the slice's gradient out of the parameter, and says whether there was one."""
        found, self.parameter.grad, self.taken_slice = self.parameter.grad, None, number
        # The gradient of a mean over nothing may not be a number.
        value = found.detach() if found is not None and weight else None
        if value is not None and value.is_sparse:
            self.sparse.append(_gradients.rows_of(value, weight))
            value = None
        self.is_dense |= value is not None
        self.dense.add(number, value, weight)
        return found is not None


class SlicedGradients:
    """Listens to a sampler's steps, for an Averager."""

    def __init__(self, model: torch.nn.Module, slicing: Slicing, overlaps: bool) -> None:
        self._model, self._slicing, self._overlaps = model, slicing, overlaps
        self._step: Step | None = None
        self._gradients: list[_Gradient] = []
        self._buffers: _buffers.SliceBuffers | None = None
        self._own: dict[int, Tensor] = {}  # gradients that the program made before the slices
        self._averaged_count = 0
        self._averaged_versions: dict[int, int] = {}  # as the step began
        self._averaged: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary()
        # For overlapping: which gradients were dense in the step before, and their buckets now.
        self._expected: tuple[int, set[int]] = (-1, set())
        self._waiting: list[list[_Gradient]] = []
        self._started: list[tuple[list[_Gradient], Callable[[], list[Tensor]]]] = []
        self._hooks: list[Any] = []
        self._weight_used = 0.0
        if overlaps and any(getattr(one, "_overlaps", False) for one in slicing.listeners()):
            raise ArgumentError("only one of a sampler's Averagers may have overlap=True")
        slicing.listen(self)

    def begin_step(self, step: Step) -> None:
        self._remove_hooks()
        if any(map(_gradients.is_sharded, self._model.parameters())):
            raise UnsupportedError("with slices, use covey.torch.Embedding and not covey.dgl's")
        self._step, self._buffers, self._own, self._started = step, None, {}, []
        self._averaged_versions = {index: one._version for index, one in self._averaged.items()}

    def begin_slice(self, step: Step) -> None:
        if step is not self._step:
            return
        self._begin_slices()
        if step._slice == step._mine[-1]:
            self._hooks = [
                one.parameter.register_post_accumulate_grad_hook(self._on_last_gradient(one))
                for bucket in self._waiting
                for one in bucket
            ]

    @torch.no_grad()
    def end_slice(self, step: Step) -> None:
        if step is not self._step:
            return
        assert step._slice is not None and self._buffers
        number, weight = step._slice, step._weights[step._slice]
        self._remove_hooks()
        for one in self._gradients:
            if one.taken_slice != number:
                step._has_gradients |= one.take(number, weight)
            elif one.parameter.grad is not None or weight != self._weight_used:
                raise ArgumentError(
                    "with overlap=True, a slice has one call of backward, weigh comes before it, "
                    "and checkpointing needs use_reentrant=False"
                )
        step._has_gradients |= set_gradients_aside(weight)
        self._buffers.end_slice(number, weight)

    @torch.no_grad()
    def end_step(self, step: Step) -> None:
        """A worker without slices catches up here, before the program's next collective call."""
        if step is self._step:
            self._begin_slices()
            self._start_buckets(lambda one: True)

    def average(self) -> None:
        """Collective."""
        step, group = self._step, self._slicing.group
        if step is None or step is not self._slicing.latest:
            raise ArgumentError("with slices, call average once for each step of steps()")
        step._finish()
        assert self._buffers
        self._step, step._is_averaged = None, True
        dense, sparse, changed, weights = self._share_marks(step)
        scale = 1 / math.fsum(weights) if any(weights) else 0
        gather = functools.partial(_gradients.gather_unequal, group)
        totals = self._add_up_dense(len(weights), dense)
        self._averaged.clear()
        for index, one in enumerate(self._gradients):
            mean = one.dense.narrowed(totals[one].mul_(scale)) if dense[index] else None
            if sparse[index]:
                mean = _plus(mean, _gradients.gather_rows(one.parameter, one.sparse, gather, scale))
            # What the program has added outside the slices is the same on every worker.
            one.parameter.grad = _plus(_plus(mean, self._own.get(index)), one.parameter.grad)
            if one.parameter.grad is not None:
                self._averaged[index] = one.parameter.grad
        self._averaged_count = len(self._averaged)
        self._buffers.combine(group, len(weights), changed, scale)
        set_gradients_aside(_UNWEIGHED if group.rank == group.workers - 1 else 0)
        weigh_gradients(group, lambda weight: 1 if weight == _UNWEIGHED else weight * scale)
        if self._overlaps:
            self._expected = (self._slicing.restores, set(np.flatnonzero(dense).tolist()))
        self._gradients, self._started, self._own, self._buffers = [], [], {}, None

    @torch.no_grad()
    def _begin_slices(self) -> None:
        """The program has had its chance to clear the gradients, and to change the model. Frozen
        parameters are listed too, since a slice may thaw them."""
        if self._buffers:
            return
        parameters = self._model.parameters()
        self._gradients = [
            _Gradient(p) for p in parameters if p.is_floating_point() or p.is_complex()
        ]
        self._check_cleared()
        for index, one in enumerate(self._gradients):
            found, one.parameter.grad = one.parameter.grad, None
            if found is not None and _gradients.has_values(found):
                self._own[index] = found
        # Every worker has the same ones, so one adds them, and in one place among the slices.
        set_gradients_aside(_UNWEIGHED if self._slicing.group.rank == 0 else 0)
        self._buffers = _buffers.SliceBuffers(self._model)
        restores, dense = self._expected
        # Lookups in an embedding are collective too, and would come between the buckets.
        may_overlap = restores == self._slicing.restores and not self._slicing.group._after_slices
        early = {
            one.dense: one
            for index, one in reversed(list(enumerate(self._gradients)))
            if may_overlap and index in dense and one.parameter.requires_grad
        }
        self._waiting = [[early[one] for one in bucket] for bucket in _tree.buckets(list(early))]

    def _check_cleared(self) -> None:
        """Some may stay, if their parameters are in no optimiser."""
        left = [
            found
            for index, one in enumerate(self._gradients)
            if (found := one.parameter.grad) is not None
            and found is self._averaged.get(index)
            and found._version == self._averaged_versions[index]
        ]
        if len(left) == self._averaged_count and any(map(_gradients.has_values, left)):
            raise ArgumentError(
                "the gradients of the step before are still there; call zero_grad before the "
                "loop over the slices, and for a larger batch use more slices"
            )

    def _on_last_gradient(self, one: _Gradient) -> Callable[[Tensor], None]:
        @torch.no_grad()
        def hook(_: Tensor) -> None:
            step = self._step
            # After a rollback, the hooks stay until the next step begins.
            if step is not self._slicing.latest or step is None or step._slice is None:
                return
            if one.taken_slice != step._slice:
                self._weight_used = step._weights[step._slice]
                step._has_gradients |= one.take(step._slice, self._weight_used)
                self._start_buckets(lambda other: other.taken_slice == step._slice)

        return hook

    def _remove_hooks(self) -> None:
        while self._hooks:
            self._hooks.pop().remove()

    def _start_buckets(self, is_ready: Callable[[_Gradient], bool]) -> None:
        """All workers start them in one order, whenever each gets that far."""
        assert self._slicing.latest is not None
        slices = len(self._slicing.latest._counts)
        while self._waiting and all(map(is_ready, self._waiting[0])):
            bucket = self._waiting.pop(0)
            end = _tree.start_exchange(self._slicing.group, slices, [one.dense for one in bucket])
            self._started.append((bucket, end))

    def _share_marks(self, step: Step) -> list[list[Any]]:
        """Which gradients and buffers any worker has something for, and every slice's weight."""
        assert self._buffers
        group = self._slicing.group
        weights = [step._weights.get(number, 0) for number in range(len(step._counts))]
        lists: list[list[Any]] = [
            [one.is_dense for one in self._gradients],
            [bool(one.sparse) for one in self._gradients],
            self._buffers.changed,
            weights,
        ]
        if group.workers == 1:
            return lists
        tensors = [one.parameter for one in self._gradients]
        tensors += [place.get() for place in self._buffers.places]
        kinds = [(one.shape, one.dtype) for one in tensors]
        # As a rule all workers have the same marks and know the weights, which saves a round.
        usual = [count / step._unit for count in step._counts]
        is_usual = all(weight == usual[number] for number, weight in step._weights.items())
        digest = signature(lists[:-1], usual) if is_usual else -1
        digests = group._match("average", step._position, kinds, count=digest)
        if is_usual and (digests == digest).all():
            return [*lists[:-1], usual]
        marks = np.array([mark for marks in lists for mark in marks], np.float64)
        group._allreduce(marks, "sum")
        ends = np.cumsum(list(map(len, lists)))
        return [part.tolist() for part in np.split(marks, ends[:-1])]

    def _add_up_dense(self, slices: int, dense: list[Any]) -> dict[_Gradient, Tensor]:
        totals = {
            one: total
            for bucket, end in self._started
            for one, total in zip(bucket, end(), strict=True)
        }
        marked = zip(self._gradients, dense, strict=True)
        rest = {one.dense: one for one, is_dense in marked if is_dense and one not in totals}
        found = _tree.add_up(self._slicing.group, slices, list(rest))
        return totals | {rest[one]: total for one, total in found.items()}


def _plus(left: Tensor | None, right: Tensor | None) -> Tensor | None:
    if left is None or right is None:
        return right if left is None else left
    return right + left if left.is_sparse else left + right
