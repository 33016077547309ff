"""What the node loader and the link loader share."""

import functools
import inspect
import itertools
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, DistributedSampler
from torch_geometric.nn.models.basic_gnn import BasicGNN
from torch_geometric.sampler import HeteroSamplerOutput, SamplerOutput

from covey._arrays import checked, integer
from covey._draws import generators_kept, seed_generators
from covey._errors import ArgumentError
from covey._sampler import Order, Share
from covey._slices import Step
from covey.pyg._gpu import Gpu, gpu_of
from covey.pyg._loops import Lists, Loops, Turn
from covey.pyg._neighbor_sampler import NeighborSampler, Settings
from covey.pyg._seeds import Job
from covey.pyg._sources import Source
from covey.pyg._subgraph import Subgraph

_ORDERING = ["sampler", "batch_sampler", "generator"]
# These tune a DataLoader's pipeline, and change no batch. They are kept as attributes.
_TUNING = [
    "in_order",
    "num_workers",
    "persistent_workers",
    "pin_memory",
    "pin_memory_device",
    "prefetch_factor",
    "timeout",
    "worker_init_fn",
]
# PyG drops the first two as well.
_DROPPED = ["collate_fn", "dataset", "multiprocessing_context"]


def _find_gpu(device: torch.device) -> Gpu:
    return gpu_of(device)


def _is_within_inference() -> bool:
    """PyG's `inference` asks nothing of a loader that other code does not, so only the stack tells.
    Frames may lie between, such as a CachedLoader's or a subclass's."""
    code = inspect.unwrap(BasicGNN.inference).__code__
    return any(frame.f_code is code for frame, _ in traceback.walk_stack(inspect.currentframe()))


class _Batches:
    """One loop's batches. Like a DataLoader's iterator, it has the loader's length."""

    def __init__(self, loader: "Loader", batches: Iterator[Any]) -> None:
        self._loader, self._batches = loader, batches

    def __iter__(self) -> "_Batches":
        return self

    def __next__(self) -> Any:
        return next(self._batches)

    def __len__(self) -> int:
        return len(self._loader)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_batches"), name)


class Loader(Loops):
    """It comes before PyG's loader among a class's bases, and replaces that one's sampler, its
    processes and its way of filling a batch."""

    batch_size: Any = None
    input_data: Any
    pin_memory: bool
    neg_sampling: Any = None
    __setattr__ = object.__setattr__  # A DataLoader refuses some names, which subclasses use.

    def __init__(
        self,
        source: Source,
        samples: int,
        settings: Settings,
        neighbor_sampler: Any,
        has_seed: bool,
        /,
        *,
        transform: Callable[[Any], Any] | None,
        transform_sampler_output: Callable[[Any], Any] | None,
        filter_per_worker: bool | None,
        batch_size: int = 1,
        shuffle: bool | None = False,
        drop_last: bool = False,
        seed: int = 0,
        shard: bool = True,
        slices: int | None = None,
        threads: int | None = None,
        directed: bool = True,
        device: torch.device | str | int | None = None,
        device_bytes: int | None = None,
        **others: Any,
    ) -> None:
        self.transform, self.transform_sampler_output = transform, transform_sampler_output
        if filter_per_worker is None:
            filter_per_worker = not getattr(source.data, "is_cuda", False)
        self.filter_per_worker, self.custom_cls = filter_per_worker, others.pop("custom_cls", None)
        self._source = source
        is_listed = any(others.get(name) is not None for name in _ORDERING[:2])
        order = Order.of(samples, bool(shuffle), seed)
        super().__init__(order, batch_size, bool(drop_last), shard, slices, threads)
        self._be_a_data_loader(others)
        self._set_up_loops(self._lists_of(is_listed), has_seed, may_list=not source.is_stored)
        if not directed:
            settings.subgraph_type = "induced"
        self._device = None if device is None else torch.device(device)
        is_given = neighbor_sampler is not None
        self._sampler = neighbor_sampler if is_given else self._new_sampler(settings, device_bytes)
        if source.is_stored:
            if not isinstance(self._sampler, NeighborSampler):
                raise ArgumentError("only Covey's own neighbor_sampler can sample a stored graph")
            is_on_gpu = self._sampler._find_gpu is not None
            negatives = self.neg_sampling and (self.neg_sampling.mode, self.neg_sampling.amount)
            described = (self._sampler._description(), negatives, shard, drop_last, slices)
            self._group._match("a loader", order, batch_size, is_on_gpu, is_listed, described)

    def _be_a_data_loader(self: Any, given: dict[str, Any]) -> None:
        for name, value in given.items():
            if name not in _ORDERING + _TUNING + _DROPPED and value is not None:
                raise TypeError(f"{type(self).__name__} has no argument {name}")
        samples, shuffle = self._order.samples, self._order.shuffle
        ordering: dict[str, Any] = {name: given.get(name) for name in _ORDERING}
        ordering |= {"shuffle": shuffle and samples > 0, "drop_last": self._drop_last}
        DataLoader.__init__(self, range(samples), self._batch_size, **ordering)  # type: ignore[arg-type]
        del self.collate_fn  # which would hide PyG's method
        vars(self).update({name: given[name] for name in _TUNING if name in given})

    def _lists_of(self: Any, is_given: bool) -> Lists:
        batches = self.batch_sampler
        sampler = getattr(batches, "sampler", batches)
        if isinstance(sampler, DistributedSampler) and sampler.num_replicas > 1 and self._shard:
            raise ArgumentError(
                "the loader gives each worker its share, so a DistributedSampler would leave seeds "
                "out; use shuffle=True in its place"
            )
        own = getattr(sampler, "generator", None)
        return Lists(batches, is_given, own if isinstance(own, torch.Generator) else self.generator)

    def _new_sampler(self, settings: Settings, device_bytes: int | None) -> NeighborSampler:
        if not self._device or self._device.type != "cuda":
            return NeighborSampler(self._source, settings, None, None)
        budget = None if device_bytes is None else integer("device_bytes", device_bytes, 0)
        self._device = gpu_of(self._device).device
        return NeighborSampler(
            self._source, settings, functools.partial(_find_gpu, self._device), budget
        )

    @property
    def data(self) -> Any:
        return self._source.data

    @data.setter
    def data(self, value: Any) -> None:
        self._source.data = value

    def __iter__(self) -> Iterator[Any]:
        self._check_slicing(is_wanted=False)
        if self._shard and self._group.workers > 1 and _is_within_inference():
            raise ArgumentError("inference needs every node on each worker; pass shard=False")
        return _Batches(self, self._walk(functools.partial(self._load, self._draw_seeds())))

    def steps(self) -> Iterator[Step]:
        """With `slices`: the rest of the epoch's steps. A loop over one gives this worker's slices
        of it, each a batch of its own."""
        self._check_slicing(is_wanted=True)
        return self._walk(functools.partial(self._load, None))

    def _load(self, drawn: tuple[int, int] | None) -> Iterator[tuple[Share, Any]]:
        """The graph's thread, or the GPU's, samples one batch ahead of the loop."""
        turns, ahead = itertools.tee(self._turns(drawn))
        started = deque(map(self._start, itertools.islice(ahead, 1)))
        for turn in turns:
            started.extend(map(self._start, itertools.islice(ahead, 1)))
            batches = map(self.filter_fn, started.popleft()())
            yield self._step(turn.share, batches) if self._slicing else (turn.share, next(batches))

    def _start(self, turn: Turn) -> Callable[[], Iterator[Any]]:
        """Returns what waits for the sampler's outputs: one for this worker's share, or for each of
        its slices. Each starts at a place of its own, which selects its random draws."""
        sampler, share = self._sampler, turn.share
        jobs = [
            Job(
                self.input_data[torch.from_numpy(turn.indices(part))], *turn[1:3], part.places.start
            )
            for part in (self._own_parts(share) if self._slicing else [share])
        ]
        if not isinstance(sampler, NeighborSampler):
            return lambda: map(self._sample_with_given, jobs)
        most = -(-len(self._slices(share)) // self._group.workers) if self._slicing else 1
        future = sampler._start(jobs, self.neg_sampling, most)
        return lambda: map(sampler._finish, future.result())

    def _sample_with_given(self, job: Job) -> Any:
        with generators_kept():
            seed_generators(job.seed, "neighbors", job.epoch, job.place)
            return self._sample(job.inputs)

    def _sample(self, inputs: Any) -> Any:
        raise NotImplementedError

    def _describe_seeds(self, batch: Any, metadata: Any) -> None:
        raise NotImplementedError

    def filter_fn(self, out: Any) -> Any:
        """Makes a batch of a sampler's output."""
        if self.transform_sampler_output:
            if hasattr(out, "_fetched"):
                out._fetched = out._fetched.detached()
            fetched, out = getattr(out, "_fetched", None), self.transform_sampler_output(out)
            if fetched and isinstance(out, SamplerOutput | HeteroSamplerOutput):
                out._fetched = fetched
        if not isinstance(out, SamplerOutput | HeteroSamplerOutput):
            raise TypeError(f"a batch is made of a sampler's output, not of {type(out).__name__}")
        subgraph = Subgraph(out, self._source.types, self._sampler.edge_permutation)
        batch = self._source.batch_of(subgraph, self.custom_cls)
        _describe_sample(batch, subgraph, out)
        self._describe_seeds(batch, out.metadata)
        if self._device:
            batch = batch.to(self._device, non_blocking=self._device.type == "cuda")
        elif self.pin_memory and torch.cuda.is_available() and not batch.is_cuda:
            batch = batch.pin_memory()
        return batch if self.transform is None else self.transform(batch)


def _describe_sample(batch: Any, subgraph: Subgraph, out: Any) -> None:
    """A graph's own `n_id` and `e_id` are kept. As in PyG, None removes an attribute."""
    types = subgraph.types
    for number, key in enumerate([*types.nodes, *types.edges]):
        store, name = types.store(batch, key), "n_id" if number < len(types.nodes) else "e_id"
        if name not in store:
            store[name] = subgraph.ids(number)
    for name in ["batch", "num_sampled_nodes", "num_sampled_edges"]:
        if types.are_named:
            batch.set_value_dict(name, getattr(out, name))
        else:
            batch[name] = getattr(out, name)
    originals = (types.listed(types.edges, end) for end in (out.orig_row, out.orig_col))
    for key, *ends in zip(types.edges, *originals, strict=True):
        if ends[0] is not None:
            types.store(batch, key)._orig_edge_index = torch.stack(ends)


def check_temporal(name: str, seed_times: Any, time_attr: str | None) -> None:
    if seed_times is not None and time_attr is None:
        raise ArgumentError(f"{name} needs time_attr, which turns temporal sampling on")


def per_seed(name: str, values: Any, count: int) -> torch.Tensor | None:
    """Integers as a tensor in main memory. A tensor keeps its type."""
    if values is None:
        return None
    found = torch.from_numpy(checked(name, values, np.int64, count))
    return found.to(values.dtype) if torch.is_tensor(values) else found
