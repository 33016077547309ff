"""Gradient averaging that is weighted by each worker's true count of samples."""

import torch
from torch import Tensor

from covey._arrays import INT32_MAX, integer
from covey._errors import ArgumentError
from covey._group import init
from covey._sampler import Epochs
from covey.torch import _collectives, _gradients
from covey.torch._embedding import weigh_gradients
from covey.torch._mixing import Mixing


class Averager:
    """Call `average` between `loss.backward()` and `optimizer.step()`, with the loss a mean over
    this worker's samples. The step is then that of the mean over all workers' samples.

    `sampler` is the `BatchSampler` or the graph loader that knows the counts. With `mix=K` there is
    no allreduce: each step weighs the worker's own gradient, and averages the parameters within a
    group of K workers. A commit first levels them over all workers, so commit seldom.
    """

    def __init__(
        self, model: torch.nn.Module, sampler: Epochs | None = None, *, mix: int | None = None
    ) -> None:
        if not isinstance(model, torch.nn.Module):
            raise TypeError(f"model must be a torch.nn.Module, not {type(model).__name__}")
        if not isinstance(sampler, Epochs | None):
            raise TypeError(f"sampler must be one of Covey's, not a {type(sampler).__name__}")
        if mix is not None and sampler is None:
            raise ArgumentError("mixing needs the sampler, which knows all workers' counts")
        self._group = init()
        self._model, self._sampler = model, sampler
        self._mix = None if mix is None else integer("mix", mix, 2, INT32_MAX)
        self._mixing: Mixing | None = None

    @torch.no_grad()
    def average(self, count: float | None = None) -> None:
        """Collective. `count` is what this worker's loss is a mean over, such as tokens or the
        samples of several batches, if that is not the sampler's latest batch."""
        if self._mix is not None and count is not None:
            raise ArgumentError("mixing takes its counts from the sampler")
        if count is None:
            if self._sampler is None:
                raise ArgumentError("without a sampler, average needs this worker's count")
            count = self._sampler.count
        count = float(count)
        if not 0 <= count < float("inf"):
            raise ArgumentError(f"count is {count}, and must be 0 or more")
        parameters = _gradients.shared(self._model.parameters())
        weigh_gradients((self._add_up if self._mix is None else self._mix_once)(parameters, count))
        for work in list(self._group._after_average):
            work()

    def _gather(self, tensor: Tensor) -> Tensor:
        counts = self._group._match("gather", count=len(tensor))
        return _collectives.allgather(self._group, tensor, counts)

    def _add_up(self, parameters: list[Tensor], count: float) -> float:
        group = self._group
        if group.workers == 1 and count > 0:
            return 1
        group._match("average", [(tuple(p.shape), p.dtype, p.device.type) for p in parameters])
        present = _gradients.presence(parameters) * (count > 0)
        totals = torch.cat([present.view(-1), present.new_tensor([count])])
        totals = _collectives.allreduce(group, totals)
        weight = count / float(totals[-1]) if count else 0
        _gradients.add_up(
            parameters,
            totals[:-1].view(present.shape),
            weight,
            lambda flat: _collectives.allreduce(group, flat),
            self._gather,
        )
        return weight

    def _mix_once(self, parameters: list[Tensor], count: float) -> float:
        assert self._sampler is not None and self._mix is not None
        weight = count / len(self._sampler._latest.batch) if count else 0
        for parameter in parameters:
            if parameter.grad is not None:
                parameter.grad = (
                    parameter.grad.mul_(weight * self._group.workers) if count else None
                )
        if self._group.workers > 1 and parameters:
            known = self._mixing._parameters if self._mixing else []
            if self._mixing is None or list(map(id, known)) != list(map(id, parameters)):
                self._mixing = Mixing(self._group, parameters, self._mix)
            self._mixing.take_round()
        return weight
