"""What the node loader and the link loader share."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch_geometric.sampler import NumNeighbors

from covey import _structs
from covey._arrays import INT32_MAX, Array, checked, choice
from covey._errors import ArgumentError
from covey._graph import EdgeType
from covey._native import c
from covey._neighbors import Neighbors, Sample
from covey._sampler import Epochs, Order, Share
from covey._slices import Step
from covey.pyg._bidirectional import make_bidirectional
from covey.pyg._sources import Stored

Fanouts = Sequence[int] | Mapping[EdgeType, Sequence[int]]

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
        if source.fetches:
            settings = (fanouts.tolist(), bytes(mode), kind, link_options, shard, drop_last, slices)
            self._group._match("a loader", self._order, batch_size, settings)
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

    def _sample(self, share: Share) -> tuple[Array, Sample]:
        """Each share of an epoch starts at a place of its own, which selects its random draws."""
        inputs = self._ids(share)
        seeds = _structs.Seeds(
            step=share.epoch, slice=share.places.start, count=len(inputs), **self._seeds(inputs)
        )
        sample = self._neighbors.sample(seeds)
        self._source.fill(sample, self._neighbors)
        c.py_report_progress()
        return inputs, sample

    def _sample_slices(self, share: Share) -> list[tuple[Array, Sample]]:
        """A stored graph is sampled by all workers together, so each takes as many turns."""
        own = self._own_parts(share)
        turns = -(-len(self._slices(share)) // self._group.workers) if self._source.fetches else 0
        idle = [share._replace(places=range(0))] * (turns - len(own))
        return list(map(self._sample, own + idle))[: len(own)]

    def _load(self) -> Iterator[tuple[Share, Any]]:
        """The graph's thread samples one batch ahead of the loop."""
        caller = self._source.graph._group._caller
        caller.check_process()
        sample = self._sample_slices if self._slicing else self._sample
        ahead = ((share, caller.submit(sample, share)) for share in self._shares())
        following = next(ahead, None)
        while following is not None:
            (share, future), following = following, next(ahead, None)
            found: Any = future.result()
            if self._slicing:
                yield self._step(share, itertools.starmap(self._assemble, found))
            else:
                yield share, self._assemble(*found)

    def _assemble(self, inputs: Array, sample: Sample) -> Any:
        batch = self._source.new_batch()
        if self._kind == "bidirectional":
            sample.edges = make_bidirectional(sample.edges, self._edge_types)
        for name, nodes in zip(self._node_types, sample.nodes, strict=True):
            store = self._store(batch, name)
            counts = nodes.hop_counts if self._kind != "bidirectional" else None
            found = {
                "n_id": torch.from_numpy(nodes.ids),
                **nodes.values,
                "num_sampled_nodes": counts,
            }
            if nodes.subgraphs is not None:
                found["batch"] = torch.from_numpy(nodes.subgraphs)
            if "x" not in found or "num_nodes" in store:
                found["num_nodes"] = len(nodes.ids)
            _update(store, found)
        for edge_type, edges in zip(self._edge_types, sample.edges, strict=True):
            store = self._store(batch, edge_type)
            index = torch.from_numpy(edges.ends)
            if "edge_index" in store:
                index = index.to(store.edge_index.device)
            found = {"edge_index": index, "e_id": torch.from_numpy(edges.ids), **edges.values}
            _update(store, found | {"num_sampled_edges": edges.hop_counts})
        self._describe_seeds(batch, inputs, sample)
        return batch if self._transform is None else self._transform(batch)


def _update(store: Any, values: dict[str, Any]) -> None:
    """As in PyG, None removes an attribute."""
    for name, value in values.items():
        store[name] = value


def check_temporal(name: str, seed_times: Any, time_attr: str | None) -> None:
    if seed_times is not None and time_attr is None:
        raise ArgumentError(f"{name} needs time_attr, which turns temporal sampling on")
