"""Batches around seed nodes."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from covey._arrays import Array, optional, to_numpy
from covey._graph import Graph, selected
from covey._neighbors import Sample
from covey.pyg._loader import Fanouts, Loader, check_temporal
from covey.pyg._sources import InMemory, Stored


class NeighborLoader(Loader):
    """PyG's `NeighborLoader`, for a `Data`, a `HeteroData` or a stored `covey.Graph`.

    Among the keyword arguments, `batch_size` counts the seeds of all workers together, and each
    gets its share; with `shard=False` each gets them all. `seed` selects the order and the draws.
    `slices` and `threads` are as for `covey.BatchSampler`; with them, loop over `steps()`.
    `device` is where the batches go. A CUDA device also draws them, from a copy of the graph that
    takes at most `device_bytes` of its memory.
    A loader that trains belongs in the `State`. With a stored graph, making the loader is
    collective, and so is each batch that is drawn on the CPU. docs/pyg.md has the rest.
    """

    def __init__(
        self,
        data: Any,
        num_neighbors: Fanouts,
        input_nodes: Any = None,
        input_time: Any = None,
        replace: bool = False,
        subgraph_type: Any = "directional",
        disjoint: bool = False,
        temporal_strategy: str = "uniform",
        time_attr: str | None = None,
        weight_attr: str | None = None,
        transform: Callable[[Any], Any] | None = None,
        **kwargs: Any,
    ) -> None:
        check_temporal("input_time", input_time, time_attr)
        node_type = None
        if isinstance(input_nodes, str):
            node_type, input_nodes = input_nodes, None
        elif (
            isinstance(input_nodes, tuple | list)
            and input_nodes
            and isinstance(input_nodes[0], str)
        ):
            node_type, input_nodes = input_nodes
        is_stored = isinstance(data, Graph)
        source = (
            Stored(data, bool(node_type)) if is_stored else InMemory(data, time_attr, weight_attr)
        )
        self.data = data
        self._type = source.graph._number(node_type)
        count = source.graph.node_count(node_type)
        # Without a list of them, the seeds take no memory.
        self._nodes, self._is_mask = None, False
        if input_nodes is not None:
            self._nodes = selected("input_nodes", input_nodes, count).copy()
            self._is_mask, count = to_numpy(input_nodes).dtype == bool, len(self._nodes)
        self._times = optional("input_time", input_time, np.int64, count)
        super().__init__(
            source,
            count,
            num_neighbors,
            replace=replace,
            subgraph_type=subgraph_type,
            disjoint=disjoint,
            temporal_strategy=None if time_attr is None else temporal_strategy,
            weighted=weight_attr is not None,
            transform=transform,
            link_options={},
            **kwargs,
        )

    def _seeds(self, inputs: Array) -> dict[str, Any]:
        return {
            "type": self._type,
            "ids": inputs if self._nodes is None else self._nodes[inputs],
            "times": None if self._times is None else self._times[inputs],
        }

    def _describe_seeds(self, batch: Any, inputs: Array, sample: Sample) -> None:
        store, seeds = self._store(batch, self._node_types[self._type]), self._seeds(inputs)
        store.input_id = torch.from_numpy(seeds["ids"] if self._is_mask else inputs)
        store.seed_time = None if self._times is None else torch.from_numpy(seeds["times"])
        store.batch_size = len(inputs)
