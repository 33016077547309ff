"""Python objects between the workers."""

import pickle
from typing import Any, TypeVar

import numpy as np

from covey._group import Group

T = TypeVar("T")


def of_all(group: Group, purpose: str, mine: T) -> list[T]:
    """Collective: every worker's object, in rank order. This worker's own is not copied."""
    if group.workers == 1:
        return [mine]
    data = np.frombuffer(pickle.dumps(mine), np.uint8)
    sizes = group._match(purpose, count=len(data))
    parts = np.split(group._allgather_rows(data, sizes), np.cumsum(sizes)[:-1])
    return [mine if i == group.rank else pickle.loads(part.data) for i, part in enumerate(parts)]


def of_one(group: Group, purpose: str, mine: Any, root: int = 0) -> Any:
    """Collective: the object of worker `root`."""
    return of_all(group, purpose, mine if group.rank == root else None)[root]
