"""Batches around seed edges and their negatives."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch_geometric.loader
from torch import Tensor
from torch_geometric.sampler import EdgeSamplerInput, NegativeSampling

from covey._arrays import INT32_MAX, checked, choice, integer
from covey._errors import ArgumentError
from covey._graph import EdgeType, selected
from covey.pyg._fanouts import Fanouts, in_full
from covey.pyg._loader import Loader, check_temporal, per_seed
from covey.pyg._negatives import checked_weights
from covey.pyg._neighbor_sampler import Settings
from covey.pyg._sources import Source
from covey.pyg._stores import source_of


def _split_type(given: Any) -> tuple[Any, Any]:
    """The edge type if one is named, and the edges if they are listed."""
    if isinstance(given, str):
        return given, None
    if not isinstance(given, tuple | list) or len(given) == 0:
        return None, given
    if all(isinstance(part, str) for part in given):
        return given, None
    first = given[0]
    is_named = isinstance(first, str | tuple | list) and first and isinstance(first[0], str)
    return (first, given[1]) if (is_named or first is None) and len(given) == 2 else (None, given)


def _seed_type(given: Any, source: Source) -> EdgeType:
    """In memory, the seed edges may be of a type that has no edges to pass messages along."""
    known = source.types.edges
    if given is None and not source.types.are_named:
        return known[0]
    edge_type: EdgeType = given and in_full(given, known)
    if source.is_stored or not source.types.are_named or len(edge_type or ()) != 3:
        choice("the edge type", edge_type, known)
    for name in edge_type[::2]:
        choice(f"an end of {edge_type}", name, source.types.nodes)
    return edge_type


def _labels_of(given: Any, count: int, sampling: Any) -> Tensor | None:
    if given is None:
        return None
    labels = torch.as_tensor(given)
    if sampling is not None and sampling.is_triplet():
        raise ArgumentError("triplets have no edge_label")
    if labels.shape[:1] != (count,):
        raise ArgumentError(f"edge_label has the shape {list(labels.shape)}, for {count} edges")
    # The label 0 is the negatives'.
    return labels + 1 if sampling is not None and labels.numel() and labels.min() == 0 else labels


class LinkNeighborLoader(Loader, torch_geometric.loader.LinkNeighborLoader):  # type: ignore[misc]
    """PyG's `LinkNeighborLoader`, with the keyword arguments of `NeighborLoader`.

    `hide_seed_edges` keeps every edge between the ends of a worker's seed edges out of its sample.
    """

    def __init__(
        self,
        data: Any,
        num_neighbors: Fanouts,
        edge_label_index: Any = None,
        edge_label: Any = None,
        edge_label_time: Any = None,
        replace: bool = False,
        subgraph_type: Any = "directional",
        disjoint: bool = False,
        temporal_strategy: str = "uniform",
        neg_sampling: Any = None,
        neg_sampling_ratio: float | None = None,
        time_attr: str | None = None,
        weight_attr: str | None = None,
        transform: Callable[[Any], Any] | None = None,
        transform_sampler_output: Callable[[Any], Any] | None = None,
        is_sorted: bool = False,
        filter_per_worker: bool | None = None,
        neighbor_sampler: Any = None,
        directed: bool = True,
        *,
        hide_seed_edges: bool = False,
        **kwargs: Any,
    ) -> None:
        check_temporal("edge_label_time", edge_label_time, time_attr)
        if time_attr is not None and edge_label_time is None:
            raise ArgumentError(
                "temporal sampling needs the seed edges' times, and 'edge_label_time' is not set"
            )
        if hide_seed_edges and neighbor_sampler is not None:
            raise ArgumentError("hide_seed_edges cannot change a given neighbor_sampler")
        self.edge_label_index = edge_label_index
        named, edges = _split_type(edge_label_index)
        source = source_of(data, time_attr, weight_attr, named is not None)
        edge_type = _seed_type(named, source)
        edges = source.all_edges(edge_type) if edges is None else edges
        edges = checked("edge_label_index", edges, np.int64, 2, None)
        if neg_sampling_ratio:
            neg_sampling = NegativeSampling("binary", neg_sampling_ratio)
        self.neg_sampling = sampling = NegativeSampling.cast(neg_sampling)
        for end, name in enumerate(edge_type[::2]):
            selected(f"edge_label_index[{end}]", edges[end], source.node_count(name))
            if sampling is not None and (end or sampling.is_binary()):
                integer("the negatives' amount", math.ceil(sampling.amount), 0, INT32_MAX)
                checked_weights(sampling, end, source.node_count(name))
        count = edges.shape[1]
        self.input_data = EdgeSamplerInput(
            per_seed("input_id", kwargs.pop("input_id", None), count),
            *torch.tensor(edges),
            _labels_of(edge_label, count, sampling),
            per_seed("edge_label_time", edge_label_time, count),
            edge_type if source.types.are_named else None,
        )
        modes = (time_attr is not None, weight_attr is not None, hide_seed_edges)
        super().__init__(
            source,
            count,
            Settings(num_neighbors, replace, subgraph_type, disjoint, temporal_strategy, *modes),
            neighbor_sampler,
            "seed" in kwargs,
            transform=transform,
            transform_sampler_output=transform_sampler_output,
            filter_per_worker=filter_per_worker,
            directed=directed,
            **kwargs,
        )

    @property
    def link_sampler(self) -> Any:
        return self._sampler

    @link_sampler.setter
    def link_sampler(self, sampler: Any) -> None:
        self._sampler = sampler

    def _sample(self, inputs: Any) -> Any:
        return self._sampler.sample_from_edges(inputs, neg_sampling=self.neg_sampling)

    def _describe_seeds(self, batch: Any, metadata: Any) -> None:
        types, edge_type = self._source.types, self.input_data.input_type
        store = types.store(batch, edge_type)
        store.input_id = metadata[0]
        if self.neg_sampling is None or self.neg_sampling.is_binary():
            store.edge_label_index, store.edge_label, store.edge_label_time = metadata[1:4]
            return
        sources, targets = (types.store(batch, name) for name in (edge_type or types.edges[0])[::2])
        sources.src_index, targets.dst_pos_index, targets.dst_neg_index = metadata[1:4]
        sources.seed_time = targets.seed_time = metadata[4]
        store.edge_label_index = store.edge_label_time = None
