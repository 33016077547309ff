"""Which seeds each loop over a loader serves, and what selects their order and their draws."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from covey._arrays import Array, checked
from covey._draws import generators_kept, seed_generators
from covey._errors import ArgumentError, RangeError
from covey._group import init
from covey._sampler import MAX_SAMPLES, Epochs, Order, Share
from covey._slices import Slicing
from covey.pyg._neighbor_sampler import draw_seed


class Lists(NamedTuple):
    """PyTorch's batch sampler for a loader, which gives each global batch as a list of indices."""

    batches: Any
    is_given: bool  # by the script; otherwise Covey's own order can take its place
    generator: torch.Generator | None  # the one that it draws from, if that is not PyTorch's


class Turn(NamedTuple):
    """A global batch, and the seed and the epoch that select its draws."""

    share: Share
    seed: int
    epoch: int
    order: Order
    listed: Array | None = None

    def indices(self, part: Share) -> Array:
        """Of the loader's input, for this worker's share or for a slice."""
        places = np.arange(part.places.start, part.places.stop)
        if self.listed is None:
            return self.order.ids(self.epoch, places)
        return self.listed[places - part.batch.start]


def _drawn_on_cpu(batches: Iterator[Any]) -> Iterator[Any]:
    """PyTorch's RandomSampler fails where the default device is another."""
    while True:
        with torch.device("cpu"):
            batch = next(batches, None)
        if batch is None:
            return
        yield batch


class Loops(Epochs):
    """The seed is the script's, or else its generator's, or else the one that PyTorch has when a
    state first saves the loader. But where no other worker and no later process has to serve the
    same batches, each loop draws from PyTorch's generators, as in PyG."""

    def _set_up_loops(self, lists: Lists, has_seed: bool, may_list: bool) -> None:
        """Without `may_list`, an order takes no memory unless the script's sampler gives it."""
        self._lists, self._has_seed, self._may_list = lists, has_seed, may_list
        self._samples = self._order.samples
        self._last_stop: int | None = None  # of the listed batches, once they are through
        if lists.is_given:
            self._order = dataclasses.replace(self._order, samples=MAX_SAMPLES)
        if lists.generator and not has_seed:
            seed = np.array([lists.generator.initial_seed()], np.uint64).view(np.int64)
            if self._shard and self._group.workers > 1:
                self._group.broadcast(seed)
            self._reseed(int(seed[0]))

    def _reseed(self, seed: int) -> None:
        self._order = Order.of(self._order.samples, self._order.shuffle, seed)
        if self._slicing:
            self._slicing.seed = self._order.seed

    def __len__(self) -> int:
        return len(self._lists.batches) if self._lists.is_given else super().__len__()

    def state_dict(self) -> dict[str, Any]:
        saved = super().state_dict() | {"samples": self._samples}
        if not (self._has_seed or self._lists.generator or self._is_elastic):
            saved["seed"] = torch.initial_seed()
        return saved | ({"sampler": True} if self._lists.is_given else {})

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        if state_dict["samples"] != self._samples:
            raise ArgumentError(f"samples was {state_dict['samples']} and is now {self._samples}")
        if ("sampler" in state_dict) != self._lists.is_given:
            raise ArgumentError(f"the loader had {'no' if self._lists.is_given else 'a'} sampler")
        seed = state_dict["seed"] if self._has_seed else self._order.seed
        super().load_state_dict({**state_dict, "samples": self._order.samples, "seed": seed})
        self._reseed(state_dict["seed"])

    def __getstate__(self) -> dict[str, Any]:
        slicing = self._slicing and (self._slicing.slices, self._slicing.threads)
        return dict(vars(self), _group=None, _followers=[], _open_loop=None, _slicing=slicing)

    def __setstate__(self, saved: dict[str, Any]) -> None:
        vars(self).update(saved, _group=init())
        if saved["_slicing"]:
            slices, threads = saved["_slicing"]
            self._slicing = Slicing(self._group, slices, threads, self._order.seed)

    def _draw_seeds(self) -> tuple[int, int] | None:
        """For a new loop, those of its order and of its draws, unless the loader's seed holds."""
        if self._has_seed or self._is_elastic or self._group._must_repeat:
            return None
        generator = getattr(self, "generator", None)
        first = draw_seed(generator)
        return first, draw_seed() if generator else first

    def _turns(self, drawn: tuple[int, int] | None) -> Iterator[Turn]:
        """The rest of the epoch, for the group and the cursor as they are now."""
        order, self._last_stop = self._order, None
        if drawn is None or self._is_elastic:
            if not self._lists.is_given:
                return (Turn(share, order.seed, share.epoch, order) for share in self._shares())
            epoch = self._epoch + self._broken_loops
            return self._listed(self._seeded_lists(epoch), order.seed, epoch)
        if self._lists.is_given:
            return self._listed(iter(self._lists.batches), drawn[1], 0)
        if order.shuffle and self._may_list:
            return self._listed(_drawn_on_cpu(iter(self._lists.batches)), drawn[1], 0)
        order = dataclasses.replace(order, seed=drawn[0])
        return (Turn(share, drawn[1], 0, order) for share in self._shares())

    def _seeded_lists(self, epoch: int) -> Iterator[Any]:
        """The sampler's batches, with random draws that depend on the seed and the epoch alone."""
        seed, batches = self._order.seed, None
        for number in itertools.count():
            with generators_kept():
                seed_generators(seed, "sampler", epoch, number)
                if batches is None and self._lists.generator:
                    self._lists.generator.manual_seed(torch.initial_seed())
                batches = iter(self._lists.batches) if batches is None else batches
                batch = next(batches, None)
            if batch is None:
                return
            yield batch

    def _listed(self, batches: Iterator[Any], seed: int, epoch: int) -> Iterator[Turn]:
        rank, workers = (self._group.rank, self._group.workers) if self._shard else (0, 1)
        cursor, stop = self._cursor, 0
        for batch in batches:
            first, stop = max(stop, cursor), stop + len(batch)
            if first >= stop:
                continue
            indices = checked("a sampler's indices", batch, np.int64, None)[first - stop :]
            for index in indices[(indices < 0) | (indices >= self._samples)][:1]:
                raise RangeError(f"the sampler gave {index}, and there are {self._samples} seeds")
            ends = self._order.cut(first, stop - first, workers)
            share = Share(epoch, range(ends[rank], ends[rank + 1]), range(first, stop))
            yield Turn(share, seed, epoch, self._order, indices)
        self._last_stop = stop

    def _end_loop(self, loop: object) -> None:
        """The loader works ahead, so it knows when the loop has had the last of the lists."""
        if (
            loop is not None
            and loop is self._open_loop
            and self._latest.batch.stop == self._last_stop
        ):
            self._epoch, self._cursor, self._open_loop = self._epoch + 1, 0, None
        super()._end_loop(loop)
