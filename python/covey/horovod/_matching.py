"""Which of the workers' calls belong together.

Every member of a process set adds the same notices in the same order, so all find the same matches.
"""

from collections import deque
from typing import Any, NamedTuple

import torch

from covey._errors import CoveyError
from covey.horovod._errors import CallError, JoinedError

JOIN = "join"
SPARSE = "sparse"


class Form(NamedTuple):
    """Of a tensor. The first size is -1 where it may vary, and the device is "" for main memory."""

    dtype: torch.dtype
    shape: tuple[int, ...]
    device: str = ""

    def __repr__(self) -> str:
        shape = ", ".join("any" if size < 0 else str(size) for size in self.shape)
        return f"{self.dtype}[{shape}]{self.device and ' on '}{self.device}"


class Notice(NamedTuple):
    """What a worker tells the others of a call. Those with equal keys are matched in order."""

    key: str  # empty for a call without a name
    kind: str
    settings: Any = None  # these two must be equal on all workers
    forms: tuple[Form, ...] = ()
    own: Any = None  # such as the number of rows
    fault: str = ""  # why this worker has refused its call

    def describe(self) -> str:
        words = [self.key or self.kind, f"of {list(self.forms)!r:.200}" if self.forms else ""]
        words += ["" if self.settings is None else f"with {self.settings!r:.200}"]
        return " ".join(filter(None, words))


Match = list[Notice | None]  # by member; None is one that has joined


class Table:
    def __init__(self, members: int) -> None:
        self._members = members
        self._queues: dict[str, list[deque[Notice]]] = {}

    def add(self, member: int, notice: Notice) -> None:
        if notice.key not in self._queues:
            self._queues[notice.key] = [deque() for _ in range(self._members)]
        self._queues[notice.key][member].append(notice)

    def take_matches(self) -> list[Match]:
        """The calls that every member has made, or has joined in place of."""
        nobody = [False] * self._members
        joined = [bool(queue) for queue in self._queues.get(JOIN, nobody)]
        matches: list[Match] = []
        for key, queues in list(self._queues.items()):
            excused = list(zip(queues, nobody if key == JOIN else joined, strict=True))
            while any(queues) and all(queue or is_excused for queue, is_excused in excused):
                matches.append([queue.popleft() if queue else None for queue in queues])
            if not any(queues):
                del self._queues[key]
        return matches

    def take_rest(self) -> list[tuple[int, Notice]]:
        queues, self._queues = self._queues, {}
        by_member = (pair for one in queues.values() for pair in enumerate(one))
        return [(member, notice) for member, queue in by_member for notice in queue]


def has_sparse(match: Match) -> bool:
    """Whether it is the sum of a gradient that is sparse on some worker."""
    return any(one and one.kind == "allreduce" and one.own == SPARSE for one in match)


def objection(match: Match, ranks: list[int]) -> CoveyError | None:
    """Why the calls cannot be made."""
    present = [(rank, notice) for rank, notice in zip(ranks, match, strict=True) if notice]
    first_rank, first = present[0]
    needs_equal_forms = not has_sparse(match)
    for rank, notice in present:
        if notice.fault:
            return CallError(
                f"worker {rank} could not make its {notice.describe()}: {notice.fault}"
            )
    for rank, notice in present[1:]:
        if notice[:3] != first[:3] or (needs_equal_forms and notice.forms != first.forms):
            return CallError(
                f"workers {first_rank} and {rank} differ in a collective call: {first.describe()}, "
                f"and {notice.describe()}"
            )
    if len(present) < len(match) and first.kind not in ("allreduce", "barrier"):
        return JoinedError(
            f"worker {ranks[match.index(None)]} has joined, so the others can make only allreduces "
            f"and barriers, and no {first.describe()}"
        )
    return None
