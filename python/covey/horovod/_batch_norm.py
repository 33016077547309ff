"""Batch normalisation over all workers' samples."""

import torch
from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm

from covey._errors import ArgumentError
from covey.horovod._ops import allreduce
from covey.horovod._process_sets import world
from covey.horovod._reductions import Sum


def _moments(values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Collective: the count of each channel's values on all workers, their mean and variance."""
    others = [0, *range(2, values.dim())]
    count = values.numel() // values.shape[1]
    if count:
        variance, mean = (one.double() for one in torch.var_mean(values, others, correction=0))
    else:
        variance = mean = values.sum(others).double()
    own = count * torch.stack([torch.ones_like(mean), mean, variance + mean * mean])
    counts, sums, squares = allreduce(own, op=Sum)
    mean = sums / counts.clamp(min=1)
    return counts.detach(), mean, (squares / counts.clamp(min=1) - mean * mean).clamp(min=0)


class SyncBatchNorm(_BatchNorm):
    """As PyTorch's layers for any number of dimensions, with the statistics of the whole batch. The
    workers may have unequal shares of it, or none. Both passes are collective while it trains."""

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats)

    def _check_input_dim(self, input: Tensor) -> None:
        if input.dim() < 2 or input.shape[1] != self.num_features:
            raise ArgumentError(
                f"the input has the shape {list(input.shape)}, and must have "
                f"[any, {self.num_features}, ...]"
            )

    @torch.no_grad()
    def _track(self, counts: Tensor, mean: Tensor, variance: Tensor) -> None:
        tracked, means, variances = self.num_batches_tracked, self.running_mean, self.running_var
        assert tracked is not None and means is not None and variances is not None
        tracked += 1
        share = 1 / int(tracked) if self.momentum is None else self.momentum
        # A single value has no spread to learn from.
        weight = (share * (counts > 1).double()).to(means.dtype)
        means.lerp_(mean.to(means.dtype), weight)
        variances.lerp_((variance * counts / (counts - 1).clamp(min=1)).to(means.dtype), weight)

    def forward(self, input: Tensor) -> Tensor:
        if world.size == 1 or (self.track_running_stats and not self.training):
            return super().forward(input)
        self._check_input_dim(input)
        values = input.float() if input.itemsize < 4 else input
        counts, mean, variance = _moments(values)
        if self.track_running_stats:
            self._track(counts, mean, variance)
        shape = [-1] + [1] * (input.dim() - 2)
        scale = (variance + self.eps).rsqrt() * (self.weight if self.affine else 1)
        result = (values - mean.to(values.dtype).view(shape)) * scale.to(values.dtype).view(shape)
        return (result + self.bias.view(shape) if self.affine else result).to(input.dtype)
