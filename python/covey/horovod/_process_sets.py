"""Process sets, and this worker's list of those that are registered."""

import operator
import sys
from collections.abc import Iterable
from typing import Any

from covey._errors import ArgumentError
from covey._group import init
from covey._roster import is_newcomer

_MOST_SETS = 4096


class _World:
    """The workers that Horovod's ranks count."""

    chosen: tuple[int, ...] | None = None  # their ranks in the group, if they are not all

    @property
    def members(self) -> tuple[int, ...]:
        return self.chosen or tuple(range(init().workers))

    @property
    def rank(self) -> int:
        return self.chosen.index(init().rank) if self.chosen else init().rank

    @property
    def size(self) -> int:
        return len(self.chosen) if self.chosen else init().workers


world = _World()


def ranks_of(comm: Any) -> list[int]:
    """The group's ranks of the workers in a communicator of mpi4py's."""
    everyone = sys.modules["mpi4py.MPI"].COMM_WORLD.group
    ranks: list[int] = comm.group.Translate_ranks(range(comm.size), everyone)
    return ranks


class ProcessSet:
    """Some of the workers, by their ranks or by a communicator of mpi4py's. It can be used once it
    has been given to `init` or `add_process_set`.

    After a recovery it has the workers that then have those ranks."""

    def __init__(self, ranks_or_comm: Iterable[int] | Any) -> None:
        self.process_set_id: int | None = None
        self.mpi_comm: Any = None
        self._ranks: list[int] | None = None
        if type(ranks_or_comm).__module__.startswith("mpi4py"):
            self.mpi_comm = ranks_or_comm
            return
        try:
            self._ranks = sorted(map(operator.index, ranks_or_comm))
        except TypeError:
            raise ArgumentError(
                f"a ProcessSet takes ranks or a communicator of mpi4py's, not {ranks_or_comm!r:.60}"
            ) from None

    @property
    def ranks(self) -> list[int] | None:
        return list(range(world.size)) if self.process_set_id == 0 else self._ranks

    def _present(self) -> list[int]:
        size = world.size
        return [rank for rank in self.ranks or [] if rank < size]

    def size(self) -> int | None:
        return None if self.process_set_id is None else len(self._present())

    def rank(self) -> int | None:
        """This worker's place in the set. A broadcast's root is a rank among all workers."""
        return None if self.process_set_id is None else members_of(self).index(init().rank)

    def included(self) -> bool | None:
        if self.process_set_id == 0:
            return True
        return None if self._ranks is None else world.rank in self._ranks

    def __repr__(self) -> str:
        values = {"process_set_id": self.process_set_id, "ranks": self.ranks}
        fields = ", ".join(f"{name}={value}" for name, value in values.items())
        return f"ProcessSet({fields}, mpi_comm={self.mpi_comm})"


global_process_set = ProcessSet([])
global_process_set.process_set_id = 0
registered = {0: global_process_set}
_generations: dict[int, int] = {}  # in which each was registered


def members_of(process_set: ProcessSet) -> tuple[int, ...]:
    """Their ranks in the group. This worker must be among them."""
    if process_set is global_process_set:
        return world.members
    if not isinstance(process_set, ProcessSet):
        raise TypeError(f"process_set must be a ProcessSet, not {type(process_set).__name__}")
    if process_set.process_set_id not in registered:
        raise ArgumentError(f"{process_set} is not registered; give it to add_process_set or init")
    if not process_set.included():
        raise ArgumentError(f"worker {world.rank} is not a member of {process_set}")
    everyone = world.members
    return tuple(everyone[rank] for rank in process_set._present())


def _check(ranks: list[int]) -> None:
    if not ranks or len(set(ranks)) < len(ranks) or not 0 <= ranks[0] <= ranks[-1] < world.size:
        raise ArgumentError(
            f"a process set needs some of the ranks from 0 to {world.size - 1}, each once, and "
            f"not {ranks}"
        )
    if len(registered) >= _MOST_SETS:
        raise ArgumentError(f"there can be at most {_MOST_SETS} process sets")


def register(process_set: ProcessSet) -> None:
    """A set from before a recovery may be added again, since Horovod forgets its sets then."""
    ranks, generation = process_set.ranks, init()._generation
    assert ranks is not None
    # A newcomer has yet to learn how many workers there are, and gets the others' sets then.
    is_provisional = is_newcomer() and generation == 1
    twins = [] if is_provisional else [key for key, one in registered.items() if one.ranks == ranks]
    if twins and _generations.get(twins[0], generation) == generation:
        raise ArgumentError(f"a process set of the ranks {ranks} exists, so this is a duplicate")
    if not is_provisional:
        _check(ranks)
    number = twins[0] if twins else min(set(range(len(registered) + 1)) - registered.keys())
    process_set.process_set_id = number
    registered[number], _generations[number] = process_set, generation


def unregister(number: int) -> None:
    registered.pop(number).process_set_id = None
    del _generations[number]


def table() -> dict[int, list[int] | None]:
    return {number: one.ranks for number, one in registered.items() if number}


def adopt(theirs: dict[int, list[int] | None]) -> None:
    """Makes this worker's sets those of another's `table`."""
    for number in table().keys() - theirs.keys():
        unregister(number)
    for number, ranks in theirs.items():
        process_set = registered.setdefault(number, ProcessSet([]))
        process_set.process_set_id, process_set._ranks = number, ranks
        _generations.setdefault(number, 0)
