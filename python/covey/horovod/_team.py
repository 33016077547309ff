"""Collectives among the workers of a process set, on packed tensors of one dimension.

The inputs are never written. A result may be part of a larger tensor, and at the root of a
broadcast it is the input.
"""

import itertools
import pickle
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from covey.horovod import _adasum
from covey.horovod._reductions import ReduceOp, Reduction
from covey.horovod._wire import Buffers, Wire

_FIRST_BYTES = 1024  # of a note; what is over that takes a second exchange
# Up to these sizes, sending everything to everyone is quicker than two exchanges of shares.
_WHOLE_SUM_BYTES = 32 << 10
_WHOLE_BROADCAST_BYTES = 256 << 10


def even_shares(count: int, workers: int) -> list[int]:
    """The first workers get one more."""
    return [count // workers + (worker < count % workers) for worker in range(workers)]


class Team:
    """Works in main memory. `members` are ranks in the group, and a place is an index into them."""

    def __init__(self, wire: Wire, members: Sequence[int], place: int) -> None:
        self._wire, self._members = wire, members
        self.place, self.size = place, len(members)

    def _to_others(self, parts: Sequence[Any]) -> Buffers:
        pairs = list(zip(self._members, parts, strict=True))
        return pairs[: self.place] + pairs[self.place + 1 :]

    def share(self, note: Any, is_urgent: Callable[[], bool] | None = None) -> list[Any]:
        """Every member's note."""
        if self.size == 1:
            return [note]
        text = pickle.dumps(note)
        whole = (len(text).to_bytes(8, "little") + text).ljust(_FIRST_BYTES, b"\0")
        mine, firsts = np.frombuffer(whole, np.uint8), np.zeros((self.size, _FIRST_BYTES), np.uint8)
        sends = self._to_others([mine[:_FIRST_BYTES]] * self.size)
        self._wire.exchange(sends, self._to_others(list(firsts)), is_urgent)
        lengths = firsts.view("<i8")[:, 0].tolist()
        rests = [np.empty(max(8 + length - _FIRST_BYTES, 0), np.uint8) for length in lengths]
        sends = self._to_others([mine[_FIRST_BYTES:]] * self.size)
        self._wire.exchange(sends, self._to_others(rests))
        return [
            note if place == self.place else pickle.loads(first[8:].tobytes() + rest.tobytes())
            for place, (first, rest) in enumerate(zip(firsts, rests, strict=True))
        ]

    def _swap(self, parts: Sequence[Tensor], counts: list[int]) -> Tensor:
        """Sends each member its part, and returns theirs, end to end."""
        result = parts[0].new_empty(sum(counts))
        rooms = result.split(counts)
        self._wire.exchange(self._to_others(parts), self._to_others(rooms))
        rooms[self.place].copy_(parts[self.place])
        return result

    def alltoall(self, flat: Tensor, outgoing: list[int], incoming: list[int]) -> Tensor:
        return self._swap(flat.cpu().split(outgoing), incoming)

    def allgather(self, flat: Tensor, counts: list[int]) -> Tensor:
        return self._swap([flat.cpu()] * self.size, counts)

    def broadcast(self, flat: Tensor, root: int) -> Tensor:
        is_root = self.place == root
        result = flat.cpu() if is_root else torch.empty_like(flat, device="cpu")
        if self.size < 3 or flat.nbytes <= _WHOLE_BROADCAST_BYTES:
            parts: Sequence[Tensor] = [result] * self.size
        else:
            parts = result.split(even_shares(len(result), self.size))
        if is_root:
            self._wire.exchange(self._to_others(parts), [])
        else:
            self._wire.exchange([], [(self._members[root], parts[self.place])])
        if parts[0] is not result:
            sends = self._to_others([parts[self.place]] * self.size)
            sends = [(peer, part) for peer, part in sends if peer != self._members[root]]
            self._wire.exchange(sends, [] if is_root else self._to_others(parts))
        return result

    def _rows(self, parts: Sequence[Tensor]) -> Tensor:
        """A row from each member, of the columns that this one reduces."""
        columns = len(parts[self.place])
        return self._swap(parts, [columns] * self.size).view(self.size, columns)

    def reducescatter(self, flat: Tensor, counts: list[int], reduction: Reduction) -> Tensor:
        rows = self._rows(reduction.prepare(flat).cpu().split(counts))
        return reduction.conclude(reduction.fold(rows), self.size, flat.dtype)

    def allreduce(self, flat: Tensor, sizes: list[int], reduction: Reduction) -> Tensor:
        """`sizes` are those of the tensors in `flat`."""
        mine, is_adasum = reduction.prepare(flat).cpu(), reduction.op == ReduceOp.Adasum
        if not is_adasum and flat.nbytes <= _WHOLE_SUM_BYTES:
            total = reduction.fold(self._rows([mine] * self.size))
            return reduction.conclude(total, self.size, flat.dtype)
        counts = even_shares(len(flat), self.size)
        rows = self._rows(mine.split(counts))
        if is_adasum:
            ends = np.array([0, *itertools.accumulate(sizes)]) - sum(counts[: self.place])
            own_sizes = np.diff(ends.clip(0, counts[self.place])).tolist()
            total = _adasum.fold(rows, own_sizes, lambda own: np.sum(self.share(own), 0))
        else:
            total = reduction.fold(rows)
        return self.allgather(reduction.conclude(total, self.size, flat.dtype), counts)
