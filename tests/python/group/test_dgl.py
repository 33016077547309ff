"""Row partitions, push and pull, through C and through the code for accelerators."""

import pickle

import pytest
import torch
from torch.testing import assert_close

import covey
from covey.dgl import (
    NDArrayPartition,
    ShardedEmbedding,
    sparse_all_to_all_pull,
    sparse_all_to_all_push,
)


def partitions(rows, parts):
    """Each with the owner of every row. The second leaves its first part empty."""
    bounds = torch.tensor([0, *(rows * part // (parts - 1) for part in range(parts - 1)), rows])
    yield NDArrayPartition(rows, parts), torch.arange(rows) % parts
    yield NDArrayPartition(rows, parts, "range", bounds), torch.repeat_interleave(bounds.diff())


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64])
def test_a_partition_maps_ids_both_ways_and_sorts_them_stably(device, dtype):
    ids = torch.tensor([9, 0, 2, 4, 5, 8, 8, 9, 1], dtype=dtype, device=device)
    for partition, owners in partitions(10, 4):
        partition = pickle.loads(pickle.dumps(partition))
        for part in range(4):
            own = partition.get_local_indices(part, device)
            assert own.tolist() == (owners == part).nonzero().view(-1).tolist()
            assert partition.map_to_local(own.to(dtype)).tolist() == list(range(len(own)))
        order, counts = partition.generate_permutation(ids)
        assert order.tolist() == sorted(range(9), key=lambda i: owners[ids[i]])
        assert counts.tolist() == owners[ids.cpu()].bincount(minlength=4).tolist()
        assert order.dtype == partition.map_to_local(ids).dtype == dtype
        with pytest.raises(covey.RangeError):
            partition.map_to_local(ids + 1)
        with pytest.raises(covey.RangeError):
            partition.map_to_global(ids, 1)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.bool, torch.float64])
@pytest.mark.parametrize("shape", [(), (2, 3)])
def test_push_and_pull_equal_plain_indexing(group, device, dtype, shape):
    torch.manual_seed(0)
    table = torch.randint(7, (50, *shape)).to(device, dtype)
    # The second worker gives no ids.
    wanted = [torch.randint(50, [40 * (w != 1)]).int().to(device) for w in range(group.workers)]
    mine = wanted[group.rank]
    for partition, owners in partitions(50, group.workers):
        shard = table[partition.get_local_indices(group.rank, device)]
        assert_close(sparse_all_to_all_pull(mine, shard, partition), table[mine])
        sent = torch.cat(wanted)
        sent = sent[owners.to(device)[sent] == group.rank]
        assert_close(sparse_all_to_all_push(mine, table[mine], partition), (sent, table[sent]))


def test_one_workers_mistake_fails_all_and_the_next_call_works(group, device):
    partition, is_first = NDArrayPartition(6, group.workers), group.rank == 0
    shard = partition.get_local_indices(group.rank, device)
    ids = torch.tensor([5], device=device)
    with pytest.raises(covey.RangeError):
        sparse_all_to_all_pull(ids + is_first, shard, partition)
    with pytest.raises(covey.ArgumentError, match="rows"):
        sparse_all_to_all_pull(ids, shard[is_first:], partition)
    with pytest.raises(covey.ArgumentError, match="rows"):
        sparse_all_to_all_push(ids, shard[: 1 - is_first], partition)
    with pytest.raises(TypeError, match="int32 or int64"):
        sparse_all_to_all_pull(ids.float(), shard, partition)
    assert sparse_all_to_all_pull(ids, shard, partition).tolist() == [5]


def test_a_sharded_embedding_has_the_mean_gradient(group, device):
    torch.manual_seed(0)
    embedding = ShardedEmbedding(10, 3, device=device)
    whole = embedding(torch.arange(10, device=device)).detach().requires_grad_()
    assert len(whole.unique()) == 30
    ids = torch.randint(10, (group.workers, 4, 2)).to(device)
    embedding(ids[group.rank]).sin().sum().backward()
    covey.torch.Averager(embedding).average(1)
    (whole[ids].sin().sum() / group.workers).backward()
    own = embedding.partition.get_local_indices(group.rank, device)
    assert_close(embedding.weight.grad.to_dense(), whole.grad[own])
    with pytest.raises(covey.UnsupportedError, match=r"covey\.torch\.Embedding"):
        covey.State(model=embedding).sync()
