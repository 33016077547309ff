"""Small random graphs in every form that PyG's loaders take, and a comparison of two results."""

import random
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.data import Data, HeteroData
from torch_geometric.testing import MyFeatureStore, MyGraphStore
from torch_geometric.typing import WITH_TORCH_SPARSE, SparseTensor

EdgeType = tuple[str, str, str]
LOOP = ("a", "to", "a")  # every graph has it, so that some seed edges have both ends reached
EDGE_TYPES = [("a", "to", "b"), ("b", "rev_to", "a"), ("a", "to", "a"), ("c", "feeds", "a")]
EDGE_TYPES += [("b", "near", "b"), ("a", "likes", "b"), ("a", "to", "c"), ("a", "rev_to", "a")]


class Wide(Data):  # type: ignore[misc]
    """It has an attribute with a column for each node."""

    def __cat_dim__(self, key: str, value: Any, *more: Any) -> Any:
        return 1 if key == "columns" else super().__cat_dim__(key, value, *more)


@dataclass
class Graph:
    given: Any  # what a loader gets
    counts: dict[str, int]
    edges: dict[EdgeType, Tensor]
    is_typed: bool
    form: str
    times: str | None  # "nodes" or "edges"


def assert_same(ours: Any, theirs: Any, place: str = "the result") -> None:
    assert type(ours) is type(theirs), f"{place} is a {type(ours)}, not a {type(theirs)}"
    if isinstance(theirs, Data | HeteroData):
        assert_same(ours.to_dict(), theirs.to_dict(), place)
    elif isinstance(theirs, dict):
        assert set(ours) == set(theirs), f"{place} differs in {set(ours) ^ set(theirs)}"
        for key in theirs:
            assert_same(ours[key], theirs[key], f"{place}[{key!r}]")
    elif isinstance(theirs, list | tuple):
        assert len(ours) == len(theirs), f"{place} has {len(ours)} items, not {len(theirs)}"
        for number, pair in enumerate(zip(ours, theirs, strict=True)):
            assert_same(*pair, f"{place}[{number}]")
    elif isinstance(theirs, SparseTensor):
        assert_same((ours.coo(), ours.sizes()), (theirs.coo(), theirs.sizes()), place)
    elif isinstance(theirs, Tensor):
        is_equal = ours.dtype == theirs.dtype and torch.equal(ours, theirs)
        assert is_equal, f"{place} is {ours!r:.200}, not {theirs!r:.200}"
    else:
        assert ours == theirs, f"{place} is {ours}, not {theirs}"


def _values(draw: random.Random, count: int) -> Any:
    shape = (count, *draw.choice([(), (1,), (3,), (2, 2)]))
    dtype = draw.choice([torch.float32, torch.float64, torch.float16, torch.int16, torch.bool])
    values = (torch.rand(shape) * 9 - 3).to(dtype)
    return draw.choice([values, values, values.numpy(), values.repeat_interleave(2, 0)[::2]])


def _fill_nodes(draw: random.Random, store: Any, count: int) -> None:
    if draw.random() < 0.7:
        store.x = _values(draw, count)
    if "x" not in store or draw.random() < 0.2:
        store.num_nodes = count
    for name in draw.sample(["y", "node_score", "pos"], draw.randrange(3)):
        store[name] = _values(draw, count)
    if draw.random() < 0.1:
        store.n_id = torch.arange(count) + 100


def _fill_edges(draw: random.Random, store: Any, index: Tensor, size: Any, form: str) -> None:
    count = index.shape[1]
    if form == "adj_t":
        value = draw.choice([None, torch.rand(count)])
        store.adj_t = SparseTensor.from_edge_index(index, value, size).t()
    else:
        forms = {"int32": index.int(), "EdgeIndex": EdgeIndex(index, sparse_size=size)}
        store.edge_index = forms.get(form, index)
    for name in draw.sample(["edge_attr", "edge_kind", "e_id"], draw.randrange(3)):
        store[name] = torch.arange(count) + 100 if name == "e_id" else _values(draw, count)
    store.edge_weight = torch.rand(count) + 0.1


def _as_data(draw: random.Random, graph: Graph) -> Any:
    data = HeteroData() if graph.is_typed else draw.choice([Data, Wide])()
    for name, count in graph.counts.items():
        store = data[name] if graph.is_typed else data
        _fill_nodes(draw, store, count)
        if graph.times == "nodes":
            store.time = torch.randint(9, [count])
        if isinstance(data, Wide):
            data.columns = torch.rand(2, count)
    for edge_type, index in graph.edges.items():
        store = data[edge_type] if graph.is_typed else data
        _fill_edges(draw, store, index, tuple(graph.counts[n] for n in edge_type[::2]), graph.form)
        if graph.times == "edges":
            store.time = torch.randint(9, [index.shape[1]])
    data.title = "whole"
    return data


def _as_stores(draw: random.Random, graph: Graph) -> Any:
    features, structure = MyFeatureStore(), MyGraphStore()
    times = {name: torch.randint(9, [count]) for name, count in graph.counts.items()}
    for name, count in graph.counts.items():
        for attr, values in [("x", torch.rand(count, 2)), ("time", times[name])]:
            group = name if graph.is_typed else None
            features.put_tensor(values, group_name=group, attr_name=attr, index=None)
    for edge_type, index in graph.edges.items():
        size = tuple(graph.counts[name] for name in edge_type[::2])
        layout = "coo" if graph.times else draw.choice(["coo", "csr", "csc"])
        keys = {"csr": index[0], "csc": index[1]}.get(layout, torch.zeros_like(index[0]))
        keys = index[1] * 9 + times[edge_type[0]][index[0]] if graph.times else keys
        graph.edges[edge_type] = row, col = index[:, keys.argsort(stable=True)]
        row = torch.searchsorted(row, torch.arange(size[0] + 1)) if layout == "csr" else row
        col = torch.searchsorted(col, torch.arange(size[1] + 1)) if layout == "csc" else col
        structure.put_edge_index(
            (row, col),
            edge_type=edge_type if graph.is_typed else None,
            layout=layout,
            size=size,
            is_sorted=layout == "csc" or bool(graph.times),
        )
    return features, structure


def random_graph(draw: random.Random) -> Graph:
    """It has more edges of a type than nodes of any, so that PyG can tell whose an attribute is."""
    forms = ["plain", "plain", "int32", "EdgeIndex", "stores", *["adj_t"] * WITH_TORCH_SPARSE]
    form, is_typed = draw.choice(forms), draw.random() < 0.5
    edge_types = draw.sample(EDGE_TYPES, draw.randint(1, 5)) if is_typed else [("a", "to", "a")]
    edge_types = list(dict.fromkeys([*edge_types, LOOP]))
    # PyG follows a graph store's edge types in an order that changes from process to process.
    if form == "stores" and is_typed:
        edge_types = list({edge_type[0]: edge_type for edge_type in [*edge_types, LOOP]}.values())
    counts = {name: draw.randint(4, 12) for edge_type in edge_types for name in edge_type[::2]}
    edges = {}
    for edge_type in edge_types:
        count = draw.randint(13, 30)
        ends = [torch.randint(counts[name], [count]) for name in edge_type[::2]]
        edges[edge_type] = torch.stack(ends)
    timed: dict[str, list[str]] = {"int32": [], "adj_t": [], "stores": ["nodes"]}
    times = draw.choice([None, None, *timed.get(form, ["nodes", "edges"])])
    graph = Graph(None, counts, edges, is_typed, form, times)
    graph.given = (_as_stores if form == "stores" else _as_data)(draw, graph)
    return graph
