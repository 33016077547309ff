"""A sample in the form of PyG's sampler outputs, and such an output in the form of a batch."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch_geometric.sampler import HeteroSamplerOutput, SamplerOutput
from torch_geometric.utils import coalesce

from covey._graph import EdgeType
from covey._neighbors import Sample, Sampled
from covey.pyg._attributes import Attribute


class Fetched(NamedTuple):
    """The values that came with a sample, and the attributes that they were taken from. It travels
    with the sampler's output, which a script may change before it becomes a batch."""

    sets: list[Sampled]
    attributes: dict[tuple[int, str], Attribute]

    def detached(self) -> "Fetched":
        """With ids that a change of the output in place cannot reach."""
        sets = [
            Sampled(one.ids.clone(), None, ends=one.ends, values=one.values) for one in self.sets
        ]
        return self._replace(sets=sets)


class Types(NamedTuple):
    nodes: list[str]
    edges: list[EdgeType]
    are_named: bool  # as in a HeteroData; a Data has one of each

    def keyed(self, keys: Sequence[Any], values: Sequence[Any]) -> Any:
        """A field of an output."""
        return dict(zip(keys, values, strict=False)) if self.are_named else values[0]

    def listed(self, keys: Sequence[Any], field: Any, absent: Any = None) -> list[Any]:
        if not self.are_named:
            return [field]
        return [None if field is None else field.get(key, absent) for key in keys]

    def store(self, batch: Any, key: Sequence[str] | None) -> Any:
        return batch[key] if self.are_named else batch


def output_of(sample: Sample, types: Types, hops: int) -> Any:
    nodes, edges = sample.nodes, sample.edges[: len(types.edges)]
    node_counts = [(one.hop_counts or [])[: hops + 1] for one in nodes]
    edge_counts = [one.hop_counts and one.hop_counts[:hops] for one in edges]
    subgraphs = [one.subgraphs for one in nodes]
    return (HeteroSamplerOutput if types.are_named else SamplerOutput)(
        node=types.keyed(types.nodes, [one.ids for one in nodes]),
        row=types.keyed(types.edges, [one.ends[0] for one in edges]),
        col=types.keyed(types.edges, [one.ends[1] for one in edges]),
        edge=types.keyed(types.edges, [one.ids for one in edges]),
        batch=None if subgraphs[0] is None else types.keyed(types.nodes, subgraphs),
        num_sampled_nodes=types.keyed(types.nodes, node_counts),
        num_sampled_edges=None if None in edge_counts else types.keyed(types.edges, edge_counts),
    )


def made_bidirectional(out: Any, keeps_originals: bool) -> Any:
    """Where several edges join two nodes, PyG keeps the id of any. On a CPU that is the last, and
    here it is so on every device."""
    if isinstance(out, HeteroSamplerOutput):
        return out.to_bidirectional(keeps_originals)
    if keeps_originals:
        out.orig_row, out.orig_col = out.row, out.col
    else:
        out.num_sampled_nodes = out.num_sampled_edges = None
    ends = torch.stack([torch.cat([out.row, out.col]), torch.cat([out.col, out.row])]).long()
    places = torch.arange(ends.shape[1], device=ends.device)
    ends, lasts = coalesce(ends, places, len(out.node), reduce="max", sort_by_row=False)
    (out.row, out.col), out.edge = ends.to(out.row.dtype), out.edge.repeat(2)[lasts]
    return out


def _stacked(row: Tensor, col: Tensor, known: Tensor | None) -> Tensor:
    is_known = known is not None and row.is_set_to(known[0]) and col.is_set_to(known[1])
    return known if is_known and known is not None else torch.stack([row, col])


class Subgraph:
    """An output's nodes and edges, listed by type."""

    def __init__(self, out: Any, types: Types, permutation: Any) -> None:
        """`permutation` gives the ids of the edges that the sampler names by their places."""
        self.types = types
        self.fetched: Fetched = getattr(out, "_fetched", Fetched([], {}))
        none = torch.empty(0, dtype=torch.int64)
        self.nodes: list[Tensor] = types.listed(types.nodes, out.node, none)
        rows, columns, places = (
            types.listed(types.edges, field, none) for field in (out.row, out.col, out.edge)
        )
        self.ends = [
            _stacked(row, col, known.ends if (known := self.known(number)) else None)
            for number, (row, col) in enumerate(zip(rows, columns, strict=True), len(self.nodes))
        ]
        self.edges: list[Tensor | None] = [
            None if own is None else own.long() if ids is None else ids[own.long()]
            for own, ids in zip(places, types.listed(types.edges, permutation), strict=True)
        ]

    def known(self, number: int) -> Sampled | None:
        """What was fetched for a set: the node types come first, and then the edge types."""
        return self.fetched.sets[number] if number < len(self.fetched.sets) else None

    def ids(self, number: int) -> Tensor | None:
        return [*self.nodes, *self.edges][number]

    def size(self, edge_type: EdgeType) -> tuple[int, int]:
        source, target = (self.nodes[self.types.nodes.index(name)] for name in edge_type[::2])
        return len(source), len(target)

    def fetched_values(self, number: int) -> Mapping[str, Any]:
        """A set's, unless it now has other members."""
        known, ids = self.known(number), self.ids(number)
        if known is None or ids is None or ids.device != known.ids.device:
            return {}
        return known.values if ids is known.ids or torch.equal(ids, known.ids) else {}
