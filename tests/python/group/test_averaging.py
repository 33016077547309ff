"""Steps on several workers against the same steps in plain PyTorch."""

import copy

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import covey
from covey.torch import Averager, Embedding


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.words = torch.nn.Embedding(11, 3, sparse=True)
        self.layer = torch.nn.Linear(3, 2).double()
        self.rare = torch.nn.Parameter(torch.ones(()))
        self.unused = torch.nn.Parameter(torch.ones(2))

    def forward(self, ids):
        losses = self.layer(self.words(ids).double()).square().sum(1)
        return (losses + self.rare * (ids == 0) if 0 in ids else losses).mean()


@pytest.mark.parametrize("batch_size", [1, 2, 4, 11])
def test_the_gradient_is_that_of_the_whole_batch(group, device, batch_size):
    torch.manual_seed(0)
    model = Model().to(device)
    whole, sampler = copy.deepcopy(model), covey.BatchSampler(11, batch_size)
    averager = Averager(model, sampler)
    for ids in sampler.indices():
        model.zero_grad()
        whole.zero_grad()
        model(torch.tensor(ids, device=device)).backward()
        averager.average()
        whole(torch.tensor(group.allgather(ids), device=device)).backward()
        assert model.words.weight.grad.is_sparse
        for ours, theirs in zip(model.parameters(), whole.parameters(), strict=True):
            assert (ours.grad is None) == (theirs.grad is None)
            if ours.grad is not None:
                assert_close(ours.grad.to_dense(), theirs.grad.to_dense(), atol=1e-5, rtol=1e-5)


def test_a_count_of_ones_own_weighs_half_precision_too(group):
    model = torch.nn.Linear(1, 1, bias=False).bfloat16()
    model.weight.grad = torch.full_like(model.weight, 1 + group.rank)
    Averager(model).average(count=group.rank + 1)
    counts = range(1, group.workers + 1)
    assert model.weight.grad.item() == pytest.approx(sum(n * n for n in counts) / sum(counts), 0.01)


def test_mixing_keeps_the_weighted_mean_and_a_commit_levels_the_workers(group):
    """The loss is linear, so the gradients do not depend on how far the workers have drifted."""
    model = torch.nn.Linear(1, 1, bias=False).double()
    optimizer, sampler = torch.optim.SGD(model.parameters(), 1), covey.BatchSampler(22, 7)
    averager, state = Averager(model, sampler, mix=2), covey.State(model=model)
    state.sync()
    expected = model.weight.item()
    for ids in sampler.indices():
        optimizer.zero_grad()
        model(torch.tensor(ids[:, None]).double()).mean().backward()
        averager.average()
        optimizer.step()
        expected -= group.allgather(ids).mean()
    assert np.ptp(group.allgather(model.weight.item())) > 0.1 or group.workers == 1
    state.commit()
    assert group.allgather(model.weight.item()) == pytest.approx([expected] * group.workers)


@pytest.mark.parametrize(
    ("name", "kind"),
    [("adam", torch.optim.SparseAdam), ("adagrad", torch.optim.Adagrad), ("sgd", torch.optim.SGD)],
)
@pytest.mark.filterwarnings("ignore:Sparse invariant checks")
def test_an_embedding_trains_as_pytorchs(group, name, kind):
    ours = Embedding(13, 4, optimizer=name, lr=0.1)
    theirs = torch.nn.Embedding.from_pretrained(ours(torch.arange(13)).detach(), False, sparse=True)
    optimizer, sampler = kind(theirs.parameters(), lr=0.1), covey.BatchSampler(31, 5)
    averager = Averager(ours if name == "adam" else torch.nn.ReLU(), sampler)

    def loss(embedding, ids):
        pairs = torch.tensor(ids)[:, None] * torch.tensor([1, 2]) % 13
        return embedding(pairs).mul_(2).sin().mean() + embedding(pairs[:, 0]).mean()

    for ids in sampler.indices():
        loss(ours, ids).backward()
        averager.average()
        ours.step()
        optimizer.zero_grad()
        loss(theirs, group.allgather(ids)).backward()
        optimizer.step()
    assert_close(ours(torch.arange(13)), theirs.weight, atol=1e-4, rtol=0)


def test_an_embedding_rolls_back_and_is_saved(group, shared_path):
    def make():
        state = covey.State(folder=shared_path, table=Embedding(5, 1, optimizer="sgd", lr=1, std=0))
        state.sync()
        return state

    state = make()
    for ending in [state.commit, state.restore]:
        state.table(torch.tensor([3])).sum().backward()
        state.table.step()
        state.table(torch.tensor([4])).sum().backward()
        ending()
    state.table.step()
    covey.run(lambda _: None)(state)
    assert make().table(torch.arange(5)).view(-1).tolist() == [0, 0, 0, -group.workers, 0]
    with pytest.raises(covey.RangeError):
        state.table(torch.tensor([5] * (group.rank == 0), dtype=torch.int32))
