"""Adds the reverse of every sampled edge, for `subgraph_type="bidirectional"`."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from covey._graph import EdgeType
from covey._neighbors import Sampled


def _reverse_of(edge_type: EdgeType, edge_types: list[EdgeType]) -> EdgeType | None:
    source, name, target = edge_type
    if source == target:
        return edge_type
    back = [other for other in edge_types if (other[0], other[2]) == (target, source)]
    named = [other for other in back if other[1] in (f"rev_{name}", name.removeprefix("rev_"))]
    return (named or back)[0] if len(named or back) == 1 else None


def _joined(ours: Any, theirs: Any, kept: Tensor) -> Any:
    if isinstance(ours, list):
        return [(ours + theirs)[index] for index in kept.tolist()]
    if isinstance(ours, np.ndarray):
        return np.concatenate([ours, theirs])[kept.cpu().numpy()]
    return torch.cat([ours, theirs])[kept.to(ours.device)]


def _firsts(keys: Tensor) -> Tensor:
    """Where each key first appears, in the keys' order."""
    ordered, places = keys.sort(stable=True)
    return places[ordered.diff(prepend=ordered[:1] - 1) != 0]


def _with_reverse(ours: Sampled, theirs: Sampled) -> Sampled:
    """An added edge has the id and the values of the one that it reverses."""
    ends = torch.cat([ours.ends, theirs.ends.flip(0)], 1)
    kept = _firsts(ends[1] << 32 | ends[0])
    values = {
        name: _joined(own, theirs.values[name], kept) if name in theirs.values else None
        for name, own in ours.values.items()
    }
    return Sampled(_joined(ours.ids, theirs.ids, kept), None, ends=ends[:, kept], values=values)


def make_bidirectional(edges: list[Sampled], edge_types: list[EdgeType]) -> list[Sampled]:
    """A type between two node types is left as it is unless just one other can be its reverse."""
    reverses = [_reverse_of(edge_type, edge_types) for edge_type in edge_types]
    return [
        ours if reverse is None else _with_reverse(ours, edges[edge_types.index(reverse)])
        for ours, reverse in zip(edges, reverses, strict=True)
    ]
