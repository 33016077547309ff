"""Horovod's elastic state, sampler and decorator."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from typing import Any, SupportsFloat

import numpy as np
import torch

from covey._arrays import integer
from covey._group import init
from covey._native import c
from covey._sampler import Order
from covey._state import State, run
from covey.horovod import _ops

__all__ = ["ElasticSampler", "TorchState", "run"]

_CHUNK = 4096


class TorchState(State):
    """Tracks the keyword arguments. They may be what a `covey.State` takes, under any names but the
    methods'. Checkpoints go to the launcher's folder, or to that which COVEY_RUN_FOLDER names."""

    def __init__(
        self,
        model: torch.nn.Module | None = None,
        optimizer: torch.optim.Optimizer | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__()
        self._hold({"model": model, "optimizer": optimizer, **kwargs})
        self._callbacks: list[Callable[[], object]] = []

    def register_reset_callbacks(self, callbacks: Iterable[Callable[[], object]]) -> None:
        """They are called when the worker count may have changed, with the state restored."""
        self._callbacks += callbacks

    def commit(self, loss: SupportsFloat | None = None) -> None:
        if not self._is_synced:
            self.sync()
        _ops.match("a commit or check_host_updates")
        super().commit(loss)

    def check_host_updates(self) -> None:
        """Collective: finds out now whether a worker is lost. If the run is to stop, or workers are
        waiting to join or to leave, it commits the present values, as Horovod keeps them."""
        is_due = self._is_synced and c.py_state_has_requests(self._handle)
        if _ops.match("a commit or check_host_updates", count=int(is_due)).any():
            super().commit()

    def _names(self) -> list[str]:
        return self._given

    def _on_new_group(self) -> None:
        for callback in self._callbacks:
            callback()


class ElasticSampler(torch.utils.data.Sampler[int]):
    """Deals the rest of an epoch to the workers, one index each in turn.

    Like Horovod's, and unlike `covey.BatchSampler`, it pads the epoch's tail with repeats until all
    workers have as many. Call `record_batch` after each batch, and `set_epoch` at an epoch's end.
    """

    def __init__(self, dataset: Sized, shuffle: bool = True, seed: int = 0) -> None:
        self.dataset, self.shuffle, self.seed = dataset, shuffle, seed
        self.epoch = self.processed_num = 0
        self.reset()

    def set_epoch(self, epoch: int) -> None:
        self.epoch, self.processed_num = integer("epoch", epoch, 0), 0
        self.reset()

    def record_batch(self, batch_idx: int, batch_size: int) -> None:
        self.processed_num += integer("batch_size", batch_size, 0) * self.num_replicas

    def state_dict(self) -> dict[str, int]:
        return {"epoch": self.epoch, "processed_num": self.processed_num}

    def load_state_dict(self, state_dict: Mapping[str, int]) -> None:
        self.epoch = integer("epoch", state_dict["epoch"], 0)
        self.processed_num = integer("processed_num", state_dict["processed_num"], 0)
        self.reset()

    def reset(self) -> None:
        self.num_replicas, self.rank = init().workers, init().rank
        self._order = Order.of(self.dataset, self.shuffle, self.seed)
        self._left = range(self._order.samples)[self.processed_num :]
        self.num_samples = -(-len(self._left) // self.num_replicas)
        self.total_size = self.num_samples * self.num_replicas

    def __len__(self) -> int:
        return self.num_samples

    def __iter__(self) -> Iterator[int]:
        order, epoch, left = self._order, self.epoch, self._left
        turns = range(self.rank, self.total_size, self.num_replicas)
        for first in range(0, len(turns), _CHUNK):
            chunk = turns[first : first + _CHUNK]
            places = left.start + np.arange(chunk.start, chunk.stop, chunk.step) % len(left)
            yield from order.ids(epoch, places).tolist()
