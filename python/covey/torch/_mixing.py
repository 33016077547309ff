"""Butterfly mixing of a model's parameters."""

import ctypes
from typing import Any

from torch import Tensor

from covey._caller import Handle
from covey._group import Group
from covey._native import c
from covey.torch._flat import FlatParameters


class Mixing:
    def __init__(self, group: Group, parameters: list[Tensor], group_size: int) -> None:
        self._group = group
        self._flat = FlatParameters(group, parameters, group_size)
        options = self._flat.mixer_options(group_size)
        self._mixer = Handle(group._caller, "mixer_create", c.mixer_destroy, group._handle, options)
        self._rounds = 0

    def fits(self, parameters: list[Tensor]) -> bool:
        return self._flat.fits(parameters)

    def take_round(self) -> None:
        # After a commit or a rollback the workers are equal, and start a cycle together.
        if self._level not in self._group._before_commit:
            self._rounds = 0
        self._group._before_commit[self._level] = None
        self._mix(c.mixer_round, self._rounds)
        self._rounds += 1

    def _level(self) -> None:
        self._mix(c.mixer_mean)

    def _mix(self, call: Any, *arguments: int) -> None:
        values = self._flat.values
        self._flat.read()
        self._group._do(lambda: call(self._mixer, *arguments, ctypes.c_void_p(values.data_ptr())))
        self._flat.write(values)
