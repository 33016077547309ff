"""Epochs of global batches, of which each worker takes its share."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from typing import Any, NamedTuple, TypeVar

import numpy as np

from covey._arrays import UINT64_MAX, Array, integer
from covey._errors import ArgumentError
from covey._group import init
from covey._native import c

T = TypeVar("T")
MAX_SAMPLES = 2**62


@dataclasses.dataclass(frozen=True)
class Order:
    """Each epoch's permutation, which is computed where it is needed and never stored."""

    samples: int
    shuffle: bool
    seed: int

    @staticmethod
    def of(samples: Sized | int, shuffle: bool, seed: int) -> "Order":
        count = len(samples) if isinstance(samples, Sized) else samples
        return Order(
            integer("the number of samples", count, 0, MAX_SAMPLES),
            bool(shuffle),
            integer("seed", seed, -(2**63), UINT64_MAX) % 2**64,
        )

    def ids(self, epoch: int, places: Array) -> Array:
        """Overwrites `places`, which are int64 and below the number of samples."""
        if self.shuffle and len(places):
            c.py_epoch_order(self.samples, self.seed, epoch, len(places), places)
        return places

    def check_same(self, saved: Mapping[str, Any]) -> None:
        for name, value in dataclasses.asdict(self).items():
            if saved[name] != value:
                raise ArgumentError(f"{name} was {saved[name]} and is now {value}")


class Share(NamedTuple):
    """This worker's places in one global batch, and the batch's own."""

    epoch: int
    places: range
    batch: range


class Epochs:
    """The position in a run's samples: an epoch and a cursor, which every worker moves alike.

    Once a state that holds it is synced, a batch is behind the cursor from when the loop receives
    it, and a new loop goes on from there. Before that, each loop starts a new order from its
    beginning.
    """

    def __init__(self, order: Order, batch_size: int, drop_last: bool, shard: bool = True) -> None:
        self._group = init()
        self._order = order
        self._shard = shard
        self._drop_last = drop_last
        self._epoch = self._cursor = self._restores = self._broken_loops = 0
        self._open_loop: object = None  # the one that has the latest batch
        self._is_elastic = False
        self._batch_size = integer("batch_size", batch_size, 1)
        self._latest = Share(0, range(0), range(0))

    @property
    def epoch(self) -> int:
        """From 0. It moves on when a loop that has had the epoch's last batch ends."""
        return self._epoch

    @property
    def batch_size(self) -> int:
        """Over all workers."""
        return self._batch_size

    @property
    def count(self) -> int:
        """This worker's samples in the latest batch, which may be none."""
        return len(self._latest.places)

    def __len__(self) -> int:
        """The batches of a whole epoch, which are as many on every worker."""
        whole, rest = divmod(self._order.samples, self._batch_size)
        return whole + (rest > 0 and not self._drop_last)

    def state_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self._order) | {"epoch": self._epoch, "cursor": self._cursor}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        self._order.check_same(state_dict)
        self._epoch = integer("epoch", state_dict["epoch"], 0)
        self._cursor = integer("cursor", state_dict["cursor"], 0, self._order.samples)
        self._restores += 1
        self._broken_loops, self._open_loop = 0, None
        self._is_elastic = True

    @property
    def _epoch_in_use(self) -> int:
        return self._epoch - (self._cursor == 0 and self._epoch > 0)

    def _ids(self, share: Share) -> Array:
        return self._order.ids(share.epoch, np.arange(share.places.start, share.places.stop))

    def _shares(self) -> Iterator[Share]:
        """The rest of the epoch, for the group and the cursor as they are now."""
        rank, workers = (self._group.rank, self._group.workers) if self._shard else (0, 1)
        epoch = self._epoch + self._broken_loops
        samples, size = self._order.samples, self._batch_size

        def share_from(start: int) -> Share:
            batch = range(start, min(start + size, samples))
            first, end = (len(batch) * number // workers for number in (rank, rank + 1))
            return Share(epoch, batch[first:end], batch)

        last = samples - size if self._drop_last else samples - 1
        return map(share_from, range(self._cursor, last + 1, size))

    def _walk(self, load: Callable[[], Iterable[tuple[Share, T]]]) -> Iterator[T]:
        """`load` may work ahead as far as it likes, since only the loop moves the cursor."""
        self._end_loop(self._open_loop)
        loop = object()
        try:
            while True:
                restores = self._restores
                for self._latest, batch in load():
                    self._cursor = self._latest.batch.stop if self._is_elastic else 0
                    self._open_loop = loop
                    yield batch
                    del batch
                    if self._restores != restores:
                        break
                else:
                    self._epoch, self._cursor, self._open_loop = self._epoch + 1, 0, None
                    return
        finally:
            self._end_loop(loop)

    def _end_loop(self, loop: object) -> None:
        """For one that is left early, as by `break` or `islice`."""
        if loop is None or loop is not self._open_loop:
            return
        self._open_loop = None
        left = self._order.samples - self._latest.batch.stop
        if left < (self._batch_size if self._drop_last else 1):
            self._epoch, self._cursor = self._epoch + 1, 0
        elif not self._is_elastic:
            self._broken_loops += 1


def _without_samples(one: Any, two: Any) -> Any:
    """The batch of no samples, from those of one and of two."""
    if hasattr(one, "shape") and len(one.shape) > 0:
        sizes = enumerate(zip(one.shape, two.shape, strict=False))
        axis = next((axis for axis, pair in sizes if pair == (1, 2)), 0)
        return one[(*axis * [slice(None)], slice(0))]
    if isinstance(one, Mapping):
        return {key: _without_samples(value, two[key]) for key, value in one.items()}
    if not isinstance(one, list | tuple):
        return None
    parts = map(_without_samples, one, two) if len(one) == len(two) else []
    return type(one)(*parts) if hasattr(one, "_fields") else type(one)(parts)


class BatchSampler(Epochs):
    """A `batch_sampler` for PyTorch's `DataLoader` that serves each sample once an epoch, through
    any change of the worker count. Put it in the `State`, and loop over `sampler.track(loader)`.

    `dataset` is anything with a length, or the number of samples. `batch_size` counts the samples
    of all workers together, so a run's batches do not depend on how many there are.
    """

    def __init__(
        self,
        dataset: Sized | int,
        batch_size: int,
        *,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        super().__init__(Order.of(dataset, shuffle, seed), batch_size, drop_last)
        self._is_starting = False

    def __iter__(self) -> Iterator[list[int]]:
        if not self._is_starting:
            raise ArgumentError(
                "loop over sampler.track(loader), and not over the loader or the sampler: a loader "
                "works ahead, and the sampler must know which batches were trained"
            )
        return (self._ids(share).tolist() for share in self._shares() if share.places)

    def indices(self) -> Iterator[Array]:
        """The rest of the epoch without a loader: this worker's indices in each batch."""
        return self._walk(lambda: ((share, self._ids(share)) for share in self._shares()))

    def track(self, loader: Any) -> Iterator[Any]:
        """The rest of the epoch's batches, from a `DataLoader` with this `batch_sampler`.

        Where a batch has fewer samples than there are workers, some get tensors of length 0, or
        None in place of an object that cannot be cut to that.
        """
        if getattr(loader, "batch_sampler", None) is not self:
            raise ArgumentError("track takes a DataLoader that has this sampler as batch_sampler")
        if not getattr(loader, "in_order", True):
            raise ArgumentError("a DataLoader with in_order=False cannot be resumed exactly")

        def load() -> Iterator[tuple[Share, Any]]:
            self._is_starting = True
            try:
                batches = iter(loader)
            finally:
                self._is_starting = False
            for share in self._shares():
                if share.places:
                    yield share, next(batches)
                else:
                    trials = ([loader.dataset[0]] * count for count in (1, 2))
                    yield share, _without_samples(*map(loader.collate_fn, trials))
            # A loader ends its processes when it finds that it is through.
            next(batches, None)

        tracked: Iterator[Any] = self._walk(load)
        return tracked
