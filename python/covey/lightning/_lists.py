"""The lists of a module that `training_step` appends to, as for an epoch's mean loss.

They grow through an epoch, so commits leave them out. Every worker has all of their items.
"""

from typing import Any

from covey._frameworks import objects
from covey._group import init
from covey.lightning._package import moved

Items = dict[str, list[Any]]


class Lists:
    def __init__(self, module: Any) -> None:
        self._module = module
        self._first: Items = {}  # what each had before its first slice
        self._kept: dict[int, Items] = {}  # by commit

    def lengths(self) -> dict[str, int]:
        own = vars(self._module).items()
        return {name: len(items) for name, items in own if type(items) is list and name[0] != "_"}

    def take_added(self, before: dict[str, int]) -> Items:
        added = {}
        for name, length in self.lengths().items():
            if length > before.get(name, length):
                items = getattr(self._module, name)
                added[name] = moved(items[before[name] :], "cpu")
                del items[before[name] :]
        return added

    def extend(self, added: Items) -> None:
        for name, items in added.items():
            own = getattr(self._module, name)
            if name not in self._first:
                self._first[name] = list(own)
            own.extend(moved(items, self._module.device))

    def keep(self, commit: int) -> None:
        """Before that commit, which may yet fail."""
        self._kept = {number: kept for number, kept in self._kept.items() if number == commit - 1}
        self._kept[commit] = {name: list(getattr(self._module, name)) for name in self._first}

    def roll_back(self, commit: int) -> None:
        """Collective. A new worker gets the items from one that has them."""
        group, kept = init(), self._kept.get(commit)
        have = objects.of_all(group, "lists", kept is not None)
        if any(have) and not all(have):
            root = have.index(True)
            sent = moved(kept, "cpu") if group.rank == root else None
            kept = moved(objects.of_one(group, "lists", sent, root), self._module.device)
        self._kept = {commit: kept or {}}
        for name, items in (self._first | self._kept[commit]).items():
            self._first.setdefault(name, [])
            getattr(self._module, name)[:] = items
