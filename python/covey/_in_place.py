"""Commits that leave the parameters and the optimisers' state where they are.

Those tensors change only between `Averager.average()` and the commit. An agreement at the end of
`average()` tells each worker that all survivors have the gradients. What follows is local, so all
of them reach the commit, and make it whether or not a worker is lost meanwhile. At any other time
the tensors still are the latest commit's, and going back needs only the copies of the other values.
"""

import ctypes
import sys
from collections.abc import Iterable
from typing import Any

from covey import _models
from covey._codec import Encoding
from covey._errors import ArgumentError
from covey._generators import Generators
from covey._group import Group
from covey._native import c


class TensorVersions:
    """Knows whether the tensors are still as they were at a commit."""

    def __init__(self, tensors: list[Any]) -> None:
        self._tensors, self._versions = tensors, [tensor._version for tensor in tensors]
        # A write through `.data` leaves a tensor's version as it is, so these count as changes too.
        self.is_averaged = self.is_stepped = False

    def has_changed(self) -> bool:
        return self.is_stepped or self._versions != [tensor._version for tensor in self._tensors]

    def are_unchanged(self) -> bool:
        return not (self.is_averaged or self.has_changed())


class InPlace:
    def __init__(self, group: Group, generators: Generators) -> None:
        self._group, self._generators = group, generators
        self._mark = TensorVersions([])
        self._hooks: list[Any] = []
        self._is_watching = self._has_averager = False

    def mark(self, values: Iterable[Any], encoding: Encoding) -> TensorVersions:
        """Has the encoding copy all that a forward pass may change."""
        places = {tensor.data_ptr() for tensor in _models.trained_tensors(values)}
        return TensorVersions(encoding.copy_all_but(lambda tensor: tensor.data_ptr() in places))

    def start_over(self, values: Iterable[Any]) -> None:
        """For values that have just been loaded."""
        for hook in self._hooks:
            hook.remove()
        values = list(values)
        optimizers = filter(_models.is_optimizer, values)
        self._hooks = [one.register_step_pre_hook(self._before_step) for one in optimizers]
        self._is_watching = True
        self.start_step(TensorVersions(_models.trained_tensors(values)))

    def start_step(self, mark: TensorVersions) -> None:
        self._mark = mark
        if self._is_watching:
            # It comes last, since no collective call may follow it.
            self._group._after_average.pop(self._agree, None)
            self._group._after_average[self._agree] = None

    def stop(self) -> None:
        """Ends the tracking. The program may train on, so the state no longer has a commit to go
        back to."""
        self._group._after_average.pop(self._agree, None)
        self._is_watching = False

    def has_moved_on(self) -> bool:
        return not self._mark.are_unchanged()

    def _before_step(self, *_: object) -> None:
        if self._is_watching and self._group.workers > 1 and not self._has_averager:
            raise ArgumentError(
                "a state with keep_copy=False needs covey.torch.Averager's average() before the "
                "optimiser's step; with DDP or Horovod's optimiser, leave that keyword out"
            )
        self._mark.is_stepped = True

    def _agree(self) -> None:
        self._has_averager = True
        self._group._settle()
        if self._mark.has_changed():
            raise ArgumentError(
                "the parameters changed between the latest commit and the end of average(), so a "
                "state with keep_copy=False could not go back to it; commit after every step and "
                "do not mix, or leave that keyword out"
            )
        # NCCL may not be through with the gradients yet.
        if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
            torch.cuda.synchronize()
        # A commit in a failed group saves the generators as they are now.
        self._generators.gather()
        self._group._do(c.group_agree, self._group._handle, ctypes.c_uint32())
        self._mark.is_averaged = True
