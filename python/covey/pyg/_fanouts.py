"""The ways in which PyG names an edge type, and its fan-outs."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from torch_geometric.sampler import NumNeighbors

from covey._arrays import INT32_MAX, Array, checked, choice
from covey._errors import ArgumentError
from covey._graph import EdgeType

Fanouts: TypeAlias = Sequence[int] | Mapping[Any, Sequence[int]] | NumNeighbors


def in_full(given: Any, known: list[EdgeType]) -> Any:
    """Two node types or a relation stand for the one edge type that has them. Failing that, the
    relation of two node types is "to". One text may have all the parts, joined by "__"."""
    parts = tuple(given.split("__") if isinstance(given, str) else given)
    matches = [
        full for full in known if parts in (full[::2], full[1:2]) or given == "__".join(full)
    ]
    if len(matches) == 1:
        return matches[0]
    return (parts[0], "to", parts[1]) if len(parts) == 2 else parts


def as_num_neighbors(given: Fanouts, edge_types: list[EdgeType]) -> Any:
    if isinstance(given, NumNeighbors):
        return given

    def row(values: Any) -> list[int]:
        return list(checked("num_neighbors", values, np.int64, None).tolist())

    if not isinstance(given, Mapping):
        return NumNeighbors(row(given))
    rows = {in_full(key, edge_types): row(values) for key, values in given.items()}
    for edge_type in rows:
        choice("an edge type of num_neighbors", edge_type, edge_types)
    return NumNeighbors(rows)


def fanout_table(given: Any, edge_types: list[EdgeType]) -> Array:
    """A row of a NumNeighbors for each edge type. A type that it leaves out is not followed."""
    default, rows = given.values, {}
    if isinstance(given.values, Mapping):
        default = given.default or [0] * given.num_hops
        rows = {in_full(key, edge_types): row for key, row in given.values.items()}
    for edge_type in rows:
        choice("an edge type of num_neighbors", edge_type, edge_types)
    table = [rows.get(edge_type, default) for edge_type in edge_types] or [default]
    if len(lengths := sorted(set(map(len, table)))) > 1:
        raise ArgumentError(
            f"num_neighbors has lists of {lengths[0]} and of {lengths[-1]} fan-outs, and the hops "
            "must be the same across all edge types"
        )
    fanouts = checked("num_neighbors", table, np.int64, None, None)[: len(edge_types)]
    return np.asarray(fanouts.clip(-1, INT32_MAX), np.int32)
