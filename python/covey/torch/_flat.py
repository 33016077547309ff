"""A model's parameters as one vector in main memory, for mixing."""

from typing import Any

import torch
from torch import Tensor

from covey import _structs
from covey._group import Group
from covey._native import DTYPES


def _real(parameter: Tensor) -> Tensor:
    return torch.view_as_real(parameter) if parameter.is_complex() else parameter


class FlatParameters:
    def __init__(self, group: Group, parameters: list[Tensor], *settings: object) -> None:
        """Collective. The sizes and the `settings` must be equal on all workers."""
        is_wide = any(_real(parameter).dtype == torch.float64 for parameter in parameters)
        self._dtype = "float64" if is_wide else "float32"
        self._sizes = [_real(parameter).numel() for parameter in parameters]
        group._match("mixing", self._sizes, self._dtype, *settings)
        self._group, self._generation, self.parameters = group, group._generation, parameters
        self.values = torch.empty(sum(self._sizes), dtype=getattr(torch, self._dtype), device="cpu")

    def mixer_options(self, group_size: int) -> Any:
        dtype, count = DTYPES.index(self._dtype), len(self.values)
        return _structs.MixerOptions(dtype=dtype, count=count, group_size=group_size, vectors=1)

    def fits(self, parameters: list[Tensor]) -> bool:
        """A later group may have workers without this vector's mixer."""
        are_same = list(map(id, self.parameters)) == list(map(id, parameters))
        return are_same and self._generation == self._group._generation

    @torch.no_grad()
    def read(self) -> None:
        for parameter, part in zip(
            map(_real, self.parameters), self.values.split(self._sizes), strict=True
        ):
            part.view(parameter.shape).copy_(parameter)

    @torch.no_grad()
    def write(self, values: Tensor) -> None:
        for parameter, part in zip(
            map(_real, self.parameters), values.split(self._sizes), strict=True
        ):
            parameter.copy_(part.view(parameter.shape))
