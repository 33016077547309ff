"""Every worker makes as many steps, and each sample is served once."""

import itertools
import random
import tracemalloc

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import covey


def test_any_size_is_served_once_in_equal_steps(group):
    draw = random.Random(0)
    for _ in range(40):
        samples, size = draw.randrange(40), draw.randrange(1, 12)
        drop_last = draw.random() < 0.3
        sampler = covey.BatchSampler(samples, size, seed=draw.randrange(9), drop_last=drop_last)
        batches = list(sampler.indices())
        assert group.allgather(len(batches)).tolist() == [len(sampler)] * group.workers
        served = group.allgather(np.concatenate([np.empty(0, int), *batches])).tolist()
        assert len(served) == len(set(served)) == samples - samples % size * drop_last
        assert set(served) <= set(range(samples))
        assert sampler.epoch == 1


def test_orders_differ_by_epoch_and_by_seed(group):
    first, second = (covey.BatchSampler(300, 300, seed=seed) for seed in range(2))
    orders = [next(iter(list(one.indices()))).tolist() for one in (first, first, second, second)]
    assert len(set(map(tuple, orders))) == 4
    assert group.allgather(next(covey.BatchSampler(9, 9, shuffle=False).indices())).tolist() == [
        *range(9)
    ]


@pytest.mark.parametrize("processes", [0, 2])
@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_batches_that_were_only_prefetched_are_served_again(group, processes):
    dataset = [{"id": i, "name": f"n{i}", "pair": (torch.ones(2), "text")} for i in range(41)]
    sampler = covey.BatchSampler(dataset, 4)
    loader = DataLoader(
        dataset, batch_sampler=sampler, num_workers=processes, persistent_workers=processes > 0
    )
    next(sampler.track(loader))
    state = covey.State(sampler=sampler)
    state.sync()
    committed = []
    for step, batch in enumerate(sampler.track(loader)):
        assert len(batch["name"]) == len(batch["pair"][0]) == len(batch["pair"][1]) == sampler.count
        if step == 3:
            break
        if step == 1:
            state.restore()
            continue
        committed += batch["id"].tolist()
        state.commit()
    state.restore()
    for batch in sampler.track(loader):
        assert batch["pair"][0].shape == (sampler.count, 2) and len(batch["name"]) == sampler.count
        committed += batch["id"].tolist()
    assert sorted(group.allgather(np.array(committed, int))) == list(range(41))


def test_a_loader_that_is_not_tracked_is_refused():
    sampler = covey.BatchSampler(9, 3)
    with pytest.raises(covey.ArgumentError, match=r"sampler\.track"):
        list(DataLoader(range(9), batch_sampler=sampler))
    with pytest.raises(covey.ArgumentError, match="as batch_sampler"):
        sampler.track(DataLoader(range(9)))


def test_memory_does_not_follow_the_number_of_samples():
    tracemalloc.start()
    state = covey.State(sampler=covey.BatchSampler(2**62, 30))
    state.sync()
    assert next(state.sampler.indices()).max() > 2**50
    state.commit()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1 << 20


def test_a_loop_that_ends_with_the_last_batch_ends_the_epoch(group):
    state = covey.State(sampler=covey.BatchSampler(10, 3))
    state.sync()
    for epoch in range(3):
        assert state.sampler.epoch == epoch
        assert len(list(itertools.islice(state.sampler.indices(), 4))) == 4


def test_outside_a_state_a_broken_loop_gives_way_to_a_new_order(group):
    sampler = covey.BatchSampler(1000, 9)
    assert len({tuple(next(sampler.indices())) for _ in range(5)}) == 5
    assert sampler.epoch == 0


def test_an_empty_share_is_empty_along_the_batchs_axis(group):
    sampler = covey.BatchSampler(1, 1)
    collate = torch.nn.utils.rnn.pad_sequence
    loader = DataLoader([torch.ones(5, 3)], batch_sampler=sampler, collate_fn=collate)
    assert next(sampler.track(loader)).shape == (5, sampler.count, 3)


def test_a_sampler_outside_the_state_has_a_newcomers_order_in_a_new_group():
    old, new = (covey.BatchSampler(50, 50) for _ in range(2))
    first = [ids.tolist() for ids in old.indices()]
    old._generation -= 1
    assert [ids.tolist() for ids in old.indices()] == first == [i.tolist() for i in new.indices()]
    assert old.epoch == 2
