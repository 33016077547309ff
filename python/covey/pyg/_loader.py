"""What the node loader and the link loader share."""

import itertools
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from typing import Any

import numpy as np
import torch
from torch_geometric.sampler import NumNeighbors

from covey import _structs
from covey._arrays import INT32_MAX, Array, checked, choice, integer
from covey._errors import ArgumentError
from covey._graph import EdgeType
from covey._native import c
from covey._neighbors import Neighbors, Sample
from covey._sampler import Epochs, Order, Share
from covey._slices import Step
from covey.pyg._bidirectional import make_bidirectional
from covey.pyg._gpu import gpu_of
from covey.pyg._gpu_graph import Column, Layout
from covey.pyg._gpu_neighbors import GpuNeighbors
from covey.pyg._sources import Stored

Fanouts = Sequence[int] | Mapping[EdgeType, Sequence[int]]
# This worker's slices of a batch, or its share: the places in the loader's input, and the sample.
Found = list[tuple[Array, Sample]]

# These tune PyG's own pipeline, and change no batch.
_IGNORED = {
    "filter_per_worker",
    "is_sorted",
    "multiprocessing_context",
    "num_workers",
    "persistent_workers",
    "pin_memory",
    "prefetch_factor",
    "timeout",
    "worker_init_fn",
}
_SUBGRAPH_TYPES = ["directional", "bidirectional", "induced"]


def _fanouts(given: Fanouts, edge_types: list[EdgeType]) -> Array:
    """A row per edge type."""
    if isinstance(given, NumNeighbors):
        is_by_type = isinstance(given.values, Mapping)
        given = given.get_values(edge_types) if is_by_type else given.values
    if not isinstance(given, Mapping):
        given = dict.fromkeys(edge_types, given)
    for edge_type in given:
        choice("an edge type of num_neighbors", edge_type, edge_types)
    hops = max((len(np.atleast_1d(row)) for row in given.values()), default=0)
    rows = [
        checked("num_neighbors", given.get(edge_type, [0] * hops), np.int64, hops)
        for edge_type in edge_types
    ]
    return np.array(rows if hops else [[0]] * len(rows)).clip(-1, INT32_MAX).astype(np.int32)


class Loader(Epochs):
    def __init__(
        self,
        source: Stored,
        samples: int,
        num_neighbors: Fanouts,
        *,
        replace: bool,
        subgraph_type: Any,
        disjoint: bool,
        temporal_strategy: str | None,
        weighted: bool,
        transform: Callable[[Any], Any] | None,
        link_options: dict[str, Any],
        batch_size: int = 1,
        shuffle: bool = False,
        drop_last: bool = False,
        seed: int = 0,
        shard: bool = True,
        slices: int | None = None,
        threads: int | None = None,
        directed: bool = True,
        device: torch.device | str | int | None = None,
        device_bytes: int | None = None,
        **ignored: Any,
    ) -> None:
        for name, value in ignored.items():
            if name not in _IGNORED and value is not None:
                raise TypeError(f"Covey's {type(self).__name__} has no argument {name}")
        super().__init__(
            Order.of(samples, shuffle, seed), batch_size, drop_last, shard, slices, threads
        )
        kind = getattr(subgraph_type, "value", subgraph_type) if directed else "induced"
        choice("subgraph_type", kind, _SUBGRAPH_TYPES)
        self._source, self._kind, self._transform = source, kind, transform
        self._node_types, self._edge_types = source.graph.node_types, source.graph.edge_types
        fanouts = _fanouts(num_neighbors, self._edge_types)
        mode = _structs.DrawMode(
            time=choice("temporal_strategy", temporal_strategy, [None, "uniform", "last"]),
            replace=bool(replace),
            weighted=weighted,
            disjoint=bool(disjoint),
            edge_ids=True,
        )
        options = _structs.SamplingOptions(
            hops=fanouts.shape[1],
            fanouts=fanouts,
            fanouts_by_type=True,
            seed=self._order.seed,
            draw=mode,
            induced=kind == "induced",
            node_features=source.fetches,
            edge_features=source.fetches,
            **link_options,
        )
        self._device = None if device is None else torch.device(device)
        is_on_gpu = self._device is not None and self._device.type == "cuda"
        if source.fetches:
            settings = (fanouts.tolist(), bytes(mode), kind, link_options, shard, drop_last, slices)
            self._group._match("a loader", self._order, batch_size, is_on_gpu, settings)
        self._neighbors: Neighbors | GpuNeighbors
        if self._device and is_on_gpu:
            budget = None if device_bytes is None else integer("device_bytes", device_bytes, 0)
            gpu = gpu_of(self._device)
            self._neighbors, self._device = GpuNeighbors(source, options, gpu, budget), gpu.device
        else:
            self._neighbors = Neighbors(source.graph, options)

    def __iter__(self) -> Iterator[Any]:
        self._check_slicing(is_wanted=False)
        return self._walk(self._load)

    def steps(self) -> Iterator[Step]:
        """With `slices`: the rest of the epoch's steps. A loop over one gives this worker's slices
        of it, each a batch of its own."""
        self._check_slicing(is_wanted=True)
        return self._walk(self._load)

    def _seeds(self, inputs: Array) -> dict[str, Any]:
        """The members of covey_seeds for these places in the loader's input."""
        raise NotImplementedError

    def _describe_seeds(self, batch: Any, inputs: Array, sample: Sample) -> None:
        raise NotImplementedError

    def _store(self, batch: Any, key: str | EdgeType) -> Any:
        return batch[key] if self._source.is_typed else batch

    def _seeds_of(self, share: Share) -> tuple[Array, Any]:
        """Each share of an epoch starts at a place of its own, which selects its random draws."""
        inputs = self._ids(share)
        return inputs, _structs.Seeds(
            step=share.epoch, slice=share.places.start, count=len(inputs), **self._seeds(inputs)
        )

    def _sample(self, neighbors: Neighbors, share: Share) -> tuple[Array, Sample]:
        inputs, seeds = self._seeds_of(share)
        sample = neighbors.sample(seeds)
        self._source.fill(sample, neighbors)
        c.py_report_progress()
        return inputs, _as_tensors(sample)

    def _sample_on_cpu(self, neighbors: Neighbors, share: Share) -> Found:
        """A stored graph is sampled by all workers together, so each takes as many turns."""
        if not self._slicing:
            return [self._sample(neighbors, share)]
        own = self._own_parts(share)
        turns = -(-len(self._slices(share)) // self._group.workers) if self._source.fetches else 0
        idle = [share._replace(places=range(0))] * (turns - len(own))
        return [self._sample(neighbors, part) for part in own + idle][: len(own)]

    def _sample_on_gpu(
        self, neighbors: GpuNeighbors, parts: list[Share], columns: dict[Layout, Column]
    ) -> Found:
        seeded = list(map(self._seeds_of, parts))
        samples = neighbors.sample([seeds for _, seeds in seeded], columns)
        c.py_report_progress()
        return [(inputs, sample) for (inputs, _), sample in zip(seeded, samples, strict=True)]

    def _start(self, share: Share) -> Future[Found]:
        neighbors = self._neighbors
        if isinstance(neighbors, Neighbors):
            return self._source.graph._group._caller.submit(self._sample_on_cpu, neighbors, share)
        parts = self._own_parts(share) if self._slicing else [share]
        columns = neighbors.current_columns()
        return neighbors.gpu.caller.submit(self._sample_on_gpu, neighbors, parts, columns)

    def _load(self) -> Iterator[tuple[Share, Any]]:
        """The graph's thread, or the GPU's, samples one batch ahead of the loop."""
        self._source.graph._group._caller.check_process()
        shares, ahead = itertools.tee(self._shares())
        started = deque(map(self._start, itertools.islice(ahead, 1)))
        for share in shares:
            started.extend(map(self._start, itertools.islice(ahead, 1)))
            batches = itertools.starmap(self._assemble, started.popleft().result())
            yield self._step(share, batches) if self._slicing else (share, next(batches))

    def _assemble(self, inputs: Array, sample: Sample) -> Any:
        batch = self._source.new_batch()
        is_on_gpu = isinstance(self._neighbors, GpuNeighbors)
        if isinstance(self._neighbors, GpuNeighbors):
            self._neighbors.hand_over(sample)
        if self._kind == "bidirectional":
            sample.edges = make_bidirectional(sample.edges, self._edge_types)
        for name, nodes in zip(self._node_types, sample.nodes, strict=True):
            store = self._store(batch, name)
            counts = nodes.hop_counts if self._kind != "bidirectional" else None
            found = {"n_id": nodes.ids, **nodes.values, "num_sampled_nodes": counts}
            if nodes.subgraphs is not None:
                found["batch"] = nodes.subgraphs
            if "x" not in found or "num_nodes" in store:
                found["num_nodes"] = len(nodes.ids)
            _update(store, found)
        for edge_type, edges in zip(self._edge_types, sample.edges, strict=True):
            store = self._store(batch, edge_type)
            index = edges.ends
            if "edge_index" in store and self._device is None:
                index = index.to(store.edge_index.device)
            found = {"edge_index": index, "e_id": edges.ids, **edges.values}
            _update(store, found | {"num_sampled_edges": edges.hop_counts})
        self._describe_seeds(batch, inputs, sample)
        if self._device:
            batch = batch.to(self._device, non_blocking=is_on_gpu)
        return batch if self._transform is None else self._transform(batch)


def _as_tensors(sample: Sample) -> Sample:
    for part in sample.nodes + sample.edges:
        part.ids, part.subgraphs, part.ends = (
            None if array is None else torch.from_numpy(array)
            for array in (part.ids, part.subgraphs, part.ends)
        )
    sample.pairs = torch.from_numpy(sample.pairs)
    return sample


def _update(store: Any, values: dict[str, Any]) -> None:
    """As in PyG, None removes an attribute."""
    for name, value in values.items():
        store[name] = value


def check_temporal(name: str, seed_times: Any, time_attr: str | None) -> None:
    if seed_times is not None and time_attr is None:
        raise ArgumentError(f"{name} needs time_attr, which turns temporal sampling on")
