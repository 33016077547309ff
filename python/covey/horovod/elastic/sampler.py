"""Horovod's elastic sampler."""

from collections.abc import Iterator, Mapping, Sized

import numpy as np
import torch

from covey._arrays import integer
from covey._sampler import Order
from covey.horovod._process_sets import world

_CHUNK = 4096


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
        self.num_replicas, self.rank = world.size, world.rank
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
