"""Butterfly mixing of a model's parameters."""

import ctypes
from typing import Any

import torch
from torch import Tensor

from covey import _structs
from covey._caller import Handle
from covey._group import Group
from covey._native import DTYPES, c


class Mixing:
    def __init__(self, group: Group, parameters: list[Tensor], group_size: int) -> None:
        is_wide = any(parameter.dtype == torch.float64 for parameter in parameters)
        dtype = "float64" if is_wide else "float32"
        self._sizes = [parameter.numel() for parameter in parameters]
        group._match("mixing", self._sizes, dtype, group_size)
        self._group, self._parameters = group, parameters
        self._flat = torch.empty(sum(self._sizes), dtype=getattr(torch, dtype), device="cpu")
        options = _structs.MixerOptions(
            dtype=DTYPES.index(dtype), count=len(self._flat), group_size=group_size, vectors=1
        )
        self._mixer = Handle(group._caller, "mixer_create", c.mixer_destroy, group._handle, options)
        self._rounds = 0
        self._generation = group._generation

    def fits(self, parameters: list[Tensor]) -> bool:
        """A later group may have workers without this mixer."""
        are_same = list(map(id, self._parameters)) == list(map(id, parameters))
        return are_same and self._generation == self._group._generation

    def take_round(self) -> None:
        # After a commit or a rollback the workers are equal, and start a cycle together.
        if self._level not in self._group._before_commit:
            self._rounds = 0
        self._group._before_commit[self._level] = None
        self._mix(c.mixer_round, self._rounds)
        self._rounds += 1

    def _level(self) -> None:
        self._mix(c.mixer_mean)

    @torch.no_grad()
    def _mix(self, call: Any, *arguments: int) -> None:
        pairs = list(zip(self._parameters, self._flat.split(self._sizes), strict=True))
        for parameter, part in pairs:
            part.view(parameter.shape).copy_(parameter)
        self._group._do(
            lambda: call(self._mixer, *arguments, ctypes.c_void_p(self._flat.data_ptr()))
        )
        for parameter, part in pairs:
            parameter.copy_(part.view(parameter.shape))
