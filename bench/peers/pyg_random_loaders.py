"""Random calls of both loaders. Where neighbours are drawn at random, the batches are compared in
what the draws leave alike, and the draws in their frequencies."""

import copy
import functools
import math
import pickle
import random
from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
import torch_geometric.loader as theirs
from torch import Tensor
from torch.utils.data import BatchSampler, SubsetRandomSampler, WeightedRandomSampler
from torch_geometric.data import Data, HeteroData
from torch_geometric.sampler import NegativeSampling, NeighborSampler, NumNeighbors
from torch_geometric.typing import WITH_TORCH_SPARSE

import covey.pyg as ours
from bench.peers.pyg_random_graphs import Graph, Wide, assert_same, random_graph

Options = dict[str, Any]


def _fanouts(draw: random.Random, graph: Graph, choices: list[int]) -> Any:
    hops = draw.choice([0, 1, 1, 2, 2, 3])
    default = draw.choices(choices, k=hops)
    if not graph.is_typed or draw.random() < 0.4:
        return draw.choice([default, default, NumNeighbors(default)])
    rows = {
        draw.choice([key, key[::2] if key[1] == "to" else key, "__".join(key)]): draw.choices(
            choices, k=hops
        )
        for key in graph.edges
    }
    return draw.choice([rows, NumNeighbors(dict(list(rows.items())[1:]), default)])


def _mark(batch: Any) -> Any:
    batch.mark = len(batch.stores)
    return batch


def _drop_first_edges(out: Any) -> Any:
    for name in ["row", "col", "edge"]:
        field = getattr(out, name)
        if isinstance(field, dict):
            setattr(out, name, {key: ids if ids is None else ids[1:] for key, ids in field.items()})
        else:
            setattr(out, name, field[1:])
    return out


def _sampling(draw: random.Random, graph: Graph) -> tuple[Options, bool]:
    """The arguments that both loaders have, and whether they leave the neighbours to chance."""
    options: Options = {"disjoint": draw.random() < 0.3, "replace": draw.random() < 0.25}
    kinds = ["directional", "directional", "bidirectional"]
    is_chance = draw.random() < 0.25
    choices = [1, 2, 3] if is_chance else [-1, -1, -1, 0] + [50] * (not options["replace"])
    if graph.times:
        options |= {"time_attr": "time", "temporal_strategy": draw.choice(["uniform", "last"])}
        if options["temporal_strategy"] == "last" and not options["replace"]:
            is_chance = False
    elif graph.form in ("plain", "EdgeIndex") and draw.random() < 0.2:
        options["weight_attr"] = "edge_weight"
    elif WITH_TORCH_SPARSE and graph.form != "int32" and not (options["disjoint"] or is_chance):
        # torch-sparse follows several edge types in an order of its own.
        kinds += ["induced"] * (len({key[0] for key in graph.edges}) == len(graph.edges))
    options["subgraph_type"] = draw.choice(kinds)
    if options["subgraph_type"] == "induced" and draw.random() < 0.3:
        options |= {"subgraph_type": "directional", "directed": False}
    options["num_neighbors"] = _fanouts(draw, graph, choices)
    extras: Options = {"transform": _mark, "transform_sampler_output": _drop_first_edges}
    extras |= {"filter_per_worker": False, "pin_memory": False, "num_workers": 0}
    options |= {key: value for key, value in extras.items() if draw.random() < 0.15}
    if graph.form == "stores" and not graph.is_typed and draw.random() < 0.5:
        options["custom_cls"] = Wide
    return options, is_chance


def _ordering(draw: random.Random, count: int, may_repeat: bool) -> Callable[[], Options]:
    """Each side gets samplers and generators of its own."""
    size, drops = draw.randint(1, 6), draw.random() < 0.2
    some, weights = draw.sample(range(count), draw.randint(1, count)), torch.rand(count) + 0.1
    ways: list[Callable[[], Options]] = [
        lambda: {},
        lambda: {"shuffle": True},
        lambda: {"shuffle": True, "generator": torch.Generator().manual_seed(size)},
        lambda: {"sampler": some},
        lambda: {"sampler": SubsetRandomSampler(some)},
        lambda: {"sampler": WeightedRandomSampler(weights.tolist(), count, may_repeat)},
    ]
    batched: list[Callable[[], Options]] = [
        lambda: {"batch_sampler": [some[:1], some]},
        lambda: {"batch_sampler": BatchSampler(SubsetRandomSampler(some), size, drops)},
    ]
    if draw.random() < 0.2:
        return draw.choice(batched)
    way = draw.choice(ways)
    return lambda: way() | {"batch_size": size, "drop_last": drops}


def _outline(batch: Any) -> Any:
    """What random neighbours leave as it is."""

    def of(name: str, value: Any) -> Any:
        if name.startswith("num_sampled"):
            return len(value), value[:1]
        if name.startswith(("edge_label", "src_", "dst_", "seed_", "input_", "batch_size")):
            return value
        return (value.dtype, value.ndim) if isinstance(value, Tensor) else type(value)

    stores = [store for store in batch.stores if store]
    return {store._key: {name: of(name, store[name]) for name in store} for store in stores}


def _drop_listed_differences(batch: Any, options: Options) -> None:
    """docs/reference/pyg.md lists these."""
    sampling = options.get("neg_sampling")
    is_fraction = sampling is not None and sampling.amount != math.ceil(sampling.amount)
    for store in batch.node_stores:
        if options["subgraph_type"] == "induced" or "directed" in options:
            del store.num_sampled_nodes
        if is_fraction:
            del store.batch


def _compare_batches(
    found: list[Any], expected: list[Any], options: Options, is_chance: bool
) -> None:
    for batch in found + expected:
        _drop_listed_differences(batch, options)
    if is_chance:
        found, expected = list(map(_outline, found)), list(map(_outline, expected))
    assert_same(found, expected, "the batches")
    if not is_chance and isinstance(options["data"], Data | HeteroData):
        assert_same(repr(found), repr(expected), "the batches' text")


def _compare_loaders(found: Any, expected: Any) -> None:
    assert isinstance(found, type(expected))
    assert_same((repr(found), len(found)), (repr(expected), len(expected)))
    assert_same(len(iter(found)), len(iter(expected)))
    for name in ["dataset", "batch_size", "drop_last", "num_workers", "filter_per_worker"]:
        assert_same(getattr(found, name), getattr(expected, name), name)
    assert type(found.sampler) is type(expected.sampler)


def _batches(draw: random.Random, loader: Any) -> list[Any]:
    """An epoch's, from the loader or from a copy of it, and one for indices."""
    loader = draw.choice([copy.copy, copy.deepcopy, lambda one: pickle.loads(pickle.dumps(one))])(
        loader
    )
    torch.manual_seed(draw.randrange(99))
    indices = draw.sample(loader.dataset, min(len(loader.dataset), 3))
    return [*loader, loader(draw.choice([indices, torch.tensor(indices)]))]


def _loaders(name: str, options: Options, ordering: Callable[[], Options]) -> list[Any]:
    """Covey's and PyG's. pyg-lib cannot read an EdgeIndex, so PyG gets its plain tensor."""
    plain = options["data"]
    if isinstance(plain, Data | HeteroData):
        plain = copy.copy(plain).apply(lambda one: getattr(one, "as_tensor", lambda: one)())
    options = options | {"neighbor_sampler": options.get("neighbor_sampler", lambda _: None)(plain)}
    sides = [(ours, options), (theirs, options | {"data": plain})]
    return [getattr(side, name)(**own, **ordering()) for side, own in sides]


def _pair_of(draw: random.Random) -> list[random.Random]:
    seed = draw.random()
    return [random.Random(seed), random.Random(seed)]


def node_loader(draw: random.Random) -> None:
    graph = random_graph(draw)
    options, is_chance = _sampling(draw, graph)
    name, count = draw.choice(list(graph.counts.items()))
    some = torch.randperm(count)[: draw.randint(1, count)]
    forms: list[Any] = [some, torch.isin(torch.arange(count), some)]
    if graph.is_typed or graph.form != "stores":
        forms += [None, some.tolist(), some.numpy(), range(len(some))]
    nodes = draw.choice(forms)
    count = count if nodes is None else len(some)
    named: list[Any] = [(name, nodes), [name, nodes]] * (
        nodes is not None or graph.form != "stores"
    )
    named += [name] * (nodes is None)
    options |= {"data": graph.given, "input_nodes": draw.choice(named) if graph.is_typed else nodes}
    if graph.times == "edges" or (graph.times and draw.random() < 0.5):
        options["input_time"] = torch.randint(10, [count])
    if nodes is not None and draw.random() < 0.1:
        options["input_id"] = torch.arange(count) + 50
    if not (is_chance or graph.times) and draw.random() < 0.1:
        shared = {key: options[key] for key in ["num_neighbors", "disjoint"]}
        options["neighbor_sampler"] = functools.partial(NeighborSampler, **shared)
    ordering = _ordering(draw, count, may_repeat=options["disjoint"] or bool(graph.times))
    loaders = _loaders("NeighborLoader", options, ordering)
    _compare_loaders(*loaders)
    found, expected = map(_batches, _pair_of(draw), loaders)
    _compare_batches(found, expected, options, is_chance)


class Replayed(NegativeSampling):  # type: ignore[misc]
    """Gives PyG the negatives that Covey drew. Where PyG asks for more, it gets the earliest node,
    which is valid if any is."""

    def replay(self, lists: list[Tensor], earliest: list[int]) -> None:
        self.lists, self.earliest, self.endpoint = lists, earliest, ""

    def sample(self, count: int, endpoint: str, num_nodes: int | None = None) -> Tensor:
        drawn = torch.full([count], self.earliest[endpoint == "dst"])
        if self.endpoint != endpoint:
            own = self.lists[endpoint == "dst"]
            drawn[: len(own)] = own
        self.endpoint = endpoint
        return drawn


def _negatives(batch: Any, edge_type: Any, is_disjoint: bool) -> list[Tensor]:
    """A batch's, as nodes of the graph, in the order in which PyG draws them."""
    is_typed = isinstance(batch, HeteroData)
    seeds, *ends = (batch[key] if is_typed else batch for key in [edge_type, *edge_type[::2]])
    if "dst_neg_index" in ends[1]:
        local = ends[1].dst_neg_index
        places = [local[:0].flatten(), (local.t() if is_disjoint else local).flatten()]
    else:
        places = list(seeds.edge_label_index[:, len(seeds.input_id) :])
    return [end.n_id[own].long() % 100 for end, own in zip(ends, places, strict=True)]


def _earliest(graph: Graph, name: str) -> int:
    if graph.times != "nodes":
        return 0
    if graph.form == "stores":
        times = graph.given[0].get_tensor(name if graph.is_typed else None, "time", None)
        return int(times.argmin())
    return int((graph.given[name] if graph.is_typed else graph.given).time.argmin())


def _seed_edges(draw: random.Random, graph: Graph) -> tuple[Any, Any, int]:
    """The edge type, edge_label_index, and the number of seed edges."""
    # pyg-lib reads out of bounds for seeds of a type that no edge leads to.
    reached = [key[2] for key in graph.edges]
    edge_type = draw.choice([key for key in graph.edges if key[0] in reached])
    is_plain = graph.form != "stores"
    has_default = graph.form != "adj_t" and (is_plain or graph.is_typed)
    if has_default and draw.random() < 0.3:
        edges, count = None, graph.edges[edge_type].shape[1]
    else:
        if graph.is_typed and is_plain and draw.random() < 0.2:
            edge_type = (draw.choice(reached), "new", edge_type[2])
        count = draw.randint(1, 12)
        edges = torch.stack([torch.randint(graph.counts[end], [count]) for end in edge_type[::2]])
    if not graph.is_typed:
        return edge_type, edges if is_plain else (None, edges), count
    is_alone = [key for key in graph.edges if key[::2] == edge_type[::2]] == [edge_type]
    name = edge_type[::2] if is_plain and is_alone and draw.random() < 0.5 else edge_type
    return edge_type, name if edges is None and draw.random() < 0.5 else (name, edges), count


def link_loader(draw: random.Random) -> None:
    graph = random_graph(draw)
    options, is_chance = _sampling(draw, graph)
    edge_type, edges, count = _seed_edges(draw, graph)
    options |= {"data": graph.given, "edge_label_index": edges}
    if graph.times:
        options["edge_label_time"] = torch.randint(10, [count])
    mode = draw.choice([None, "binary", "triplet"])
    if mode != "triplet" and draw.random() < 0.6:
        labels = [torch.randint(3, [count]), torch.rand(count, 2), torch.rand(count) < 0.5]
        options["edge_label"] = draw.choice(labels)
    amount = draw.choice([1, 2, 3] + [0.5, 1.5] * (mode == "binary"))
    weights = [draw.choice([None, torch.rand(graph.counts[end])]) for end in edge_type[::2]]
    forms: list[Options] = [{"neg_sampling": {"mode": mode, "amount": amount}}]
    forms += [{"neg_sampling": NegativeSampling(mode or "binary", amount, *weights)}]
    forms += [{"neg_sampling": mode}] * (amount == 1)
    forms += [{"neg_sampling_ratio": amount}] * (mode == "binary")
    negatives = draw.choice(forms) if mode else {}
    ordering = _ordering(draw, count, may_repeat=True)
    made = _loaders("LinkNeighborLoader", options | negatives, ordering)
    _compare_loaders(*made)
    assert_same(repr(made[0].neg_sampling), repr(made[1].neg_sampling))
    draws = _pair_of(draw)
    found = _batches(draws[0], made[0])
    if mode is None:
        _compare_batches(found, _batches(draws[1], made[1]), options, is_chance)
        return
    options["neg_sampling"] = made[1].neg_sampling = Replayed(mode, amount)
    earliest, expected = [_earliest(graph, name) for name in edge_type[::2]], []
    for batch in found:
        is_disjoint = options["disjoint"] or bool(graph.times)
        made[1].neg_sampling.replay(_negatives(batch, edge_type, is_disjoint), earliest)
        expected.append(made[1]((batch[edge_type] if graph.is_typed else batch).input_id))
    _compare_batches(found, expected, options, is_chance)


def frequencies(draw: random.Random) -> None:
    """How often each neighbour of a node, and each negative, is drawn for 4,000 seeds."""
    seeds, degree = 4000, draw.randint(3, 9)
    data = Data(num_nodes=degree + 1, edge_weight=torch.rand(degree) + 0.1)
    data.edge_index = torch.stack(
        [torch.arange(degree) + 1, torch.zeros(degree, dtype=torch.int64)]
    )
    data.time = torch.cat([torch.zeros(1, dtype=torch.int64), torch.randperm(degree)])
    timed = {"time_attr": "time", "edge_label_time": torch.full([seeds], degree - 2)}
    modes: list[Options] = [{}, {"weight_attr": "edge_weight"}, timed]
    options = draw.choice([*modes, timed | {"temporal_strategy": "last"}])
    weights = [draw.choice([None, torch.rand(degree + 1) + 0.5]) for _ in range(2)]
    options |= {"replace": draw.random() < 0.5, "num_neighbors": [draw.randint(1, 2)]}
    options |= {"neg_sampling": NegativeSampling("binary", 1, *weights), "disjoint": True}
    options |= {"edge_label_index": torch.zeros(2, seeds, dtype=torch.int64), "batch_size": seeds}
    tallies = []
    for side in (ours, theirs):
        batch = next(iter(side.LinkNeighborLoader(data, **options)))
        sources, targets = batch.n_id[batch.edge_label_index[:, seeds:]]
        drawn = {"edge": batch.e_id[batch.edge_index[1] < seeds]}
        # With times, PyG draws again a few times, and then takes the earliest node.
        if "time_attr" not in options:
            drawn |= {"source": sources, "target": targets}
        tallies.append(Counter((name, one) for name, ids in drawn.items() for one in ids.tolist()))
    for key in tallies[0] | tallies[1]:
        found, expected = (tally[key] for tally in tallies)
        assert abs(found - expected) < 5 * math.sqrt(found + expected), (
            f"{key}: {found}, {expected}"
        )
