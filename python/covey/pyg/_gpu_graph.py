"""A graph's copy within reach of a GPU, which the loaders on that graph share."""

import math
import weakref
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from covey import _structs
from covey._caller import Handle
from covey._native import c
from covey.pyg._attributes import Attribute
from covey.pyg._gpu import Gpu
from covey.pyg._sources import Source


class Layout(NamedTuple):
    """What a column holds for each node or edge."""

    number: int  # of the set: the node types come first, and then the edge types
    name: str
    dtype: torch.dtype
    shape: tuple[int, ...]
    dim: int = 0  # along which a batch has its rows
    origin: Hashable = None  # tells a tensor from others, and from its earlier values


@dataclass
class Column:
    handle: Handle
    # Keeping this alive stops another tensor from getting its address, and being mistaken for it.
    tensor: Tensor | None


class GpuGraph:
    def __init__(self, source: Source, gpu: Gpu, budget: int | None) -> None:
        # Arrays are read from its files when they are first used, so those must stay.
        self._graph = source.graph
        self.gpu, self.budget = gpu, budget
        self.handle = Handle(
            gpu.caller,
            "py_gpu_graph_open",
            c.py_gpu_graph_close,
            source.graph._handle,
            gpu.number,
            -1 if budget is None else budget,
        )
        self._columns: weakref.WeakValueDictionary[Layout, Column] = weakref.WeakValueDictionary()

    def columns(self, wanted: Mapping[Layout, Tensor | None]) -> dict[Layout, Column]:
        """Copies those that no other loader has. They last while a loader keeps them."""
        _await_releases(self.gpu)
        found = {}
        # The small ones take little of the budget, and a cache serves a large one well.
        for layout in sorted(wanted, key=self._bytes):
            column = self._columns.get(layout) or self._copy(layout, wanted[layout])
            found[layout] = self._columns[layout] = column
        handles = np.array([column.handle._as_parameter_ for column in found.values()], np.uintp)
        self.gpu.caller.do(c.py_columns_cache, handles, len(handles))
        return found

    def _bytes(self, layout: Layout) -> int:
        count: int = (self._graph._nodes + self._graph._edges)[layout.number].count
        return count * math.prod(layout.shape) * layout.dtype.itemsize

    def _copy(self, layout: Layout, tensor: Tensor | None) -> Column:
        arguments: tuple[Any, ...]
        if tensor is None:
            create, arguments = "py_column_stored", (layout.name.encode(),)
        else:
            rows = tensor.movedim(layout.dim, 0).resolve_conj().resolve_neg().contiguous()
            create, arguments = "py_column_copied", (rows, len(rows), rows[0].nbytes)
        handle = Handle(
            self.gpu.caller, create, c.py_column_destroy, self.handle, layout.number, *arguments
        )
        handle.needs[:] = [self.handle]
        return Column(handle, tensor)


_graphs: weakref.WeakValueDictionary[tuple[Hashable, int | None], GpuGraph]
_graphs = weakref.WeakValueDictionary()


def _await_releases(gpu: Gpu) -> None:
    """What has been dropped is freed on the GPU's thread, and should count as free."""
    gpu.caller.do(int)


def shared_graph(source: Source, gpu: Gpu, budget: int | None) -> GpuGraph:
    """A loader without a budget of its own takes any copy that there is."""
    graph = source.graph
    fingerprint = _structs.GraphInfo.from_address(c.graph_describe(graph._handle)).fingerprint
    # Each loader on a Data writes its edges anew, so those are told apart by their content.
    name = (gpu.number, id(graph) if source.is_stored else fingerprint)
    for (known, _), shared in _graphs.items():
        if known == name and budget in (None, shared.budget):
            return shared
    _await_releases(gpu)
    shared = _graphs[name, budget] = GpuGraph(source, gpu, budget)
    return shared


def _stored_layouts(source: Source) -> list[Layout]:
    layouts = []
    for number, nodes in enumerate(source.graph._nodes):
        layouts += [Layout(number, "x", torch.float32, (nodes.features,))] * (nodes.features > 0)
        layouts += [Layout(number, "y", torch.int32, ())] * (nodes.classes > 0)
        layouts += [Layout(number, "time", torch.int64, ())] * nodes.has_times
    for number, edges in enumerate(source.graph._edges, len(source.graph._nodes)):
        if edges.features:
            layouts.append(Layout(number, "edge_attr", torch.float32, (edges.features,)))
    return layouts


def _can_be_copied(attribute: Attribute, source: Source, gpu: Gpu) -> bool:
    tensor = attribute.values
    is_plain = type(tensor) is Tensor and tensor.layout == torch.strided and not tensor.is_quantized
    return (
        is_plain
        and gpu.is_in_main_memory(tensor)
        and not tensor.requires_grad
        and tensor.numel() > 0
        and tensor.shape[attribute.dim] == source.size(attribute.number)
    )


def _layout_of(attribute: Attribute) -> Layout:
    tensor = attribute.values
    shape = list(tensor.shape)
    del shape[attribute.dim]
    origin = (
        tensor.data_ptr(),
        tensor.stride(),
        tensor.is_conj(),
        tensor.is_neg(),
        attribute.version,
    )
    return Layout(
        attribute.number, attribute.name, tensor.dtype, tuple(shape), attribute.dim, origin
    )


def wanted_columns(source: Source, gpu: Gpu) -> dict[Layout, Tensor | None]:
    """All of a stored graph's, or a Data's plain tensors in main memory as they are now."""
    if source.is_stored:
        return dict.fromkeys(_stored_layouts(source))
    copied = [one for one in source.attributes() if _can_be_copied(one, source, gpu)]
    return {_layout_of(attribute): attribute.values for attribute in copied}
