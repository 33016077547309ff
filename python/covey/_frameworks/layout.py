"""Which parameters are trained, and in which groups.

Callbacks change that as a run goes on, as when they thaw a backbone. No `state_dict` has it, and a
new worker has not seen those calls.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch


class Layout:
    """In a state, it comes before the optimisers, whose groups it rebuilds."""

    def __init__(self, model: torch.nn.Module, optimizers: list[Any]) -> None:
        self._model, self._optimizers = model, optimizers
        self._first = self._before_epoch = self._present()

    def state_dict(self) -> dict[str, Any]:
        return {"present": self._present(), "before_epoch": self._before_epoch}

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        self._before_epoch = saved["before_epoch"]
        self._set(saved["present"])

    def begin_epoch(self) -> None:
        self._before_epoch = self._present()

    def rewind_to_start(self) -> None:
        """For running the hooks of that moment again, which may add a group."""
        self._set(self._first)

    def rewind_to_epoch(self) -> None:
        self._set(self._before_epoch)

    def _present(self) -> dict[str, Any]:
        parameters = list(self._model.parameters())
        return {
            "requires_grad": np.array([one.requires_grad for one in parameters]),
            "training": np.array([part.training for part in self._model.modules()]),
            "groups": self._groups(parameters),
        }

    def _set(self, saved: Mapping[str, Any]) -> None:
        parameters, parts = list(self._model.parameters()), self._model.modules()
        for parameter, is_trained in zip(parameters, saved["requires_grad"].tolist(), strict=True):
            parameter.requires_grad_(is_trained)
        for part, is_training in zip(parts, saved["training"].tolist(), strict=True):
            part.training = is_training
        present = self._groups(parameters)
        for optimizer, had, has in zip(self._optimizers, saved["groups"], present, strict=True):
            is_same = len(had) == len(has) and all(map(np.array_equal, had, has))
            if not is_same and all((group >= 0).all() for group in had):
                options = [*optimizer.param_groups, *[optimizer.defaults] * len(had)]
                optimizer.param_groups = [
                    kept | {"params": [parameters[i] for i in group]}
                    for group, kept in zip(had, options, strict=False)
                ]

    def _groups(self, parameters: list[Any]) -> list[list[Any]]:
        """Each optimiser's groups, as places among the parameters; -1 is outside the model."""
        places = {id(one): place for place, one in enumerate(parameters)}
        return [
            [
                np.array([places.get(id(one), -1) for one in group["params"]], np.int32)
                for group in optimizer.param_groups
            ]
            for optimizer in self._optimizers
        ]
