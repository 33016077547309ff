"""A group's messages over a Gloo process group."""

import time
from collections import Counter
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from covey._arrays import view
from covey._backend import Transport

_TAG_BITS = 15  # of COVEY_MAX_TAG


class Gloo(Transport):
    """It needs a process group of its own, so that the program's collectives cannot come between
    Covey's."""

    def __init__(self, group: Any) -> None:
        super().__init__(group.rank(), group.size())
        self._group = group
        self._sequence: Counter[tuple[bool, int, int]] = Counter()

    def _post(self, is_send: bool, tag: int, message: Any) -> Any:
        """Gloo does not promise an order among messages with equal tags, so none are equal."""
        key = (is_send, message.peer, tag)
        self._sequence[key] = (self._sequence[key] + 1) % 2 ** (31 - _TAG_BITS)
        data = torch.from_numpy(view(message.data, message.bytes, "u1"))
        post = self._group.send if is_send else self._group.recv
        return post([data], message.peer, self._sequence[key] << _TAG_BITS | tag)

    def start(self, tag: int, sends: list[Any], receives: list[Any]) -> Any:
        works = [self._post(False, tag, message) for message in receives]
        return works + [self._post(True, tag, message) for message in sends]

    def wait(self, batch: Any, seconds: float) -> None:
        """Dropping a failed batch's works makes Gloo let go of their buffers."""
        deadline = time.monotonic() + seconds
        for work in batch:
            # A timeout of 0 would be none.
            work.wait(timedelta(seconds=max(deadline - time.monotonic(), 0.001)))

    def agree(self, flags: int, seconds: float) -> int:
        word = torch.tensor([flags], device="cpu")
        self._group.allreduce([word], dist.ReduceOp.BOR).wait(timedelta(seconds=seconds))
        return int(word)
