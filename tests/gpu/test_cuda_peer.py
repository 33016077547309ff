"""The sampler of the benchmark's peer does the whole job. It runs on a GPU if there is one."""

import itertools
from collections import Counter

import torch

from bench.peers import pyg_gpu as peer


def test_every_set_of_neighbours_is_as_likely():
    torch.manual_seed(0)
    degrees = torch.full([20000], 5, device=peer.DEVICE)
    picks = peer.draw_places(degrees, torch.arange(3, device=peer.DEVICE))
    counts = Counter(map(tuple, picks.T.sort().values.tolist()))
    assert set(counts) == set(itertools.combinations(range(5), 3))
    assert all(abs(count - 2000) < 200 for count in counts.values())


def test_a_sample_has_distinct_nodes_and_each_ones_share_of_its_edges():
    torch.manual_seed(0)
    lists = [torch.randperm(3000)[: node % 23].tolist() for node in range(3000)]
    offsets = torch.tensor([0, *itertools.accumulate(map(len, lists))], device=peer.DEVICE)
    sampler = peer.Sampler(offsets, torch.tensor([*itertools.chain(*lists)], device=peer.DEVICE))
    for seeds in torch.arange(20, device=peer.DEVICE).view(2, 10):
        peer.now()  # the sampler's stream must find its inputs ready
        sample = sampler.sample(seeds)
        nodes, found = sample.nodes.tolist(), [[] for _ in sample.nodes]
        assert len(set(nodes)) == len(nodes) and nodes[:10] == seeds.tolist()
        for source, target in sample.edges.T.tolist():
            found[target].append(nodes[source])
        hops = zip(itertools.pairwise([0, *sample.node_ends]), [*peer.FANOUTS, 0], strict=True)
        for (first, end), fanout in hops:
            for node, sources in zip(nodes[first:end], found[first:end], strict=True):
                assert len(set(sources) & set(lists[node])) == len(sources)
                assert len(sources) == min(fanout, len(lists[node]))
