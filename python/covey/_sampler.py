"""Epochs of global batches, of which each worker takes its share."""

import contextlib
import dataclasses
import functools
import itertools
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from covey._arrays import UINT64_MAX, Array, integer
from covey._draws import generators_kept
from covey._errors import ArgumentError
from covey._group import init
from covey._native import c
from covey._seeded import Key, Seeded
from covey._slices import Slicing, Step
from covey._weights import Weights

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

    def cut(self, cursor: int, batch_size: int, shares: int) -> list[int]:
        """The places where the shares of the batch at `cursor` begin, and then where it ends."""
        places = np.empty(shares + 1, np.int64)
        c.py_epoch_cut(self.samples, cursor, min(batch_size, self.samples), shares, places)
        return list(places.tolist())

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

    def __init__(
        self,
        order: Order,
        batch_size: int,
        drop_last: bool,
        shard: bool = True,
        slices: int | None = None,
        threads: int | None = None,
    ) -> None:
        self._group = init()
        if slices is None and threads is not None:
            raise ArgumentError("threads fixes those of a slice, so it needs slices")
        if slices is not None and not shard:
            raise ArgumentError("slices are dealt to the workers, so they need shard=True")
        self._slicing = (
            None if slices is None else Slicing(self._group, slices, threads, order.seed)
        )
        # These are called before the loop gets its next batch.
        self._followers: list[weakref.WeakMethod[Callable[[Share], None]]] = []
        self._order = order
        self._shard = shard
        self._drop_last = drop_last
        self._epoch = self._cursor = self._restores = self._broken_loops = 0
        self._open_loop: object = None  # the one that has the latest batch
        self._is_elastic = False
        self._generation = self._group._generation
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
        position = {"epoch": self._epoch, "cursor": self._cursor}
        slicing = self._slicing.state_dict() if self._slicing else {}
        return dataclasses.asdict(self._order) | position | slicing

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        self._order.check_same(state_dict)
        if self._slicing:
            self._slicing.load_state_dict(state_dict)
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
            ends = self._order.cut(start, size, workers)
            return Share(epoch, range(ends[rank], ends[rank + 1]), range(start, ends[-1]))

        last = samples - size if self._drop_last else samples - 1
        return map(share_from, range(self._cursor, last + 1, size))

    def _weight(self, share: Share) -> float:
        """The share's part of all the samples that the workers train on together."""
        return len(share.places) / (len(share.batch) * (1 if self._shard else self._group.workers))

    def _check_slicing(self, is_wanted: bool) -> None:
        if is_wanted and not self._slicing:
            raise ArgumentError(f"steps needs slices; give the {type(self).__name__} slices=8, say")
        if self._slicing and not is_wanted:
            raise ArgumentError("with slices, loop over steps(), and in it over each step's slices")

    def _slices(self, share: Share) -> list[Share]:
        """All workers' slices of the batch. A short batch has fewer, so that none is empty."""
        assert self._slicing
        batch, count = share.batch, min(self._slicing.slices, len(share.batch))
        ends = self._order.cut(batch.start, len(batch), count)
        return [Share(share.epoch, range(a, b), batch) for a, b in itertools.pairwise(ends)]

    def _own_parts(self, share: Share) -> list[Share]:
        """What this worker loads: its slices, or else its share unless that is empty."""
        if not self._slicing:
            return [share] if share.places else []
        slices = self._slices(share)
        return [slices[number] for number in self._slicing.mine(len(slices))]

    def _step(self, share: Share, batches: Iterator[Any]) -> tuple[Share, Step]:
        assert self._slicing
        own, start = self._own_parts(share), share.batch.start
        places = range(own[0].places.start, own[-1].places.stop) if own else range(0)
        counts = [len(one.places) for one in self._slices(share)]
        step = self._slicing.step((share.epoch, start), counts, batches)
        return share._replace(places=places), step

    def _walk(self, load: Callable[[], Iterable[tuple[Share, T]]]) -> Iterator[T]:
        """Yields the epoch's batches. Only the loop moves the cursor, so `load` may work ahead."""
        self._end_loop(self._open_loop)
        if not self._is_elastic and self._generation != self._group._generation:
            # A worker that has just joined has had no loops, so all go back to the first order.
            self._generation, self._broken_loops = self._group._generation, -self._epoch
        loop = object()
        try:
            while True:
                restores = self._restores
                for share, batch in load():
                    for known in self._followers:
                        if tell := known():
                            tell(share)
                    self._latest = share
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
        """Cleans up after a loop that is left early, as by `break` or `islice`."""
        if loop is None or loop is not self._open_loop:
            return
        self._open_loop = None
        left = self._order.samples - self._latest.batch.stop
        if left < (self._batch_size if self._drop_last else 1):
            self._epoch, self._cursor = self._epoch + 1, 0
        elif not self._is_elastic:
            self._broken_loops += 1


def _without_samples(one: Any, two: Any) -> Any:
    """Builds a batch of no samples, by comparing a batch of one with a batch of two."""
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

    With `slices`, each batch is cut into so many, and the model gets the same bits on any number of
    workers. Loop over `sampler.steps(loader)` then. PyTorch is set to `threads` threads, since the
    bits depend on those too: 1 by default, or in a resumed run as many as it had.

    With `weights`, one for each sample, an epoch is as many draws as there are samples. Each picks
    a sample in proportion to its weight, whether or not it has been picked before.
    """

    def __init__(
        self,
        dataset: Sized | int,
        batch_size: int,
        *,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
        slices: int | None = None,
        threads: int | None = None,
        weights: ArrayLike | None = None,
    ) -> None:
        order = Order.of(dataset, shuffle, seed)
        if weights is not None and not shuffle:
            raise ArgumentError("weights make each sample a random draw, so they need shuffle=True")
        self._weights = None if weights is None else Weights(weights, order.samples)
        super().__init__(order, batch_size, drop_last, slices=slices, threads=threads)
        self._starting: Any = None  # the loader that is asking for its batches

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | ({"weights": self._weights.checksum} if self._weights else {})

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        if state_dict.get("weights") != (self._weights and self._weights.checksum):
            raise ArgumentError("the weights were others")
        super().load_state_dict(state_dict)

    def __iter__(self) -> Iterator[list[Any]]:
        if self._starting is None:
            raise ArgumentError(
                f"loop over sampler.{'steps' if self._slicing else 'track'}(loader), and not over "
                "the loader or the sampler: a loader works ahead, and the sampler must know which "
                "batches were trained"
            )
        parts = itertools.chain.from_iterable(map(self._own_parts, self._shares()))
        if isinstance(self._starting.dataset, Seeded):
            return map(self._keys, parts)
        return (self._ids(part).tolist() for part in parts)

    def seeded(self, dataset: Any) -> Any:
        """The dataset for the loader, if its `__getitem__` draws random numbers. Those of PyTorch,
        NumPy and `random` then depend on the seed, the epoch and the index alone."""
        return Seeded(dataset, self._order.seed)

    def indices(self) -> Iterator[Array]:
        """The rest of the epoch without a loader: this worker's indices in each batch."""
        self._check_slicing(is_wanted=False)
        return self._walk(lambda: ((share, self._ids(share)) for share in self._shares()))

    def track(self, loader: Any) -> Iterator[Any]:
        """The rest of the epoch's batches, from a `DataLoader` with this `batch_sampler`.

        Where a batch has fewer samples than there are workers, some get tensors of length 0, or
        None in place of an object that cannot be cut to that.
        """
        self._check_slicing(is_wanted=False)
        self._check_loader("track", loader)
        is_seeded = isinstance(loader.dataset, Seeded)

        def load() -> Iterator[tuple[Share, Any]]:
            batches = self._start(loader)
            for share in self._shares():
                if share.places:
                    with generators_kept() if is_seeded else contextlib.nullcontext():
                        batch = next(batches)
                else:
                    trials = ([loader.dataset[0]] * count for count in (1, 2))
                    batch = _without_samples(*map(loader.collate_fn, trials))
                yield share, batch
                del batch
            # A loader ends its processes when it finds that it is through.
            next(batches, None)

        tracked: Iterator[Any] = self._walk(load)
        return tracked

    def steps(self, loader: Any = None) -> Iterator[Step]:
        """The rest of the epoch's steps. A loop over one gives this worker's slices of it, as the
        batches of a `DataLoader` with this `batch_sampler`, or without one as indices."""
        self._check_slicing(is_wanted=True)
        if loader is None:
            return self._walk(
                lambda: (
                    self._step(share, map(self._ids, self._own_parts(share)))
                    for share in self._shares()
                )
            )
        self._check_loader("steps", loader)

        def load() -> Iterator[tuple[Share, Step]]:
            batches = self._start(loader)
            for share in self._shares():
                own = itertools.islice(batches, len(self._own_parts(share)))
                yield self._step(share, own)
                deque(own, 0)  # of a step that the loop has passed over
            next(batches, None)

        return self._walk(load)

    def _ids(self, share: Share) -> Array:
        if self._weights is None:
            return super()._ids(share)
        places = np.arange(share.places.start, share.places.stop)
        return self._weights.ids(self._order.seed, share.epoch, places)

    def _keys(self, part: Share) -> list[Key]:
        draws = part.places if self._weights else itertools.repeat(0)
        return list(map(functools.partial(Key, part.epoch), self._ids(part).tolist(), draws))

    def _check_loader(self, call: str, loader: Any) -> None:
        if getattr(loader, "batch_sampler", None) is not self:
            raise ArgumentError(f"{call} takes a DataLoader that has this sampler as batch_sampler")
        if not getattr(loader, "in_order", True):
            raise ArgumentError("a DataLoader with in_order=False cannot be resumed exactly")

    def _start(self, loader: Any) -> Iterator[Any]:
        """A loader draws a seed for its processes as it starts. An unbroken run has no such draw in
        the middle of an epoch, so neither may a resumed one."""
        self._starting = loader
        try:
            is_new_epoch = self._cursor == 0 and not getattr(loader, "persistent_workers", False)
            with contextlib.nullcontext() if is_new_epoch else generators_kept():
                batches: Iterator[Any] = iter(loader)
        finally:
            self._starting = None
        return batches
