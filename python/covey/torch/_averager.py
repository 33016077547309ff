"""Gradient averaging that is weighted by each worker's true count of samples."""

import functools
from typing import Any

import numpy as np
import torch
from torch import Tensor

from covey._arrays import INT32_MAX, integer
from covey._errors import ArgumentError
from covey._group import init
from covey._sampler import Epochs
from covey._slices import Slicing
from covey.torch import _collectives, _gradients
from covey.torch._accumulation import Accumulation
from covey.torch._buffers import WorkerBuffers
from covey.torch._embedding import set_gradients_aside, weigh_gradients
from covey.torch._local_steps import LocalSteps
from covey.torch._mixing import Mixing
from covey.torch._sliced import SlicedGradients


class Averager:
    """Call `average` between `loss.backward()` and `optimizer.step()`, with the loss a mean over
    this worker's samples. The step is then that of the mean over all workers' samples. The model's
    buffers are averaged too.

    `sampler` is the `BatchSampler`, the stream or the graph loader that knows the counts. If it has
    slices, each loss is a mean over one slice, and `average` follows the loop over those. With
    `overlap=True` the gradients then travel during the last slice's backward pass.

    With `mix=K` there is no allreduce: each step weighs the worker's own gradient, and averages the
    parameters within a group of K workers. A commit first levels them over all workers, so commit
    seldom.

    With `every=N` too, each worker takes N steps alone. The workers then share those in groups of K
    while they take the next N, and an outer optimiser applies them to a common model. Commit after
    every step, which waits for nobody, and call `level` before the model is scored or saved.
    """

    def __init__(
        self,
        model: torch.nn.Module,
        sampler: Any = None,
        *,
        mix: int | None = None,
        overlap: bool = False,
        every: int | None = None,
    ) -> None:
        slicing = getattr(sampler, "_slicing", None)
        if not isinstance(model, torch.nn.Module):
            raise TypeError(f"model must be a torch.nn.Module, not {type(model).__name__}")
        if not (isinstance(sampler, Epochs | None) or isinstance(slicing, Slicing)):
            raise TypeError(f"sampler must be one of Covey's, not a {type(sampler).__name__}")
        if mix is not None and sampler is None:
            raise ArgumentError("mixing needs the sampler, which knows all workers' counts")
        if mix is not None and slicing:
            raise ArgumentError("mixing depends on the worker count, so it cannot have slices")
        if every is not None and mix is None:
            raise ArgumentError(
                "every counts the steps between two mixings, so it needs mix=2, say"
            )
        if overlap and not slicing:
            raise ArgumentError("overlap needs a sampler with slices, which knows the last of them")
        self._group = init()
        self._model, self._sampler = model, sampler
        self._mix = None if mix is None else integer("mix", mix, 2, INT32_MAX)
        self._every = None if every is None else integer("every", every, 1)
        self._mixing: Mixing | None = None
        self._local_steps: LocalSteps | None = None
        self._sliced = SlicedGradients(model, slicing, bool(overlap)) if slicing else None
        self._accumulation = None if sampler is None or slicing else Accumulation(model, sampler)
        self._buffers = WorkerBuffers(model)

    @torch.no_grad()
    def average(self, count: float | None = None) -> None:
        """Collective. `count` is what this worker's loss is a mean over, such as tokens or the
        samples of several batches, if that is not the sampler's latest batch. With slices, give
        each slice's count to `step.weigh` instead."""
        if self._sliced and count is not None:
            raise ArgumentError("with slices, call step.weigh(count) in each slice")
        if self._sliced:
            self._sliced.average()
        else:
            self._average_shares(count)
        for work in list(self._group._after_average):
            work()

    def level(self) -> None:
        """Collective: with `mix`, gives every worker the same model, which holds all steps so far.
        Call it after the optimiser's step."""
        self._group._settle()

    def _average_shares(self, given: float | None) -> None:
        if self._mix is not None and given is not None:
            raise ArgumentError("mixing takes its counts from the sampler")
        if given is None and self._sampler is None:
            raise ArgumentError("without a sampler, average needs this worker's count")
        count = float(self._sampler.count if given is None else given)
        if not 0 <= count < float("inf"):
            raise ArgumentError(f"count is {count}, and must be 0 or more")
        parameters = _gradients.shared(self._model.parameters())
        is_weighed = bool(self._accumulation and self._accumulation.end(parameters, given is None))
        combine = self._add_up if self._mix is None else self._mix_once
        weight = combine(parameters, count, is_weighed)
        set_gradients_aside(weight)
        weigh_gradients(self._group, lambda noted: noted if given is None else weight)

    def _add_up(self, parameters: list[Tensor], count: float, is_weighed: bool) -> float:
        group = self._group
        if group.workers == 1 and count > 0:
            return 1
        marks = self._buffers.marks()
        kinds = [(tuple(p.shape), p.dtype, p.device.type) for p in parameters]
        group._match("average", kinds, len(marks))
        present = _gradients.presence(parameters) * (count > 0 or is_weighed)
        totals = torch.cat([present.view(-1), present.new_tensor([*marks, count])])
        totals = _collectives.allreduce(group, totals)
        weight = count / float(totals[-1]) if count else 0
        present = totals[: present.numel()].view(present.shape)
        _gradients.add_up(
            parameters,
            present,
            1 if is_weighed else weight,
            functools.partial(_collectives.allreduce, group),
            functools.partial(_gradients.gather_unequal, group),
        )
        self._buffers.combine(group, totals[present.numel() : -1].tolist(), weight)
        return weight

    def _mix_once(self, parameters: list[Tensor], count: float, is_weighed: bool) -> float:
        assert self._mix is not None
        weight = count / len(self._sampler._latest.batch) if count else 0
        factor = (1 if is_weighed else weight) * self._group.workers
        for parameter in parameters:
            if parameter.grad is not None:
                parameter.grad = parameter.grad.mul_(factor) if factor else None
        if self._every and parameters:
            self._count_local_step(parameters, self._mix, self._every)
        elif self._group.workers > 1 and parameters:
            if self._mixing is None or not self._mixing.fits(parameters):
                self._mixing = Mixing(self._group, parameters, self._mix)
            self._mixing.take_round()
            self._group._before_commit[self._level_buffers] = None
        return weight

    def _count_local_step(self, parameters: list[Tensor], mix: int, every: int) -> None:
        if self._local_steps is None or not self._local_steps.fits(parameters):
            if self._local_steps is self._group._local_steps is not None:
                self.level()
            self._local_steps = LocalSteps(self._group, parameters, mix, every)
        self._local_steps.count_step()
        self._group._before_commit[self._level_buffers] = None

    @torch.no_grad()
    def _level_buffers(self) -> None:
        marks = self._group.allreduce(np.array(self._buffers.marks(), np.float64))
        self._buffers.combine(self._group, marks.tolist(), 1 / self._group.workers)
