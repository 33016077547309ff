"""Neighbour samples that are drawn on a GPU, as tensors there."""

from typing import Any

import numpy as np
from torch import Tensor

from covey import _structs
from covey._caller import Handle
from covey._native import c
from covey._neighbors import Request, Sample, Sampled, roots_of
from covey.pyg._gpu import Gpu
from covey.pyg._gpu_graph import Column, Layout, shared_graph, wanted_columns
from covey.pyg._sources import Source


class GpuNeighbors:
    def __init__(self, source: Source, options: Any, gpu: Gpu, budget: int | None) -> None:
        self.gpu, self._source, self._options = gpu, source, options
        self._node_types = len(source.graph._nodes)
        self._sets = self._node_types + len(source.graph._edges)
        self._graph = shared_graph(source, gpu, budget)
        # This copies the neighbour lists first, so that they get the budget before the columns.
        self._handle = Handle(
            gpu.caller,
            "py_gpu_sampler_create",
            c.py_gpu_sampler_destroy,
            self._graph.handle,
            options,
            gpu.stream_address,
        )
        self._columns: dict[Layout, Column] = {}
        self.current_columns()

    def current_columns(self) -> dict[Layout, Column]:
        """A Data's tensor is copied again if it has been changed or replaced."""
        wanted = wanted_columns(self._source, self.gpu)
        if wanted.keys() != self._columns.keys():
            self._columns = {key: kept for key, kept in self._columns.items() if key in wanted}
            self._columns = self._graph.columns(wanted)
        return self._columns

    def sample(
        self, seed: int, requests: list[Request], columns: dict[Layout, Column]
    ) -> list[Sample]:
        """On the GPU's thread: a sample for each slice. They are complete when it returns, and so
        ready for any stream."""
        counts = np.zeros((len(requests), self._sets, 2 + self._options.hops), np.int64)
        seeds = _structs.array_of(_structs.Seeds, [request.seeds for request in requests])
        c.py_gpu_sample(self._handle, seed, seeds, roots_of(requests), len(requests), counts)
        with self.gpu.on_stream():
            samples = [self._slice(*numbered, columns) for numbered in enumerate(counts.tolist())]
        c.py_gpu_sampler_wait(self._handle)
        return samples

    def hand_over(self, sample: Sample) -> None:
        """On the loop's thread and stream."""
        tensors = []
        for part in sample.nodes + sample.edges:
            tensors += [part.ids, part.subgraphs, part.ends, *part.values.values()]
        self.gpu.hand_over([tensor for tensor in tensors if tensor is not None])

    def _slice(self, index: int, counts: list[list[int]], columns: dict[Layout, Column]) -> Sample:
        parts = [self._set(index, number, *counts[number]) for number in range(self._sets)]
        for layout, column in columns.items():
            count = counts[layout.number][0]
            parts[layout.number].values[layout.name] = self._rows(index, count, layout, column)
        return Sample(parts[: self._node_types], parts[self._node_types :])

    def _set(self, index: int, number: int, count: int, *by_hop: int) -> Sampled:
        part, places = Sampled(self.gpu.empty((count,)), list(by_hop)), None
        if number >= self._node_types:
            part.hop_counts = None if self._options.induced else list(by_hop[:-1])
            part.ends = places = self.gpu.empty((2, count))
        elif self._options.draw.disjoint or self._options.draw.time:
            part.subgraphs = places = self.gpu.empty((count,))
        address = None if places is None else places.data_ptr()
        c.py_gpu_write_set(self._handle, index, number, part.ids.data_ptr(), address)
        return part

    def _rows(self, index: int, count: int, layout: Layout, column: Column) -> Tensor:
        rows = self.gpu.empty((count, *layout.shape), layout.dtype)
        c.py_gpu_write_rows(self._handle, index, column.handle, rows.data_ptr())
        if column.tensor is None and layout.name == "y":
            return self.gpu.empty((count,)).copy_(rows)  # labels are stored in 32 bits
        return rows.movedim(0, layout.dim).contiguous() if layout.dim else rows
