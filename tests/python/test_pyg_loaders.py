"""What a PyG script can see of the loaders, on one worker. bench/graph/compare_pyg.py holds them
against PyG itself."""

import copy
import pickle
import random

import numpy as np
import pytest
import torch
import torch_geometric.loader
from loader_batches import RATED, RATES, plain, typed
from torch import tensor
from torch.testing import assert_close
from torch.utils.data import DataLoader, DistributedSampler
from torch_geometric import EdgeIndex
from torch_geometric.data import Data, HeteroData
from torch_geometric.loader import ImbalancedSampler, ZipLoader
from torch_geometric.nn import GraphSAGE
from torch_geometric.sampler import BaseSampler, NumNeighbors, SamplerOutput
from torch_geometric.testing import MyFeatureStore, MyGraphStore
from torch_geometric.utils import to_edge_index, to_torch_sparse_tensor

import covey
from covey.pyg import LinkNeighborLoader, NeighborLoader, write_graph

both_loaders = pytest.mark.parametrize("kind", [NeighborLoader, LinkNeighborLoader])


@pytest.fixture(autouse=True)
def plain_program(monkeypatch):
    """Earlier tests in this process have made states."""
    monkeypatch.setattr(covey.init(), "_must_repeat", False)


def test_once_there_is_a_state_a_loop_leaves_pytorchs_generator_alone():
    data = Data(edge_index=torch.tensor([[0, 1], [1, 2]]), num_nodes=3)
    loader = NeighborLoader(data, [1], shuffle=True, drop_last=None)
    covey.State()
    before = torch.get_rng_state()
    assert len(list(loader)) == 3 and torch.equal(torch.get_rng_state(), before)


def served(loader):
    return [(batch.input_id.tolist(), batch.e_id.tolist()) for batch in loader]


def assert_same_batches(found, expected, names=None):
    for pair in zip(found, expected, strict=True):
        dicts = [{name: batch[name] for name in names or pair[1].keys()} for batch in pair]
        assert_close(*dicts)


def test_they_are_pygs_loaders():
    data = plain()
    nodes = NeighborLoader(data, [3], torch.arange(61) < 25, batch_size=8, num_workers=2)
    links = LinkNeighborLoader(data, [3], data.edge_index[:, :30], batch_size=8, drop_last=True)
    assert isinstance(nodes, torch_geometric.loader.NeighborLoader)
    assert isinstance(links, torch_geometric.loader.LinkNeighborLoader)
    assert (repr(nodes), repr(links)) == ("NeighborLoader()", "LinkNeighborLoader()")
    assert (len(nodes.dataset), len(links.dataset)) == (25, 30)
    assert (len(nodes), len(iter(nodes)), len(links)) == (4, 4, 3)
    assert (nodes.num_workers, nodes.batch_size, nodes.data) == (2, 8, data)
    assert len(nodes.node_sampler.num_neighbors) == len(links.link_sampler.num_neighbors) == 1


@both_loaders
@pytest.mark.parametrize("filter_per_worker", [None, False])
def test_a_call_gives_the_batch_of_those_indices(kind, filter_per_worker):
    loader = kind(plain(), [-1], batch_size=3, filter_per_worker=filter_per_worker)
    first = next(iter(loader))
    assert_same_batches([loader([0, 1, 2]), loader(torch.arange(3))], [first, first])


def test_pygs_own_tools_take_a_loader():
    data, model = plain(), GraphSAGE(5, 8, num_layers=2, out_channels=3).eval()
    loader = NeighborLoader(data, [-1], batch_size=16)
    assert_close(model.inference(loader), model(data.x, data.edge_index).detach())
    links = LinkNeighborLoader(data, [-1], batch_size=16)
    assert_same_batches(
        next(iter(ZipLoader([loader, links], batch_size=2))), [loader([0, 1]), links([0, 1])]
    )


@both_loaders
def test_pytorchs_seed_selects_the_order_and_the_draws(kind):
    def epochs(seed, loader):
        torch.manual_seed(seed)
        return [served(loader), served(loader)]

    data = plain()
    loader = kind(data, [2], batch_size=50, shuffle=True)
    first = epochs(1, loader)
    assert first == epochs(1, loader) == epochs(1, kind(data, [2], batch_size=50, shuffle=True))
    assert first[0] != first[1] and first != epochs(2, loader)
    torch.manual_seed(1)
    order = DataLoader(loader.dataset, batch_size=50, shuffle=True)
    assert [seeds for seeds, _ in first[0]] == [ids.tolist() for ids in order]
    own = [kind(data, [2], batch_size=50, shuffle=True, seed=7) for _ in range(2)]
    assert epochs(1, own[0]) == epochs(2, own[1])


def test_another_default_device_changes_no_batch():
    loader = NeighborLoader(plain(), [2], batch_size=30, shuffle=True)
    torch.manual_seed(1)
    with torch.device("meta"):
        found = served(loader)
    torch.manual_seed(1)
    assert found == served(loader)


def test_a_generator_selects_the_order():
    def order(seed, kind, *arguments):
        generator = torch.Generator().manual_seed(seed)
        (batch,) = kind(*arguments, batch_size=61, shuffle=True, generator=generator)
        return getattr(batch, "input_id", batch).tolist()

    found = order(1, NeighborLoader, plain(), [2])
    assert found == order(1, DataLoader, range(61)) != order(2, NeighborLoader, plain(), [2])


def test_after_a_step_with_slices_a_loop_draws_nothing_from_pytorch():
    """Otherwise a lone worker would evaluate on other samples than several do."""
    data = plain()
    list(next(NeighborLoader(data, [2], batch_size=8, slices=2).steps()))
    before = torch.get_rng_state()
    found = served(NeighborLoader(data, [2], batch_size=61, shuffle=True))
    assert found == served(NeighborLoader(data, [2], batch_size=61, shuffle=True, seed=0))
    assert_close(torch.get_rng_state(), before)


def test_a_state_of_other_seeds_is_refused():
    saved = NeighborLoader(plain(), [2], seed=1).state_dict()
    for options, message in [
        ({"seed": 2}, "seed was 1 and is now 2"),
        ({"input_nodes": [3]}, "samples was 61 and is now 1"),
        ({"sampler": [3]}, "had no sampler"),
    ]:
        with pytest.raises(covey.ArgumentError, match=message):
            NeighborLoader(plain(), [2], **options).load_state_dict(saved)


def test_pygs_imbalanced_sampler_evens_the_classes():
    data = Data(
        edge_index=plain().edge_index, y=(torch.arange(500) % 10 == 0).long(), num_nodes=500
    )
    mask = torch.arange(500) >= 100
    sampler = ImbalancedSampler(data, input_nodes=mask)
    loader = NeighborLoader(data, [3], mask, batch_size=50, sampler=sampler)
    seeds = torch.cat([batch.n_id[: batch.batch_size] for batch in loader])
    assert len(seeds) == 400 and mask[seeds].all() and 0.4 < data.y[seeds].float().mean() < 0.6


def test_a_sampler_may_be_endless_but_not_wrong():
    endless = iter(NeighborLoader(plain(), [2], sampler=iter(lambda: 7, None), batch_size=2))
    assert next(endless).input_id.tolist() == [7, 7]
    with pytest.raises(covey.RangeError, match="the sampler gave 61, and there are 61 seeds"):
        list(NeighborLoader(plain(), [2], sampler=[61]))
    with pytest.raises(covey.ArgumentError, match="a DistributedSampler would leave seeds out"):
        NeighborLoader(plain(), [2], sampler=DistributedSampler(range(61), 2, 0))


@both_loaders
@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_copy_goes_on_as_the_loader_does(kind, duplicate, tmp_path):
    write_graph(tmp_path / "g", Data(x=plain().x, edge_index=plain().edge_index))
    for graph in [plain(), covey.Graph(tmp_path / "g")]:
        loader = kind(graph, [2], batch_size=50, shuffle=True, slices=2)
        loader.load_state_dict(loader.state_dict() | {"epoch": 3, "cursor": 50})
        found, expected = (
            [served(step) for step in one.steps()] for one in [duplicate(loader), loader]
        )
        assert found == expected and len(found) == len(loader) - 1


def test_changes_between_batches_and_loops_are_seen():
    data = plain()
    loader = NeighborLoader(data, [1], batch_size=20)
    for batch in loader:
        assert_close(batch.x, data.x[batch.n_id])
        data.x += 1
    del loader.data.x
    loader.data.num_nodes, loader.node_sampler.num_neighbors = 61, [-1, 0]
    batches = list(loader)
    assert sum(batch.num_sampled_edges[0] for batch in batches) == 400 and "x" not in batches[0]


def test_a_given_sampler_draws_the_same_after_a_resume():
    class AnyNode(BaseSampler):
        def sample_from_nodes(self, index):
            nodes = torch.cat([index.node, torch.randint(61, [1])])
            return SamplerOutput(
                nodes, tensor([1]), tensor([0]), tensor([2]), metadata=(index.input_id, None)
            )

        sample_from_edges = None
        edge_permutation = tensor([7, 8, 9])

    data = plain()
    found, again = (
        list(NeighborLoader(data, [], range(9), neighbor_sampler=AnyNode(), seed=1)) for _ in "ab"
    )
    assert_same_batches(found, again)
    assert len({int(batch.n_id[1]) for batch in found}) > 1
    assert_close(found[0].x, data.x[found[0].n_id])
    assert_close(found[0].edge_attr, data.edge_attr[[9]])
    shared = NeighborLoader(data, [-1]).node_sampler
    assert_same_batches(
        [NeighborLoader(data, [], neighbor_sampler=shared)([5])], [NeighborLoader(data, [-1])([5])]
    )


@pytest.mark.parametrize("name", [("user", "film"), ["user", "rates", "film"], ("rates",), "rates"])
def test_every_way_to_name_an_edge_type(name):
    key = tuple(name) if isinstance(name, list) else name
    batch = LinkNeighborLoader(typed(), {key: [1], "film__rev_rates__user": [2]}, name)([0])
    assert (batch[RATES].num_sampled_edges, batch[RATED].num_sampled_edges) == ([1], [2])
    batch = LinkNeighborLoader(typed(), NumNeighbors({RATES: [1]}, [2]), (name, None))([0])
    assert (batch[RATES].num_sampled_edges, batch[RATED].num_sampled_edges) == ([1], [2])


def test_graphs_without_edges_and_samples_without_hops():
    edges = tensor([[3, 1], [1, 2]])
    batch = LinkNeighborLoader(Data(num_nodes=5), [], edges)([0, 1])
    assert batch.n_id.tolist() == [1, 2, 3] and batch.edge_index is None
    assert (batch.num_sampled_nodes, batch.num_sampled_edges) == ([3], [])
    data = HeteroData(paper={"num_nodes": 5})
    batch = LinkNeighborLoader(data, [], (("paper", "paper"), edges))([0, 1])
    assert batch["paper", "to", "paper"].edge_label_index.tolist() == [[2, 0], [0, 1]]
    data["paper"].time = torch.arange(5)
    assert NeighborLoader(data, [2], "paper", time_attr="time")([4])["paper"].time == 4


def test_arrays_become_tensors_and_ids_keep_their_type(tmp_path):
    data = plain()
    expected = NeighborLoader(data, [-1], disjoint=True)([1, 2])
    data.x = np.memmap(tmp_path / "x", np.float32, "w+", shape=(61, 5))
    data.x[:], data.words = plain().x, np.arange(61).astype(str)
    data.edge_index = EdgeIndex(data.edge_index.int())
    batch = NeighborLoader(data, [-1], disjoint=True)([1, 2])
    assert_same_batches([batch], [expected], ["x", "e_id"])
    assert batch.words.tolist() == list(map(str, expected.n_id.tolist()))
    for name in ["n_id", "edge_index", "batch"]:
        assert_close(batch[name], expected[name].int())


@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr, torch.sparse_csc])
@pytest.mark.parametrize("name", ["adj_t", "adj"])
@pytest.mark.filterwarnings("ignore:Sparse")
def test_a_sparse_matrix_gives_a_sparse_matrix(name, layout):
    index = plain().edge_index.unique(dim=1)
    values, turn = 100.0 * index[0] + index[1], [0] * (name == "adj_t")
    data = Data(x=plain().x)
    data[name] = to_torch_sparse_tensor(index.flip(turn), values, (61, 61), layout=layout)
    batch = NeighborLoader(data, [-1])([4, 9])
    ends, found = to_edge_index(batch[name])
    sources, targets = batch.n_id[ends.flip(turn)]
    assert batch[name].layout == layout and batch[name].shape == (batch.num_nodes,) * 2
    assert_close(found, 100.0 * sources + targets)
    assert sorted(found) == sorted(values[torch.isin(index[1], tensor([4, 9]))])


@both_loaders
def test_feature_and_graph_stores(kind):
    class Own(HeteroData):
        pass

    data, features, structure = typed(), MyFeatureStore(), MyGraphStore()
    features.put_tensor(data["film"].x, group_name="film", attr_name="x", index=None)
    for edge_type, size in [(RATES, (20, 30)), (RATED, (30, 20))]:
        ends = tuple(data[edge_type].edge_index)
        structure.put_edge_index(ends, edge_type=edge_type, layout="coo", size=size)
    seeds = "user" if kind is NeighborLoader else RATES
    found = kind((features, structure), [-1, -1], seeds, custom_cls=Own)([0, 5])
    expected = kind(data, [-1, -1], seeds)([0, 5])
    assert type(found) is Own and found["user"].num_nodes == expected["user"].num_nodes
    assert_close(found["film"].x, data["film"].x[found["film"].n_id])
    for edge_type in [RATES, RATED]:
        assert sorted(found[edge_type].e_id) == sorted(expected[edge_type].e_id)


def test_a_bidirectional_edge_has_the_values_of_one_that_joins_its_nodes():
    data = plain()
    batch = NeighborLoader(data, [3, 3], subgraph_type="bidirectional")([0, 1])
    assert batch.is_undirected() and "num_sampled_nodes" not in batch
    ends = [batch.n_id[batch.edge_index], data.edge_index[:, batch.e_id]]
    assert_close(*(one.sort(0).values for one in ends))
    assert_close(batch.edge_attr, data.edge_attr[batch.e_id])


@pytest.mark.parametrize("seed", range(24))
def test_seed_edges_and_negatives_are_laid_out_as_in_pyg(seed):
    draw, data = random.Random(seed), plain()
    count, amount, mode = draw.randint(1, 5), draw.randint(1, 3), draw.choice(["binary", "triplet"])
    sampling, is_disjoint = {"mode": mode, "amount": amount}, seed % 2 == 1
    loader = LinkNeighborLoader(data, [2], neg_sampling=sampling, disjoint=is_disjoint)
    batch = loader(list(range(count)))
    if mode == "triplet":
        assert batch.dst_neg_index.shape == (count, amount)[: 1 + (amount > 1)]
        ends = [
            batch.src_index,
            torch.cat([batch.dst_pos_index, batch.dst_neg_index.t().flatten()]),
        ]
    else:
        ends = list(batch.edge_label_index)
    assert_close(batch.n_id[torch.stack([end[:count] for end in ends])], data.edge_index[:, :count])
    local, seeds = torch.cat(ends), batch.num_sampled_nodes[0]
    if is_disjoint:
        assert_close(local, torch.arange(seeds))
        assert_close(batch.batch[:seeds], local % count)
        assert_close(*batch.batch[batch.edge_index])
    else:
        assert_close(batch.n_id[:seeds], batch.n_id[local].unique())


@pytest.mark.parametrize("time", [None, -1, 2])
def test_negatives_follow_their_weights_among_the_nodes_that_exist(time):
    torch.manual_seed(0)
    data = Data(edge_index=tensor([[0], [1]]), time=tensor([9, 2, 0, 1, 2]), num_nodes=5)
    sampling = {"mode": "binary", "amount": 6000, "dst_weight": tensor([4.0, 1, 0, 3, 2])}
    timing = {} if time is None else {"time_attr": "time", "edge_label_time": [time]}
    batch = LinkNeighborLoader(data, [], neg_sampling=sampling, **timing)([0])
    found = [ids.bincount(minlength=5) / 6000 for ids in batch.n_id[batch.edge_label_index[:, 1:]]]
    expected = {
        None: [[1, 1, 1, 1, 1], [4, 1, 0, 3, 2]],
        -1: [[0, 0, 1, 0, 0]] * 2,
        2: [[0, 1, 1, 1, 1], [0, 1, 0, 3, 2]],
    }
    for shares, weights in zip(found, tensor(expected[time]), strict=True):
        assert_close(shares, weights / weights.sum(), atol=0.025, rtol=0)
        assert (shares[weights == 0] == 0).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"num_neighbors": {RATES: [1], RATED: [1, 1]}}, "hops must be the same"),
        ({"num_neighbors": {("user", "user"): [1]}}, "an edge type of num_neighbors"),
        ({"edge_label_index": ("user", "likes", "film")}, "the edge type is"),
        ({"edge_label_index": (("user", "actor"), [[0], [0]])}, "an end of"),
        ({"edge_label_index": None}, "the edge type is None"),
        ({"time_attr": "time"}, "'edge_label_time' is not set"),
        ({"neg_sampling": {"mode": "binary", "src_weight": torch.ones(30)}}, "src_weight has the"),
        ({"neg_sampling": {"mode": "triplet", "dst_weight": -torch.ones(30)}}, "dst_weight: "),
        ({"neg_sampling": "triplet", "edge_label": torch.ones(200)}, "no edge_label"),
    ],
)
def test_bad_arguments_of_the_link_loader_are_named(arguments, message):
    with pytest.raises(covey.ArgumentError, match=message):
        LinkNeighborLoader(typed(), **{"num_neighbors": [1], "edge_label_index": RATES} | arguments)


@pytest.mark.parametrize("row_bytes", [63, 64, 68, 400, 1030, 2408])
def test_large_batches_that_are_kept_have_their_own_rows(row_bytes):
    """From 8 MiB on, rows of whole words are written past the caches."""
    count = (8 << 20) // row_bytes + 5
    rows = np.random.default_rng(row_bytes).bytes((count + 2) * row_bytes)
    x = torch.frombuffer(bytearray(rows), dtype=torch.uint8).view(-1, row_bytes)
    star = torch.stack([torch.arange(count + 1, 1, -1), torch.zeros(count, dtype=torch.int64)])
    data = Data(x=x, edge_index=torch.cat([star, star.flip(1) + tensor([[0], [1]])], 1))
    for batch in list(NeighborLoader(data, [-1], [0, 1, 0])):
        assert batch.num_nodes == count + 1
        assert torch.equal(batch.x, x[batch.n_id])
