"""The lists of a module that change in a run, such as the losses for an epoch's mean.

They grow with every step, so each item is encoded only once.
"""

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from covey import _codec
from covey._arrays import Array
from covey.lightning._package import moved

Items = dict[str, list[Any]]


def _begins_with(items: list[Any], start: list[Any]) -> bool:
    """Judged by the last of `start`, so that it takes constant time."""
    return len(items) >= len(start) and (not start or items[len(start) - 1] is start[-1])


class _Encoded:
    def __init__(self) -> None:
        self.items: list[Any] = []
        self.data: Array = np.empty(0, np.uint8)
        self.ends: Array = np.empty(0, np.int64)

    def add(self, name: str, items: list[Any]) -> None:
        encoding = _codec.Encoding({name: items})
        encoding.write(chunk := np.empty(encoding.size, np.uint8))
        self.data = np.concatenate([self.data, chunk])
        self.ends = np.append(self.ends, len(self.data))
        self.items += items


class Lists:
    def __init__(self, module: Any) -> None:
        self._module = module
        self._first = {name: list(items) for name, items in self._own().items()}
        self._encoded: dict[str, _Encoded] = {}

    def lengths(self) -> dict[str, int]:
        return {name: len(items) for name, items in self._own().items()}

    def take_added(self, before: dict[str, int]) -> Items:
        added = {}
        for name, items in self._own().items():
            if len(items) > before.get(name, len(items)):
                added[name] = moved(items[before[name] :], "cpu")
                del items[before[name] :]
        return added

    def extend(self, added: Items) -> None:
        for name, items in added.items():
            getattr(self._module, name).extend(moved(items, self._module.device))

    def state_dict(self) -> dict[str, Any]:
        saved = {}
        for name, items in self._own().items():
            first = self._first.get(name)
            if first is not None and len(items) == len(first) and _begins_with(items, first):
                continue
            known = self._encoded.get(name)
            if known is None or not _begins_with(items, known.items):
                known = self._encoded[name] = _Encoded()
            # A list of other objects than a state can hold is the script's own affair.
            with contextlib.suppress(TypeError):
                if len(items) > len(known.items):
                    known.add(name, items[len(known.items) :])
                saved[name] = (known.data, known.ends)
        return saved

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        lists = {name: self._first[name] for name in self._own() if name in self._first}
        self._encoded = {}
        for name, (data, ends) in saved.items():
            known = self._encoded[name] = _Encoded()
            known.data, known.ends = data, ends
            for chunk in np.split(data, ends)[:-1]:
                known.items += _codec.decode(chunk, f"the list {name}")[0][name]
            lists[name] = known.items
        for name, items in lists.items():
            if name not in self._own():
                setattr(self._module, name, [])
            getattr(self._module, name)[:] = items

    def _own(self) -> Items:
        found = vars(self._module).items()
        return {name: items for name, items in found if type(items) is list and name[0] != "_"}
