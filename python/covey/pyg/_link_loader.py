"""Batches around seed edges and their negatives."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch_geometric.sampler import NegativeSampling

from covey._arrays import INT32_MAX, Array, checked, choice, integer, optional
from covey._errors import ArgumentError, UnsupportedError
from covey._graph import Graph, selected
from covey._neighbors import Sample
from covey.pyg._loader import Fanouts, Loader, check_temporal
from covey.pyg._sources import InMemory, Stored


def _split_type(given: Any) -> tuple[Any, Any]:
    """The edge type if one is named, and the edges if they are listed."""
    if not isinstance(given, tuple | list) or len(given) == 0:
        return None, given
    if isinstance(given[0], str):
        return tuple(given), None
    is_named = isinstance(given[0], tuple | list) and given[0] and isinstance(given[0][0], str)
    return (tuple(given[0]), given[1]) if is_named else (None, given)


def _in_full(edge_type: Any, known: list[Any]) -> Any:
    """PyG lets the two node types stand for the one edge type between them."""
    matches = [full for full in known if (full[0], full[2]) == edge_type]
    return matches[0] if len(matches) == 1 else edge_type


class LinkNeighborLoader(Loader):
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
        *,
        hide_seed_edges: bool = False,
        **kwargs: Any,
    ) -> None:
        check_temporal("edge_label_time", edge_label_time, time_attr)
        if time_attr is not None and edge_label_time is None:
            raise ArgumentError("temporal sampling needs the seed edges' times, in edge_label_time")
        edge_type, edges = _split_type(edge_label_index)
        edge_type = _in_full(edge_type, getattr(data, "edge_types", []) if edge_type else [])
        if isinstance(data, Graph):
            source = Stored(data, edge_type is not None)
        else:
            source = InMemory(data, time_attr, weight_attr, edge_type)
        known = source.graph.edge_types
        self.data = data
        self._type = choice("the edge type", edge_type if source.is_typed else known[0], known)
        edges = source.default_edges(known[self._type]) if edges is None else edges
        self._edges = checked("edge_label_index", edges, np.int64, 2, None).copy()
        for row, name in enumerate(known[self._type][::2]):
            selected(f"edge_label_index[{row}]", self._edges[row], source.graph.node_count(name))
        self._times = optional("edge_label_time", edge_label_time, np.int64, self._edges.shape[1])
        self._read_negatives(neg_sampling, neg_sampling_ratio)
        self._read_labels(edge_label)
        super().__init__(
            source,
            self._edges.shape[1],
            num_neighbors,
            replace=replace,
            subgraph_type=subgraph_type,
            disjoint=disjoint,
            temporal_strategy=None if time_attr is None else temporal_strategy,
            weighted=weight_attr is not None,
            transform=transform,
            link_options={
                "negatives": integer(
                    "the negatives' amount", math.ceil(self._amount), 0, INT32_MAX
                ),
                "negative_kind": int(self._is_triplet),
                "hide_seed_edges": bool(hide_seed_edges),
            },
            **kwargs,
        )

    def _read_negatives(self, given: Any, ratio: float | None) -> None:
        sampling = NegativeSampling("binary", ratio) if ratio else NegativeSampling.cast(given)
        self._amount = 0 if sampling is None else sampling.amount
        self._is_triplet = sampling is not None and sampling.is_triplet()
        if sampling is not None and not (
            sampling.src_weight is None and sampling.dst_weight is None
        ):
            raise UnsupportedError("Covey draws negatives uniformly, and takes no weights for them")

    def _read_labels(self, given: Any) -> None:
        self._labels = labels = None if given is None else torch.as_tensor(given)
        if labels is None:
            return
        if self._is_triplet:
            raise ArgumentError("triplets have no edge_label")
        if labels.shape[:1] != self._edges.shape[1:]:
            raise ArgumentError(
                f"edge_label has the shape {list(labels.shape)}, for {self._edges.shape[1]} edges"
            )
        # The label 0 is the negatives'.
        if self._amount and labels.numel() and labels.min() == 0:
            self._labels = labels + 1

    def _seeds(self, inputs: Array) -> dict[str, Any]:
        return {
            "type": self._type,
            "ids": self._edges[0, inputs],
            "targets": self._edges[1, inputs],
            "times": None if self._times is None else self._times[inputs],
        }

    def _describe_seeds(self, batch: Any, inputs: Array, sample: Sample) -> None:
        edge_type = self._edge_types[self._type]
        store = self._store(batch, edge_type)
        store.input_id = torch.from_numpy(inputs)
        count, drawn = len(inputs), math.ceil(self._amount)
        positives = sample.pairs[:, :count]
        negatives = sample.pairs[:, count:].reshape(2, count, drawn)
        times = None if self._times is None else torch.from_numpy(self._times[inputs])
        if self._is_triplet:
            sources, targets = (self._store(batch, name) for name in edge_type[::2])
            sources.src_index, targets.dst_pos_index = positives
            targets.dst_neg_index = negatives[1].squeeze(-1)
            sources.seed_time = targets.seed_time = times
            store.edge_label_index = store.edge_label_time = None
            return
        # In PyG's order, pair p belongs to seed edge p % count.
        total = count + math.ceil(count * self._amount)
        pairs = torch.cat([positives, negatives.transpose(1, 2).reshape(2, count * drawn)], 1)
        store.edge_label_index = pairs[:, :total]
        store.edge_label_time = None if times is None else times.repeat(1 + drawn)[:total]
        labels = None if self._labels is None else self._labels[store.input_id]
        if drawn:
            labels = torch.ones(count) if labels is None else labels
            labels = torch.cat([labels, labels.new_zeros(total - count, *labels.shape[1:])])
        store.edge_label = labels
        for nodes in sample.nodes if drawn else []:
            # A negative pair is a subgraph of its own, and `batch` names its seed edge.
            if (subgraphs := nodes.subgraphs) is not None:
                subgraphs.copy_(subgraphs.where(subgraphs < count, (subgraphs - count) // drawn))
