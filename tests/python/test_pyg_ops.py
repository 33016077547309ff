"""pyg-lib's operations. bench/graph/compare_pyg.py holds them against pyg-lib itself."""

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
