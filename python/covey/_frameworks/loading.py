"""Runs a script's own `DataLoader` for single slices, in processes as that would."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from covey._draws import seed_generators


class Request(NamedTuple):
    """What a worker loads of one batch."""

    key: tuple[int, ...]  # names the batch within the run
    slices: list[list[Any]]  # the indices of each
    mine: list[int]
    wants_whole: bool
    is_probe: bool = False  # then all slices get the same draws


class Loaded(NamedTuple):
    whole: Any
    mine: list[Any]


def is_indexed(loader: Any) -> bool:
    """Whether the loader does no more than to collate the samples that its sampler names."""
    kind = type(loader)
    return (
        isinstance(loader, DataLoader)
        and (kind.__iter__, kind._get_iterator) == (DataLoader.__iter__, DataLoader._get_iterator)
        and not isinstance(loader.dataset, IterableDataset)
        and loader.batch_sampler is not None
    )


class _Slices:
    """A dataset whose items are `Loaded`. What a slice draws depends on its place alone."""

    def __init__(self, dataset: Any, collate: Callable[[Any], Any]) -> None:
        self.dataset, self._collate = dataset, collate

    def __getitem__(self, request: Request) -> Loaded:
        everything: list[Any] = []
        mine = []
        for number, indices in enumerate(request.slices):
            if number not in request.mine and not request.wants_whole:
                continue
            seed_generators(*request.key, "load", 0 if request.is_probe else number)
            fetch = getattr(self.dataset, "__getitems__", None)
            samples = fetch(indices) if fetch else [self.dataset[index] for index in indices]
            if request.wants_whole:
                everything += samples
            if number in request.mine:
                mine.append(self._collate(samples))
        if not request.wants_whole:
            return Loaded(None, mine)
        seed_generators(*request.key, "whole")
        return Loaded(self._collate(everything), mine)


def _as_it_is(value: Any) -> Any:
    return value


def _start_process(start: Callable[[int], None] | None, number: int) -> None:
    """The script's code gets its own dataset from `get_worker_info`."""
    info: Any = get_worker_info()
    object.__setattr__(info, "dataset", info.dataset.dataset)
    if start:
        start(number)


class _Requests:
    present: Iterator[Request]

    def __iter__(self) -> Iterator[Request]:
        return self.present


class SliceLoader:
    def __init__(self, source: DataLoader[Any]) -> None:
        self.source, self._requests = source, _Requests()
        kept = "num_workers pin_memory timeout multiprocessing_context prefetch_factor"
        slices: Any = _Slices(source.dataset, source.collate_fn)
        self._loader = DataLoader(
            slices,
            batch_size=None,
            sampler=self._requests,
            collate_fn=_as_it_is,
            worker_init_fn=functools.partial(_start_process, source.worker_init_fn),
            persistent_workers=source.persistent_workers,
            generator=torch.Generator(),
            **{name: getattr(source, name) for name in kept.split()},
        )

    def load(self, requests: Iterator[Request]) -> Iterator[Loaded]:
        self._requests.present = requests
        return iter(self._loader)

    def load_twice(self, indices: list[Any]) -> list[Any]:
        """In one process, with the global generators seeded alike."""
        (loaded,) = self.load(iter([Request((), [indices, indices], [0, 1], False, True)]))
        return loaded.mine
