"""Batches around seed nodes."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch_geometric.loader
from torch import Tensor
from torch_geometric.sampler import NodeSamplerInput

from covey._arrays import choice, to_numpy
from covey._graph import selected
from covey.pyg._fanouts import Fanouts
from covey.pyg._loader import Loader, check_temporal, per_seed
from covey.pyg._neighbor_sampler import Settings
from covey.pyg._stores import source_of


class _EveryNode(NodeSamplerInput):  # type: ignore[misc]
    """Without a list of them, the seeds take no memory."""

    def __init__(self, count: int, time: Tensor | None, input_type: str | None) -> None:
        self._count, self.input_id, self.time, self.input_type = count, None, time, input_type

    @property
    def node(self) -> Tensor:
        return torch.arange(self._count)

    def __getitem__(self, index: Any) -> Any:
        index = torch.as_tensor(
            index, dtype=None if torch.is_tensor(index) else torch.int64, device="cpu"
        )
        index = index.nonzero().view(-1) if index.dtype == torch.bool else index
        time = None if self.time is None else self.time[index]
        return NodeSamplerInput(index, index + self._count * (index < 0), time, self.input_type)


def _split_type(given: Any) -> tuple[Any, Any]:
    """The node type if one is named, and the nodes if they are listed."""
    if isinstance(given, str):
        return given, None
    if isinstance(given, tuple | list) and len(given) == 2 and isinstance(given[0], str):
        return given[0], given[1]
    return None, given


class NeighborLoader(Loader, torch_geometric.loader.NeighborLoader):  # type: ignore[misc]
    """PyG's `NeighborLoader`, for all that it takes and for a stored `covey.Graph`.

    Among the keyword arguments, `batch_size` counts the seeds of all workers together, and each
    gets its share; with `shard=False` each gets them all. `seed` selects the order and the draws,
    in place of `generator` and `torch.manual_seed`.
    `slices` and `threads` are as for `covey.BatchSampler`; with them, loop over `steps()`.
    `device` is where the batches go. A CUDA device also draws them, from a copy of the graph that
    takes at most `device_bytes` of its memory.
    A loader that trains belongs in the `State`. With a stored graph, making the loader is
    collective, and so is each batch that is drawn on the CPU. docs/how-to/pyg.md has the rest.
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
        transform_sampler_output: Callable[[Any], Any] | None = None,
        is_sorted: bool = False,
        filter_per_worker: bool | None = None,
        neighbor_sampler: Any = None,
        directed: bool = True,
        **kwargs: Any,
    ) -> None:
        check_temporal("input_time", input_time, time_attr)
        self.input_nodes, self.input_time = input_nodes, input_time
        self.input_id = kwargs.pop("input_id", None)
        node_type, nodes = _split_type(input_nodes)
        source = source_of(data, time_attr, weight_attr, node_type is not None)
        known = source.types.nodes
        if node_type is not None or len(known) != 1:
            choice("the node type", node_type, known)
        name = known[0] if node_type is None else node_type
        node_type, count = name if source.types.are_named else None, source.node_count(name)
        if nodes is None:
            times = per_seed("input_time", input_time, count)
            self.input_data = _EveryNode(count, times, node_type)
        else:
            seeds = torch.from_numpy(selected("input_nodes", nodes, count).copy())
            count, is_mask = len(seeds), to_numpy(nodes).dtype == np.bool_
            ids = per_seed("input_id", self.input_id, count)
            times = per_seed("input_time", input_time, count)
            ids = seeds if ids is None and is_mask else ids
            self.input_data = NodeSamplerInput(ids, seeds, times, node_type)
        modes = (time_attr is not None, weight_attr is not None)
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
    def node_sampler(self) -> Any:
        return self._sampler

    @node_sampler.setter
    def node_sampler(self, sampler: Any) -> None:
        self._sampler = sampler

    def _sample(self, inputs: Any) -> Any:
        return self._sampler.sample_from_nodes(inputs)

    def _describe_seeds(self, batch: Any, metadata: Any) -> None:
        store = self._source.types.store(batch, self.input_data.input_type)
        store.input_id, store.seed_time = metadata[:2]
        store.batch_size = len(metadata[0])
