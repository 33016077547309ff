"""BACKEND. Under torchrun, trains on GPU 0 with Horovod's names and then with mixing, and prints
the collectives of torch.distributed that this took. "nccl" leaves the choice to Covey."""

import sys

import torch
import torch.distributed as dist

import covey
import covey.horovod as hvd
import covey.torch

if sys.argv[1] == "gloo":
    dist.init_process_group("gloo")
group = covey.init()
torch.set_default_device("cuda")
torch.manual_seed(group.rank)
model = torch.nn.Linear(1, 1, bias=False)
optimizer = torch.optim.SGD(model.parameters(), lr=1)


def with_horovod():
    hvd.broadcast_parameters(model.state_dict(), 0)
    expected = model.weight.item() - (group.workers - 1) / 2
    averaging = hvd.DistributedOptimizer(torch.optim.SGD(model.parameters(), lr=1))
    model(torch.tensor([float(group.rank)])).backward()
    averaging.step()
    assert (hvd.allgather(model.weight.detach()) - expected).abs().max() < 1e-6
    # The last worker goes on alone, and the others add zeros.
    if group.rank == group.workers - 1:
        assert hvd.allreduce(torch.ones(3), op=hvd.Sum).tolist() == [1, 1, 1]
    assert hvd.join() == group.workers - 1


def with_mixing():
    sampler = covey.BatchSampler(8, 4, shuffle=False)
    averager = covey.torch.Averager(model, sampler, mix=2)
    state = covey.State(model=model, sampler=sampler)
    state.sync()
    expected = model.weight.item() - 1.5 - 5.5
    for ids in sampler.indices():
        optimizer.zero_grad()
        model(torch.tensor(ids[:, None]).float()).mean().backward()
        averager.average()
        optimizer.step()
    state.commit()
    assert abs(model.weight.item() - expected) < 1e-5


def noting(name):
    call = getattr(dist, name)

    def noted(*arguments, **options):
        if any(getattr(one, "is_cuda", False) for one in arguments):
            backend = dist.group.WORLD._get_backend(torch.device("cuda"))
            print(f"{backend.name()}:{name}")
        return call(*arguments, **options)

    setattr(dist, name, noted)


for name in ["broadcast", "all_gather", "all_reduce"]:
    noting(name)
with_horovod()
with_mixing()
