"""Tensors on the CPU give the same results whatever PyTorch's default device is."""

import torch

import covey.horovod as hvd
from covey.dgl import ShardedEmbedding
from covey.torch._mixing import Mixing


def test_collectives_ignore_the_default_device(group):
    ones, ids = torch.ones(1000, dtype=torch.bfloat16), torch.arange(3)
    weight = torch.nn.Parameter(torch.zeros(2))
    weight.grad = torch.ones(2)
    optimizer = hvd.DistributedOptimizer(torch.optim.SGD([weight], lr=1))
    with torch.device("meta"):
        total = hvd.allreduce(ones, op=hvd.Sum)
        optimizer.step(lambda: 1.0)
        Mixing(group, [weight], 2)._level()
        rows = ShardedEmbedding(9, 2, device="cpu")
        rows(ids).sum().backward()
    assert total.tolist() == [group.workers] * 1000
    assert weight.tolist() == [-1, -1]
    assert rows.weight.grad.device.type == "cpu"
