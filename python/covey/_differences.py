"""Finds committed values that differ between workers, since a recovery keeps only worker 0's."""

import hashlib
import sys
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from covey._codec import is_tensor, name_of
from covey._group import Group, signature

_EVERY = 128  # commits, once the first have passed
_SAMPLE = 1024  # values of a larger array


def _sample(value: Any) -> bytes:
    """Values from all over an array or a tensor."""
    # A subclass of tensors may lack the operations below.
    if is_tensor(value) and type(value.detach()) is not sys.modules["torch"].Tensor:
        return b""
    if is_tensor(value) and value.is_sparse:
        value = value.detach().coalesce().values()
    count = int(np.prod(value.shape))
    # An odd stride does not stay in one column of a usual matrix.
    stride = 1 if count <= _SAMPLE else count // _SAMPLE | 1
    if not is_tensor(value):
        return bytes(value.flat[::stride].tobytes())
    taken = value.detach().reshape(-1)[::stride].cpu().resolve_conj().resolve_neg()
    flat = taken.new_empty(len(taken)).copy_(taken)
    return bytes(flat.view(sys.modules["torch"].uint8).numpy().tobytes()) if count else b""


def _digests(value: Any, path: tuple[Any, ...]) -> Iterator[tuple[tuple[Any, ...], int]]:
    """A digest for each array, each set, and each list of plain values."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _digests(item, (*path, key))
    elif is_tensor(value) or isinstance(value, np.ndarray):
        data = hashlib.blake2b(_sample(value)).digest()
        yield path, signature(path, tuple(value.shape), data)
    elif isinstance(value, set | frozenset):
        yield path, signature(path, sorted(map(repr, value)))
    elif isinstance(value, list | tuple | deque) and not all(map(np.isscalar, value)):
        for i, item in enumerate(value):
            yield from _digests(item, (*path, i))
    else:
        yield path, signature(path, value)


class Watch:
    """Looks at commits 1, 2, 4, 8 and so on after a sync, and then at every 128th."""

    def __init__(self, group: Group) -> None:
        self._group = group
        self._commits = 0
        self._told: set[str] = set()

    def start_over(self) -> None:
        self._commits = 0

    def check(self, contents: dict[str, Any]) -> list[str]:
        """Collective. Worker 0 gets a warning for each value that it has not had one for."""
        self._commits += 1
        is_due = self._commits % _EVERY == 0 or self._commits.bit_count() == 1
        if not is_due or self._group.workers == 1:
            return []
        leaves = {name: list(_digests(value, (name,))) for name, value in contents.items()}
        # Each name has a digest for all of it, which also shows what only other workers have.
        digests = [
            pair
            for name, found in leaves.items()
            for pair in [*found, ((name,), signature(name, sorted(one for _, one in found)))]
        ]
        mine = np.array([digest for _, digest in digests], np.int64)
        totals = self._group._match("comparison", count=signature(sorted(mine.tolist())))
        if (totals == totals[0]).all():
            return []
        counts = self._group._match("comparison", count=len(mine))
        parts = np.split(self._group._allgather_rows(mine, counts), counts.cumsum()[:-1])
        messages = []
        for worker, theirs in enumerate(parts) if self._group.rank == 0 else []:
            for i in np.flatnonzero(~np.isin(mine, theirs)):
                path = digests[i][0]
                if path[0] not in self._told:
                    self._told.add(path[0])
                    messages.append(
                        f"{name_of(path)} differs between workers 0 and {worker}, and after a "
                        "fault or a resume all get worker 0's; make it equal before each commit, "
                        "as with an allreduce or an allgather"
                    )
        return messages
