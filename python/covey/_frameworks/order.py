"""Makes a script's own loaders give the same batches on every worker, and again after a restart."""

import itertools
import zlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, DistributedSampler

from covey._draws import seed_generators
from covey._group import signature
from covey._native import c


def _samplers(loader: Any) -> list[Any]:
    batches = getattr(loader, "batch_sampler", None)
    return [batches, getattr(batches, "sampler", None), getattr(loader, "sampler", None)]


def undivide(loader: Any) -> None:
    """Covey deals the samples to the workers, so a `DistributedSampler` has to give all of them."""
    for sampler in _samplers(loader):
        if isinstance(sampler, DistributedSampler):
            sampler.rank, sampler.num_replicas = 0, 1
            sampler.num_samples = sampler.total_size = len(sampler.dataset)  # type: ignore[arg-type]


class Orders:
    def __init__(self) -> None:
        self._first_seeds: dict[torch.Generator, int] = {}

    def begin_epoch(self, loader: Any, epoch: int) -> None:
        """Leaves nothing of earlier epochs in the loader, since a new worker has not had those."""
        for part in [loader, getattr(loader, "dataset", None), *_samplers(loader)]:
            if isinstance(generator := getattr(part, "generator", None), torch.Generator):
                first = self._first_seeds.setdefault(generator, generator.initial_seed())
                generator.manual_seed(signature(first, epoch))
            if set_epoch := getattr(part, "set_epoch", None):
                set_epoch(epoch)
        if isinstance(loader, DataLoader):
            loader._iterator = None  # of persistent_workers

    def close(self) -> None:
        for generator, seed in self._first_seeds.items():
            generator.manual_seed(seed)


def drawn(source: Iterable[Any], *key: int) -> Iterator[Any]:
    """The items, each made with the global generators seeded by its place."""
    seed_generators(*key, "order")
    items = iter(source)
    for number in itertools.count():
        seed_generators(*key, "order", number)
        c.py_report_progress()
        try:
            yield next(items)
        except StopIteration:
            return


def checksum(value: Any, before: int = 0) -> int:
    """Of the numbers and the text in a batch, or in its indices."""
    if isinstance(value, torch.Tensor) and value.layout == torch.strided:
        value = value.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy()
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        return zlib.crc32(value.tobytes(), before)
    if isinstance(value, str | bytes | int | float):
        return zlib.crc32(repr(value).encode(), before)
    if hasattr(value, "to_dict"):
        value = value.to_dict()
    if isinstance(value, Mapping):
        value = [value[key] for key in sorted(value, key=str)]
    for part in value if isinstance(value, list | tuple) else []:
        before = checksum(part, before)
    return before
