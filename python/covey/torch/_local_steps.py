"""Local steps, which the group's thread shares while the next ones are taken.

src/mix/outer.h describes the method. `receive` puts this worker's parameters aside, and may leave
the shared model in their place for a commit. `send` then gives them the values to train on from.
"""

import ctypes
import zlib
from collections.abc import Callable
from concurrent.futures import Future

import torch
from torch import Tensor

from covey._caller import Handle
from covey._errors import ArgumentError
from covey._group import Group
from covey._late import Momentum
from covey._native import c
from covey.torch._flat import FlatParameters

Commit = Callable[[bool], None]


class LocalSteps:
    def __init__(self, group: Group, parameters: list[Tensor], group_size: int, period: int):
        self._check_alone(group)
        self._group, self.period = group, period
        self._flat = flat = FlatParameters(group, parameters, group_size, period)
        self._model = torch.empty_like(flat.values)
        self._momentum = Momentum(torch.zeros_like(flat.values), is_taken=True)
        arguments = [flat.mixer_options(group_size), period, self._model, self._momentum.values]
        self._outer = Handle(
            group._caller, "py_outer_create", c.py_outer_destroy, group._handle, *arguments
        )
        self.steps = self.began_at = self._sent_at = 0
        self._sending: Future[None] | None = None
        self._commit: Commit | None = None  # for when the steps that were sent have been shared

    @staticmethod
    def _check_alone(group: Group) -> None:
        if group._local_steps:
            raise ArgumentError(
                "another Averager with every= is taking steps; call its level() first, or give "
                "one averager all the models, in a torch.nn.ModuleList"
            )

    def fits(self, parameters: list[Tensor]) -> bool:
        return self._flat.fits(parameters)

    @property
    def has_news(self) -> bool:
        return self.steps > self._sent_at

    def shared_tensors(self) -> list[Tensor]:
        """Those that `receive` sets to the values that a commit needs."""
        return [*self._flat.parameters, self._momentum.values]

    def count_step(self) -> None:
        """For a step whose gradients are ready. The period before it may be over."""
        if self._group._local_steps is not self:
            self._begin()
        elif self.steps - self._sent_at >= self.period:
            self.receive()
            self.send()
        elif self._sending and self._sending.done():
            # A loss is raised at once, and not at the period's end.
            self._sending.result()
        self.steps += 1
        c.py_report_progress()

    def _begin(self) -> None:
        """Collective. Takes worker 0's parameters for the shared model."""
        group, flat = self._group, self._flat
        self._check_alone(group)
        flat.read()
        checksums = group._match("local steps", count=zlib.crc32(flat.values.numpy().data))
        if (checksums != checksums[0]).any():
            group.broadcast(flat.values)
            flat.write(flat.values)
        self._model.copy_(flat.values)
        self._take_momentum()
        group._do(c.py_outer_reset, self._outer, flat.values)
        self.began_at = self._sent_at = self.steps
        self._sending = self._commit = None
        group._local_steps = self
        group._before_commit[self._level] = None

    def _take_momentum(self) -> None:
        own, found = self._momentum, self._group._outer_momentum
        if found and not found.is_taken and found.values.shape == own.values.shape:
            own.values.copy_(found.values)
        elif found is not own:
            own.values.zero_()
        self._group._outer_momentum = own

    def receive(self) -> None:
        """Waits for the steps that were sent last, and makes the commit that ended them."""
        sending, commit, self._sending, self._commit = self._sending, self._commit, None, None
        self._flat.read()
        if sending is None:
            return
        sending.result()
        requests = ctypes.c_double()
        self._group._do(c.py_outer_receive, self._outer, requests)
        if commit:
            self._flat.write(self._model)
            commit(requests.value > 0)

    def send(
        self,
        has_requests: bool = False,
        also: Callable[[], object] = int,
        commit: Commit | None = None,
    ) -> None:
        """Follows `receive`. The group's thread does the exchange, and then `also`, which is
        collective. `commit` is told whether any worker had requests."""
        group, outer, values = self._group, self._outer, self._flat.values
        group._do(c.py_outer_send, outer, self.steps - self._sent_at, has_requests, values)

        def share() -> None:
            c.py_outer_wait(outer)
            also()

        self._sent_at, self._sending, self._commit = self.steps, group._caller.submit(share), commit
        self._flat.write(values)

    def _level(self) -> None:
        self.receive()
        if self.has_news:
            self.send()
            self.receive()
        self._flat.write(self._model)
        self._group._local_steps = None
