"""pyg-lib's operations. bench/graph/compare_pyg.py holds them against pyg-lib itself."""

import itertools
import random

import pytest
import torch
from torch import tensor

import covey
from covey import pyg

# Node i of 6 has the neighbours i - 1 and i + 1, round a ring.
ROWPTR = torch.arange(0, 13, 2)
COL = tensor([5, 1, 0, 2, 1, 3, 2, 4, 3, 5, 4, 0])


def lists(results):
    return [one.tolist() if torch.is_tensor(one) else one for one in results]


def test_one_hop():
    found = pyg.dist_neighbor_sample(ROWPTR.int(), COL.int(), tensor([2, 3]).int(), -1)
    assert lists(found) == [[2, 3, 1, 3, 2, 4], [4, 5, 6, 7], [2, 4, 6]]
    assert found[0].dtype == found[1].dtype == torch.int32


def test_a_temporal_hop_takes_no_later_node():
    found = pyg.dist_neighbor_sample(ROWPTR, COL, tensor([2, 3]), 2, torch.arange(6), disjoint=True)
    assert lists(found) == [[[0, 2], [1, 3], [0, 1], [1, 2]], [4, 6], [2, 3, 4]]


def test_draws_follow_pytorchs_seed():
    def draw(seed):
        torch.manual_seed(seed)
        return pyg.dist_neighbor_sample(ROWPTR, COL, torch.arange(6), 9, replace=True)[0].tolist()

    assert draw(1) == draw(1) != draw(2)


def test_draws_are_those_of_pyg_lib_under_the_same_seed():
    """The expected edges are what pyg-lib 0.4.0 gives."""
    rowptr, col = tensor([0, 7, 9, 20]), torch.arange(20) % 3
    for replace, expected in [
        (False, [15, 10, 11, 7, 8, 3, 5, 6]),
        (True, [10, 11, 11, 8, 8, 8, 1, 5, 1]),
    ]:
        torch.manual_seed(5)
        _, edges, _ = pyg.dist_neighbor_sample(rowptr, col, tensor([2, 1, 0]), 3, replace=replace)
        assert edges.tolist() == expected


@pytest.mark.parametrize("replace", [False, True])
def test_draws_are_uniform_at_a_degree_of_40000(replace):
    """pyg-lib draws the first 25,536 twice as often as the others."""
    torch.manual_seed(0)
    rowptr, col = tensor([0, 40000]), torch.zeros(40000, dtype=torch.int64)
    _, edges, _ = pyg.dist_neighbor_sample(rowptr, col, col[:5000], 20, replace=replace)
    assert replace or (edges.view(-1, 20).sort().values.diff() > 0).all()
    assert (((edges // 1000).bincount() - 2500) ** 2 / 2500).sum() < 80  # 39 degrees of freedom


def test_replacement_among_the_last_neighbours():
    torch.manual_seed(0)
    _, edges, starts = pyg.dist_neighbor_sample(
        tensor([0, 5]), tensor([0] * 5), tensor([0] * 40), 2, None, tensor([4, 1, 9, 3, 2]),
        tensor([5] * 40), replace=True, disjoint=True, temporal_strategy="last",
    )  # fmt: skip
    assert set(map(tuple, edges.view(40, 2).tolist())) == {(0, 0), (0, 3), (3, 0), (3, 3)}
    assert starts == list(range(40, 121, 2))


def test_merge_reads_only_what_the_offsets_span():
    nodes, edges = tensor([9, 9, 9, 4, 5, 6, 9]).short(), tensor([14, 15, 16, 9]).short()
    found = pyg.merge_sampler_outputs([nodes], [edges], [[3, 4, 6]], [0, 0], [1, 0], 1, -1)
    assert lists(found) == [[5, 6, 4], [15, 16, 14], None, [2, 1]]
    assert found[0].dtype == torch.int16


def test_merge_goes_by_the_frontier():
    nodes = [tensor([2, 7, 8]), tensor([0, 1, 4, 5, 6]), tensor([], dtype=torch.int64)]
    edges = [tensor([17, 18]), tensor([14, 15, 16]), nodes[2]]
    found = pyg.merge_sampler_outputs(
        nodes, edges, [[1, 3], [2, 4, 5], []], [1, 0, 1], [1, 0, 0], 3, 2, tensor([5, 6, 7]), True
    )
    assert lists(found) == [[6, 7, 8, 4, 5], [16, 17, 18, 14, 15], [5, 6, 6, 7, 7], [1, 2, 2]]


def test_relabel():
    arguments = (tensor([2, 3]), tensor([1, 3, 2, 4]), [2, 2], 6)
    assert lists(pyg.relabel_neighborhood(*arguments)) == [[0, 0, 1, 1], [2, 1, 0, 3]]
    assert lists(pyg.relabel_neighborhood(*arguments, csc=True)) == [[2, 1, 0, 3], [0, 0, 1, 1]]


def typed_arguments():
    kinds = [("a", "to", "b"), ("b", "to", "a")]
    sampled = {"a": tensor([4, 1, 1]), "b": tensor([7, 3])}
    counts = {"a__to__b": [[2], []], "b__to__a": [[], [2, 1]]}
    return [["b", "a"], kinds, {"a": tensor([4])}, sampled, counts, {"a": 5, "b": 8}]


def test_relabel_with_types():
    rows, columns = pyg.hetero_relabel_neighborhood(*typed_arguments())
    assert lists(rows.values()) == [[0, 0], [0, 0, 1]]
    assert lists(columns.values()) == [[0, 1], [0, 1, 1]]


@pytest.mark.parametrize("seed", range(20))
def test_a_types_counts_belong_to_its_nodes_in_turn_wherever_the_lists_are_cut(seed):
    draw = random.Random(seed)
    counts = [draw.randrange(3) for _ in range(8)]
    cuts = [0, *sorted(draw.choices(range(9), k=3)), 8]
    seeds, sampled = tensor([5, 1, 8]), tensor(draw.choices(range(9), k=sum(counts) + 1))
    cut = {"n__e__n": [counts[a:b] for a, b in itertools.pairwise(cuts)]}
    found = pyg.hetero_relabel_neighborhood(
        ["n"], [("n", "e", "n")], {"n": seeds}, {"n": sampled}, cut, {"n": 9}, csc=seed % 2
    )
    known = list(dict.fromkeys(seeds.tolist() + sampled.tolist()))
    rows = [node for node, count in enumerate(counts) for _ in range(count)]
    expected = [rows, [known.index(node) for node in sampled[:-1]]][:: -1 if seed % 2 else 1]
    assert [end["n__e__n"].tolist() for end in found] == expected
    large = pyg.relabel_neighborhood(seeds << 40, sampled << 40, counts, 9 << 40, csc=seed % 2)
    assert lists(large) == expected


def spoiled(draw, value):
    if isinstance(value, dict) and value and draw.random() < 0.8:
        key = draw.choice(list(value))
        return value | {key: spoiled(draw, value[key])}
    if isinstance(value, list) and value and draw.random() < 0.7:
        at = draw.randrange(len(value))
        return [*value[:at], spoiled(draw, value[at]), *value[at + 1 :]]
    if torch.is_tensor(value) and draw.random() < 0.8:
        return draw.choice(
            [value[1:], -value, value * 2**40, value[None], value.flip(0), value / 2]
        )
    return draw.choice([None, -1, 0, 3, 2**62, 2**70, "a", [], [[]], 1.5])


def test_spoiled_arguments_raise_and_never_crash():
    draw = random.Random(0)
    seeds, hop = tensor([2, 3]), [[tensor([2, 7, 8])], [tensor([17, 18])], [[1, 3]]]
    calls = [
        (pyg.dist_neighbor_sample, [ROWPTR, COL, seeds, 1, ROWPTR, COL, seeds, COL, 0, 0, 1, 1]),
        (pyg.merge_sampler_outputs, [*hop, [0], [0], 1, 2, tensor([0]), True]),
        (pyg.relabel_neighborhood, [seeds, COL[:4], [2, 2], 6, tensor([0, 0, 1, 1]), False, True]),
        (pyg.hetero_relabel_neighborhood, typed_arguments()),
    ]
    refusals = 0
    for call, arguments in calls * 500:
        try:
            call(*spoil_one(draw, arguments))
        except (covey.CoveyError, TypeError, ValueError, KeyError, AttributeError):
            refusals += 1
    assert 1000 < refusals < 2000


def spoil_one(draw, arguments):
    at = draw.randrange(len(arguments))
    return [*arguments[:at], spoiled(draw, arguments[at]), *arguments[at + 1 :]]


def test_an_id_outside_the_graph_is_a_range_error():
    with pytest.raises(covey.RangeError):
        pyg.dist_neighbor_sample(ROWPTR, COL, tensor([6]), 1)
