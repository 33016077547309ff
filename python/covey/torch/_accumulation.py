"""Several batches before one `average()`, in a run without slices.

A worker's share of each batch has a weight of its own, and PyTorch adds their gradients up without
any. While the weight stays the same, one multiplication at the end is right. Where it changes, as
in an epoch's last batch, the difference is kept as a correction.
"""

import functools
import weakref
from typing import Any

import torch
from torch import Tensor

from covey._sampler import Epochs, Share
from covey.torch import _gradients
from covey.torch._embedding import set_gradients_aside


class Accumulation:
    def __init__(self, model: torch.nn.Module, sampler: Epochs) -> None:
        self._model, self._sampler = model, sampler
        self._restores = -1  # the sampler's, as of a batch that has not been averaged yet
        # By parameter: the gradient that it corrects, which zero_grad drops, and the correction.
        self._corrections: dict[Tensor, tuple[weakref.ref[Tensor], Tensor]] = {}
        self._hooks: list[Any] = []
        sampler._followers.append(weakref.WeakMethod(self._on_next_batch))

    def _correction(self, parameter: Tensor) -> Tensor | None:
        corrected, correction = self._corrections.get(parameter, (lambda: None, None))
        found = parameter.grad
        is_current = found is not None and corrected() is found and _gradients.has_values(found)
        return correction if is_current else None

    def _drop_if_cleared(self, parameter: Tensor, _: Tensor) -> None:
        """Drops the correction of a gradient that was zeroed in place, which can be seen only just
        before more is added to it."""
        if self._correction(parameter) is None:
            self._corrections.pop(parameter, None)

    def _forget(self) -> None:
        self._corrections = {}
        while self._hooks:
            self._hooks.pop().remove()

    @torch.no_grad()
    def _on_next_batch(self, share: Share) -> None:
        sampler = self._sampler
        is_pending, self._restores = self._restores == sampler._restores, sampler._restores
        if not is_pending:
            self._forget()
            return
        before, now = sampler._weight(sampler._latest), sampler._weight(share)
        set_gradients_aside(before)
        for parameter in _gradients.shared(self._model.parameters()) if before != now else []:
            if parameter.grad is not None:
                earlier, change = self._correction(parameter), parameter.grad * (before - now)
                total = change if earlier is None else change + earlier
                self._corrections[parameter] = (weakref.ref(parameter.grad), total)
                if earlier is None:
                    watch = functools.partial(self._drop_if_cleared, parameter)
                    self._hooks.append(parameter.register_hook(watch))

    def end(self, parameters: list[Tensor], uses_shares: bool) -> bool:
        """Returns True if there were corrections, and the gradients now have their weights."""
        corrections = [self._correction(one) if uses_shares else None for one in parameters]
        self._restores = -1
        self._forget()
        if all(correction is None for correction in corrections):
            return False
        weight = self._sampler._weight(self._sampler._latest)
        for parameter, correction in zip(parameters, corrections, strict=True):
            # The gradient of a mean over no samples may not be a number.
            if weight == 0 or parameter.grad is None:
                parameter.grad = correction
            elif correction is None:
                parameter.grad.mul_(weight)
            else:
                parameter.grad.mul_(weight).add_(correction)
        return True
