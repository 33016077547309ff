"""The state of a PyTorch program, and the handlers that a program can add for its own types."""

import copy
from typing import TYPE_CHECKING, Any

import torch

from covey.horovod._basics import rank
from covey.horovod._objects import broadcast_object, broadcast_optimizer_state, broadcast_parameters
from covey.horovod.elastic._object_state import ObjectState
from covey.horovod.elastic.sampler import ElasticSampler


class StateHandler:
    """Saves, restores and syncs one value of a `TorchState`."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def save(self) -> None:
        raise NotImplementedError

    def restore(self) -> None:
        raise NotImplementedError

    def sync(self) -> None:
        raise NotImplementedError

    def set_value(self, value: Any) -> None:
        self.value = value
        self.save()


class _CopyingHandler(StateHandler):
    def __init__(self, value: Any) -> None:
        super().__init__(value)
        _CopyingHandler.save(self)

    def save(self) -> None:
        self._copy = copy.deepcopy(self.value.state_dict())

    def restore(self) -> None:
        # An optimiser keeps the tensors that it is given, and goes on to change them.
        self.value.load_state_dict(copy.deepcopy(self._copy))


class ModelStateHandler(_CopyingHandler):
    def sync(self) -> None:
        broadcast_parameters(self.value.state_dict(), 0)


class OptimizerStateHandler(_CopyingHandler):
    def sync(self) -> None:
        broadcast_optimizer_state(self.value, 0)


class SamplerStateHandler(_CopyingHandler):
    def sync(self) -> None:
        self.value.load_state_dict(broadcast_object(self.value.state_dict()))


Registry = list[tuple[type, type[StateHandler]]]
_registry: Registry = [
    (torch.nn.Module, ModelStateHandler),
    (torch.optim.Optimizer, OptimizerStateHandler),
    (ElasticSampler, SamplerStateHandler),
]
# A commit does the work of these, with one copy.
_BUILT_IN = [handler for _, handler in _registry]


def get_handler_registry() -> Registry:
    """Pairs of a type and its handler. A value gets the first that fits when its state is made."""
    return _registry


def set_handler_registry(registry: Registry) -> None:
    global _registry
    _registry = registry


class TorchState(ObjectState):
    """An `ObjectState` whose values of a registered type are left to that type's handler."""

    def __init__(
        self,
        model: torch.nn.Module | None = None,
        optimizer: torch.optim.Optimizer | None = None,
        **kwargs: Any,
    ) -> None:
        values = {"model": model, "optimizer": optimizer, **kwargs}
        handlers = {}
        for name, value in list(values.items()):
            kind = next((one for fits, one in _registry if isinstance(value, fits)), None)
            if kind and kind not in _BUILT_IN:
                handlers[name] = kind(values.pop(name))
        super().__init__(broadcast_object, rank, **values)
        self._handlers = handlers
        self._show_handled()

    def _show_handled(self) -> None:
        vars(self).update({name: handler.value for name, handler in self._handlers.items()})

    def save(self) -> None:
        for handler in self._handlers.values():
            handler.save()
        super().save()

    def restore(self) -> None:
        super().restore()
        for handler in self._handlers.values():
            handler.restore()
        self._show_handled()

    def sync(self) -> None:
        for handler in self._handlers.values():
            handler.sync()
        self._show_handled()
        super().sync()

    def _saves_itself(self) -> bool:
        return bool(self._handlers) or super()._saves_itself()

    def _kept_names(self) -> list[str]:
        return list(dict.fromkeys([*self._handlers, *super()._kept_names()]))

    def _assign(self, name: str, value: Any) -> None:
        """As in Horovod, a model or the like that is assigned is saved at once."""
        old = vars(self).get(name)
        object.__setattr__(self, name, value)
        if "_handlers" not in vars(self) or self._is_loading or value is old:
            return
        is_direct = name in self._tracked and name not in self._ordinary
        if name in self._handlers:
            self._handlers[name].set_value(value)
        elif is_direct and hasattr(old, "state_dict") and hasattr(value, "state_dict"):
            others = [saved for saved in self._saves if list(saved.held) != [name]]
            self._saves = [*others, self._copy([name])]

    if not TYPE_CHECKING:
        __setattr__ = _assign
