"""Batches against the whole graph, from memory and from a stored graph that the workers share."""

import itertools

import numpy as np
import pytest
import torch
from loader_batches import RATED, RATES, assert_same_epoch, plain, typed, use_stand_in
from torch.testing import assert_close
from torch.utils.data import SubsetRandomSampler, WeightedRandomSampler
from torch_geometric.data import Data, HeteroData
from torch_geometric.nn import GraphSAGE
from torch_geometric.sampler import NumNeighbors

import covey
from covey.pyg import LinkNeighborLoader, NeighborLoader, write_graph


@pytest.fixture(params=["in memory", "stored"])
def source(request, group, shared_path):
    def make(data):
        if request.param == "in memory":
            return data
        if group.rank == 0:
            weights = "weight" if "weight" in data else None
            write_graph(shared_path / "g", data, time_attr="time", weight_attr=weights, parts=5)
        group.barrier()
        return covey.Graph(shared_path / "g")

    return make


def check_is_part_of(batch, data):
    assert type(batch) is type(data)
    assert batch.validate()
    for name in ["x", "y", "time", "edge_attr"] if isinstance(data, Data) else []:
        assert_close(batch[name], data[name][batch.e_id if name == "edge_attr" else batch.n_id])
    for kind in data.edge_types if isinstance(data, HeteroData) else [None]:
        edges, whole = (batch[kind], data[kind]) if kind else (batch, data)
        ends = [batch[name] for name in kind[::2]] if kind else [batch, batch]
        found = [nodes.n_id[row] for nodes, row in zip(ends, edges.edge_index, strict=True)]
        assert_close(torch.stack(found), whole.edge_index[:, edges.e_id])


def everyones(group, tensors):
    return sorted(group.allgather(torch.cat(tensors)).tolist())


@pytest.mark.parametrize(
    "mode",
    [
        {},
        {"replace": True},
        {"disjoint": True},
        {"weight_attr": "weight"},
        {"subgraph_type": "induced"},
        {"time_attr": "time"},
        {"time_attr": "time", "temporal_strategy": "last", "input_time": torch.arange(31) % 9},
    ],
    ids=lambda mode: "-".join(mode),
)
def test_a_node_loader_serves_each_seed_once_in_every_mode(group, source, mode):
    data, mask, seeds = plain(), torch.arange(61) % 2 == 0, []
    loader = NeighborLoader(source(data), [3, 2], mask, batch_size=10, shuffle=True, **mode)
    batches = list(loader)
    assert len(batches) == len(loader) == 4
    for batch in batches:
        check_is_part_of(batch, data)
        seeds.append(batch.n_id[: batch.batch_size])
        assert_close(batch.input_id, seeds[-1])
        assert sum(batch.num_sampled_nodes) == batch.num_nodes
        degrees = data.edge_index[1].bincount(minlength=61)[seeds[-1]]
        drawn = batch.edge_index[1].bincount(minlength=batch.batch_size)[: batch.batch_size]
        if not mode or "disjoint" in mode:
            assert_close(drawn, degrees.clamp(max=3))
            assert batch.num_sampled_edges[0] == drawn.sum()
        if "replace" in mode:
            assert_close(drawn, 3 * (degrees > 0))
        if "weight_attr" in mode:
            assert (data.weight[batch.e_id] > 0).all()
        if "subgraph_type" in mode:
            inside = torch.isin(data.edge_index, batch.n_id).all(0)
            assert sorted(batch.e_id.tolist()) == inside.nonzero().view(-1).tolist()
        if "disjoint" in mode or "time_attr" in mode:
            assert_close(*batch.batch[batch.edge_index])
        if "time_attr" in mode:
            limits = batch.get("seed_time", data.time[seeds[-1]])
            assert (batch.time <= limits[batch.batch])[batch.edge_index[0]].all()
        if "input_time" in mode:
            assert_close(batch.seed_time, seeds[-1] // 2 % 9)
    assert everyones(group, seeds) == list(range(0, 61, 2))


def test_bidirectional_edges_go_both_ways_once(source):
    data = typed()
    edges = set(map(tuple, data[RATES].edge_index.t().tolist()))
    for batch in NeighborLoader(
        source(data), [2], "user", subgraph_type="bidirectional", batch_size=9
    ):
        users, films = batch[RATES].edge_index
        ends = torch.stack([batch["user"].n_id[users], batch["film"].n_id[films]], 1)
        assert edges.issuperset(map(tuple, ends.tolist()))
        # The reverse type has its own ids and values, which an added edge would lack.
        assert list(batch[RATES]) == list(batch[RATED]) == ["edge_index"]
        pairs = sorted(batch[RATES].edge_index.t().tolist())
        assert pairs == sorted(batch[RATED].edge_index.flip(0).t().tolist())
        assert len(pairs) == len(set(map(tuple, pairs))) >= batch["user"].batch_size


def test_types_have_their_own_fanouts_and_none_is_absent(source):
    data = typed()
    fanouts = {RATED: [2, 0], RATES: [0, -1]}
    for batch in NeighborLoader(source(data), fanouts, ("user", [4, 7]), batch_size=2):
        check_is_part_of(batch, data)
        assert batch[RATED].num_sampled_edges == [2 * batch["user"].batch_size, 0]
        assert (
            batch[RATES].num_edges
            == torch.isin(data[RATES].edge_index[1], batch["film"].n_id).sum()
        )
        assert batch["user"].num_nodes == len(batch["user"].n_id)
        assert_close(batch["film"].x, data["film"].x[batch["film"].n_id])


@pytest.mark.parametrize("amount", [1, 2, 0.5])
def test_binary_negatives_follow_the_seed_edges_and_see_no_future(group, source, amount):
    data, served = typed(), []
    edges, times = data[RATES].edge_index[:, :41], data[RATES].time[:41] - 1
    loader = LinkNeighborLoader(
        source(data), [3, 3], (RATES, edges), torch.arange(41) % 3, times,
        time_attr="time", neg_sampling_ratio=amount, batch_size=8, shuffle=True,
    )  # fmt: skip
    for batch in loader:
        check_is_part_of(batch, data)
        seeds, count = batch[RATES], loader.count
        served.append(seeds.input_id)
        users, films = seeds.edge_label_index
        found = torch.stack([batch["user"].n_id[users], batch["film"].n_id[films]])
        assert_close(found[:, :count], edges[:, seeds.input_id])
        negatives = [0] * int(np.ceil(count * amount))
        assert seeds.edge_label.tolist() == (seeds.input_id % 3 + 1).tolist() + negatives
        assert_close(batch["film"].batch[films], torch.arange(len(films)) % max(count, 1))
        assert_close(seeds.edge_label_time, times[seeds.input_id][batch["user"].batch[users]])
        limits = times[seeds.input_id][batch["user"].batch[seeds.edge_index[0]]]
        assert (data[RATES].time[seeds.e_id] <= limits).all()
    assert everyones(group, served) == list(range(41))


@pytest.mark.parametrize(("amount", "shape"), [(1, ()), (3, (3,))])
def test_triplets_and_hidden_seed_edges(source, amount, shape):
    data = plain()
    loader = LinkNeighborLoader(
        source(data), [-1], data.edge_index[:, :25], batch_size=12, hide_seed_edges=True,
        neg_sampling={"mode": "triplet", "amount": amount},
    )  # fmt: skip
    for batch in loader:
        check_is_part_of(batch, data)
        ends = batch.n_id[torch.stack([batch.src_index, batch.dst_pos_index])]
        assert_close(ends, data.edge_index[:, batch.input_id])
        assert batch.dst_neg_index.shape == (loader.count, *shape)
        assert not torch.isin(batch.e_id, batch.input_id).any()


def test_a_graph_in_memory_keeps_attributes_of_every_kind(group):
    data = plain()
    data.half, data.flags = data.x.bfloat16().t().contiguous().t(), data.y > 0
    data.names, data.array, data.title = list(map(str, range(61))), np.arange(61), "whole"
    data.learned = torch.rand(61, 2, requires_grad=True)
    loader = NeighborLoader(
        data, [2], batch_size=61, shard=False, num_workers=4, transform=lambda b: (b, b.n_id)
    )
    ((batch, ids),) = loader
    assert batch.batch_size == 61 and batch.title == "whole" and "n_id" not in data
    assert batch.names == list(map(str, batch.array.tolist())) == list(map(str, ids.tolist()))
    for name in ["half", "flags", "learned"]:
        assert_close(batch[name], data[name][ids])
    assert batch.learned.requires_grad
    assert_close(batch.weight, data.weight[batch.e_id])


def test_a_restored_loader_draws_the_same_batches_and_a_new_epoch_others(source):
    loader = NeighborLoader(source(plain()), [2, 2], batch_size=30)
    state = covey.State(loader=loader)
    state.sync()
    next(iter(loader))
    state.commit()
    rest = [batch.e_id.tolist() for batch in loader]
    state.restore()
    assert [batch.e_id.tolist() for batch in loader] == rest
    assert [batch.e_id.tolist() for batch in loader][1:] != rest


def test_a_stored_graphs_seed_edges_are_all_its_edges(group, source):
    data = typed()
    loader = LinkNeighborLoader(source(data), [1], ("user", "film"), batch_size=200, shard=False)
    (batch,) = loader
    users, films = batch[RATES].edge_label_index
    found = torch.stack([batch["user"].n_id[users], batch["film"].n_id[films]])
    assert_close(found, data[RATES].edge_index)


def test_a_changed_sample_gets_the_values_of_its_own_nodes_and_edges(source):
    def reverse_edges(out):
        for ids in (out.row, out.col, out.edge):
            ids.copy_(ids.flip(0))
        return out

    data = plain()
    for batch in NeighborLoader(
        source(data), [2], batch_size=31, transform_sampler_output=reverse_edges
    ):
        check_is_part_of(batch, data)
        assert (batch.edge_index[1].diff() <= 0).all()


ORDERS = {
    "shuffle": lambda rank: {"shuffle": True, "batch_size": 8},
    "generator": lambda rank: {
        "shuffle": True,
        "batch_size": 8,
        "generator": torch.Generator().manual_seed(5 + rank),
    },
    "sampler": lambda rank: {"sampler": SubsetRandomSampler(range(23)), "batch_size": 8},
    "batch_sampler": lambda rank: {"batch_sampler": [range(1), [], range(1, 9), range(9, 23)]},
}


@pytest.mark.parametrize("order", ORDERS)
def test_workers_that_are_seeded_apart_serve_each_seed_once_and_resume(group, order):
    def make():
        return NeighborLoader(data, [2], range(23), **ORDERS[order](group.rank))

    def served(batches):
        return [(batch.input_id.tolist(), batch.e_id.tolist()) for batch in batches]

    data = plain()
    torch.manual_seed(group.rank + 1)
    loader = make()
    assert everyones(group, [batch.input_id for batch in loader]) == list(range(23))
    state = covey.State(loader=loader)
    state.sync()
    first = next(iter(loader))
    saved, rest = loader.state_dict(), list(loader)
    assert everyones(group, [batch.input_id for batch in [first, *rest]]) == list(range(23))
    assert saved["seed"] == (5 if order == "generator" else 1)

    torch.manual_seed(99)
    resumed = make()
    resumed.load_state_dict(saved)
    assert served(itertools.islice(resumed, 2)) == served(rest)
    assert resumed.epoch == loader.epoch == 2
    assert served(resumed) == served(loader)


def test_slices_have_the_batches_of_a_lone_worker(group):
    """With a sampler and weighted negatives. A loader that is not sharded is as if alone."""
    data = plain()
    options = {"sampler": WeightedRandomSampler([1.0, 2, 3] * 9, 24), "seed": 4}
    options["neg_sampling"] = {"mode": "binary", "amount": 2, "dst_weight": torch.rand(61)}
    arguments = (data, [2], data.edge_index[:, :27])
    whole = list(LinkNeighborLoader(*arguments, batch_size=4, shard=False, **options))
    (step,) = itertools.islice(
        LinkNeighborLoader(*arguments, batch_size=24, slices=6, **options).steps(), 1
    )
    own = whole[6 * group.rank // group.workers : 6 * (group.rank + 1) // group.workers]
    for found, expected in zip(step, own, strict=True):
        assert_close(found.to_dict(), expected.to_dict())


@pytest.mark.parametrize("slices", [None, 2, 5])
def test_each_workers_gpu_draws_its_batches_of_the_cpu(source, slices, monkeypatch):
    """The last batch has one seed, so some workers have an empty share or no slice."""
    use_stand_in(monkeypatch)
    graph = source(plain())
    on_cpu, on_gpu = (
        NeighborLoader(
            graph, [3, 2], batch_size=20, shuffle=True, slices=slices, seed=3, device=device
        )
        for device in [None, "cuda"]
    )
    assert_same_epoch(on_gpu, on_cpu)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"input_nodes": [61]}, covey.RangeError, r"input_nodes\[0\] is 61"),
        ({"input_nodes": torch.ones(3, dtype=torch.bool)}, covey.ArgumentError, "shape"),
        ({"input_nodes": [0.5]}, TypeError, "integers"),
        ({"input_time": [1] * 61}, covey.ArgumentError, "needs time_attr"),
        ({"time_attr": "time", "input_time": [1]}, covey.ArgumentError, "shape"),
        ({"time_attr": "when"}, covey.ArgumentError, "does not have"),
        ({"subgraph_type": "all"}, covey.ArgumentError, "use one of"),
        ({"batch_size": 0}, covey.ArgumentError, "batch_size is 0"),
        ({"samples": [1]}, TypeError, "has no argument samples"),
        ({"sampler": [1], "shuffle": True}, ValueError, "mutually exclusive"),
    ],
)
def test_bad_arguments_are_named(arguments, error, message):
    with pytest.raises(error, match=message):
        NeighborLoader(plain(), [2], **arguments)


def test_fanouts_can_be_pygs_own_object(group):
    data = Data(edge_index=torch.tensor([[1, 2, 3], [0, 0, 0]]), num_nodes=4)
    loader = NeighborLoader(data, NumNeighbors([2]), [0], shard=False, worker_init_fn=print)
    assert next(iter(loader)).num_edges == 2


def test_inference_refuses_a_loader_that_serves_only_a_share():
    if covey.init().workers == 1:
        pytest.skip("it takes several workers")
    data = Data(x=torch.ones(3, 2), edge_index=torch.tensor([[0, 1], [1, 2]]))
    model = GraphSAGE(2, 2, 1).eval()
    assert len(model.inference(NeighborLoader(data, [-1], shard=False))) == 3

    class Derived(NeighborLoader):
        def __iter__(self):
            yield from super().__iter__()

    for kind, cache in [(NeighborLoader, False), (NeighborLoader, True), (Derived, False)]:
        with pytest.raises(covey.ArgumentError, match="shard=False"):
            model.inference(kind(data, [-1]), cache=cache)
