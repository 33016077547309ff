"""Steps with slices. The bits on this group must be those of the same code on a group of one."""

import contextlib
import copy
import random

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch.utils.data import DataLoader

import covey
from covey import _group
from covey.torch import Averager, Embedding, _tree


@contextlib.contextmanager
def alone():
    """What is made in the block belongs to a group of this process only."""
    world, _group._world = covey.init(), _group.alone(1)
    try:
        yield
    finally:
        _group._world = world


@pytest.fixture(autouse=True)
def threads_kept():
    before = torch.get_num_threads()
    yield
    torch.set_num_threads(before)


@pytest.fixture
def deterministic(device):
    """A GPU otherwise adds a sparse gradient's rows in any order."""
    if device != "cuda":
        yield
        return
    torch.use_deterministic_algorithms(True, warn_only=True)
    yield
    torch.use_deterministic_algorithms(False)


def bits(values):
    dense = [value.to_dense().detach().cpu().contiguous() for value in values]
    return [value.reshape(-1).view(torch.uint8).numpy().tobytes() for value in dense]


def assert_same_bits(train):
    together = train()
    with alone():
        assert bits(train()) == bits(together)
    return together


class Odd(nn.Module):
    """It has every kind of gradient and buffer."""

    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(23, 4, sparse=True)
        self.tied = nn.Embedding(23, 4, sparse=True)
        self.picture = nn.Conv2d(4, 4, 2).to(memory_format=torch.channels_last)
        self.norm = nn.BatchNorm2d(4)
        self.wide = nn.Linear(4, 3).double()
        self.narrow = nn.Linear(4, 3).bfloat16()
        self.turn = nn.Parameter(torch.randn(3, dtype=torch.complex64))
        self.rare = nn.Parameter(torch.ones(()))
        self.unused = nn.Parameter(torch.ones(2))
        self.register_buffer("mask", torch.tensor([0.1, -torch.inf]))
        self.register_buffer("least", torch.tensor(torch.inf))
        self.register_buffer("trace", torch.zeros(2))
        self.register_buffer("cache", torch.zeros(1), persistent=False)

    def forward(self, ids):
        x = (self.words(ids) + self.tied(ids))[..., None, None] * torch.rand(len(ids), 4, 3, 3)
        x = nn.functional.dropout(self.norm(self.picture(x)), 0.3).mean((2, 3))
        self.trace = 0.9 * self.trace + x.detach().mean() + random.random() + np.random.rand()
        self.least = self.least.minimum(x.detach().min())
        self.cache = torch.zeros(len(ids))
        y = self.wide(x.double()) + self.narrow(x.bfloat16())
        loss = (y * self.turn).abs().square().mean()
        return loss + self.rare * self.tied.weight.square().sum() if 0 in ids else loss


@pytest.mark.usefixtures("deterministic")
@pytest.mark.parametrize("overlap", [False, True])
@pytest.mark.parametrize(("batch_size", "slices"), [(11, 1), (11, 2), (10, 5), (16, 8), (23, 13)])
def test_any_model_gets_the_same_bits(device, monkeypatch, batch_size, slices, overlap):
    monkeypatch.setattr(_tree, "_BUCKET_BYTES", 200)
    monkeypatch.setattr(covey.init(), "_after_slices", {})  # of other tests' embeddings

    def train():
        torch.manual_seed(0)
        with torch.device(device):
            model = Odd()
            sampler = covey.BatchSampler(23, batch_size, slices=slices)
            averager = Averager(model, sampler, overlap=overlap)
            optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
            while sampler.epoch < 2:
                for step in sampler.steps():
                    optimizer.zero_grad()
                    model.wide.requires_grad_(sampler.epoch > 0)
                    model.rare.square().backward()
                    for ids in step:
                        model(torch.tensor(ids)).backward()
                    (model.rare / 3).backward()
                    covey.init().barrier()
                    averager.average()
                    optimizer.step()
        assert model.unused.grad is None and model.words.weight.grad.is_sparse
        assert model.mask.tolist() == [pytest.approx(0.1), -torch.inf]
        assert model.norm.num_batches_tracked == 2 * len(sampler)
        return [*model.state_dict().values(), torch.rand(3)]

    assert all(not value.isnan().any() for value in assert_same_bits(train))


def test_gradients_start_to_travel_during_the_backward_pass(group, monkeypatch):
    monkeypatch.setattr(_tree, "_BUCKET_BYTES", 1)
    monkeypatch.setattr(group, "_after_slices", {})
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    sampler = covey.BatchSampler(12, 6, slices=6)
    averager, started = Averager(model, sampler, overlap=True), []
    model[0].weight.register_hook(lambda _: started.append(len(averager._sliced._started)))
    for step in sampler.steps():
        model.zero_grad()
        for _ in step:
            model(torch.ones(1, 2)).sum().backward()
        averager.average()
    assert started[-1] >= 2 and not any(started[:-1])


@pytest.mark.parametrize("seed", range(4))
def test_the_step_is_that_of_the_whole_batchs_tokens(seed):
    draw = np.random.default_rng(seed)
    lengths = draw.integers(4, size=14) * draw.integers(2, size=14) + (np.arange(14) == 0)
    torch.manual_seed(seed)
    tokens, model = [torch.randn(int(length), 3) for length in lengths], nn.Linear(3, 1)
    whole = copy.deepcopy(model)
    sampler = covey.BatchSampler(14, 14, slices=int(draw.integers(1, 15)))
    averager = Averager(model, sampler)
    for step in sampler.steps():
        model.bias.square().sum().backward()
        for ids in step:
            x = torch.cat([tokens[one] for one in ids])
            step.weigh(len(x))
            model(x).square().mean().backward()
        model.weight.square().sum().backward()
        averager.average()
    penalty = whole.bias.square().sum() + whole.weight.square().sum()
    (whole(torch.cat(tokens)).square().mean() + penalty).backward()
    assert_close([one.grad for one in model.parameters()], [one.grad for one in whole.parameters()])


@pytest.mark.parametrize("slices", [None, 4])
def test_running_means_are_those_of_the_whole_batch(group, slices):
    x = torch.randn(50, 3, generator=torch.Generator().manual_seed(0))
    model, whole = nn.BatchNorm1d(3), nn.BatchNorm1d(3)
    sampler = covey.BatchSampler(x, 13, shuffle=False, slices=slices)
    averager = Averager(model, sampler)
    for step in sampler.steps() if slices else sampler.indices():
        model.zero_grad()
        for ids in step if slices else [step]:
            model(x[ids]).square().mean().backward()
        averager.average()
    for batch in x.split(13):
        whole(batch)
    assert_close(model.running_mean, whole.running_mean)
    assert model.num_batches_tracked == 4
    assert len(np.unique(group.allgather(model.running_var[None]), axis=0)) == 1


@pytest.mark.parametrize("unscales", [False, True])
def test_an_embedding_with_autocast_clipping_and_a_scaler(unscales):
    def train(scale=2.0**10, overflows=True):
        torch.manual_seed(0)
        table, layer = Embedding(7, 4, optimizer="sgd", lr=0.1), nn.Linear(4, 1)
        sampler = covey.BatchSampler(20, 5, slices=4)
        averager, optimizer = Averager(layer, sampler), torch.optim.Adam(layer.parameters())
        scaler, seen = torch.amp.GradScaler("cpu", init_scale=scale), []
        for step in sampler.steps():
            optimizer.zero_grad()
            scaler.scale(table(torch.arange(3)).square().sum()).backward()
            for ids in step:
                rows = table(torch.tensor(ids) % 7)
                rows = rows + table(torch.tensor(ids[:1]) % 3) if ids[0] % 2 else rows
                if overflows and 0 in ids:
                    rows.register_hook(lambda gradient: gradient * torch.inf)
                with torch.autocast("cpu", torch.bfloat16):
                    scaler.scale(layer(rows).float().square().mean()).backward()
            scaler.scale(table(torch.arange(2)).sum() / 3).backward()
            averager.average()
            scaler.unscale_(optimizer)
            if unscales:
                scaler.unscale_(table)
            nn.utils.clip_grad_norm_(layer.parameters(), 0.1)
            scaler.step(optimizer)
            scaler.step(table)
            scaler.update()
            seen.append(table(torch.arange(7)).detach())
        assert scaler.get_scale() == scale / (1 + overflows)
        return [*seen, *layer.parameters()]

    assert_same_bits(train)
    assert bits(train(overflows=False)) == bits(train(1.0, overflows=False))


class Noisy:
    def __len__(self):
        return 10

    def __getitem__(self, index):
        return torch.tensor([index, torch.rand(()), np.random.rand(), random.random()])


def noisy_collate(samples):
    return torch.stack(samples), torch.rand(())


@pytest.mark.parametrize("processes", [0, 2])
def test_a_seeded_dataset_draws_by_epoch_and_index_alone(group, processes):
    def draws(slices, **options):
        sampler = covey.BatchSampler(Noisy(), 4, slices=slices)
        dataset = sampler.seeded(Noisy())
        loader = DataLoader(dataset, batch_sampler=sampler, collate_fn=noisy_collate, **options)
        found = []
        for _ in range(2):
            steps = sampler.steps(loader) if slices else ([x] for x in sampler.track(loader))
            rows = torch.cat([torch.empty(0, 4), *(x for step in steps for x, _ in step)])
            found.append(sorted(covey.init().allgather(rows).tolist()))
        return found

    found = draws(3, num_workers=processes, persistent_workers=bool(processes))
    with alone():
        assert found == draws(2) == draws(None)
    assert len({value for epoch in found for row in epoch for value in row[1:]}) == 60


def test_a_step_that_is_passed_over_shifts_no_other(group):
    sampler = covey.BatchSampler(18, 6, shuffle=False, slices=3)
    steps = sampler.steps(DataLoader(range(18), batch_sampler=sampler))
    next(steps)
    assert group.allgather(torch.cat(list(next(steps)))).tolist() == list(range(6, 12))


def test_the_thread_count_is_fixed_and_stored():
    saved = covey.BatchSampler(4, 2, slices=2, threads=3).state_dict()
    sampler = covey.BatchSampler(4, 2, slices=2)
    assert torch.get_num_threads() == 1
    sampler.load_state_dict(saved)
    torch.set_num_threads(2)
    next(sampler.steps())
    assert torch.get_num_threads() == 3
    for options, message in [
        ({"slices": 3}, "slices was 2"),
        ({"slices": 2, "threads": 1}, "was 3"),
    ]:
        with pytest.raises(covey.ArgumentError, match=message):
            covey.BatchSampler(4, 2, **options).load_state_dict(saved)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("no zero_grad", "call zero_grad before"),
        ("no average", "no average"),
        ("break", "left early"),
        ("count", "step.weigh"),
        ("two backward passes", "one call of backward"),
    ],
)
def test_a_loop_that_would_train_wrongly_is_refused(mistake, message):
    with alone(), pytest.raises(covey.ArgumentError, match=message):
        model, sampler = nn.Linear(1, 1), covey.BatchSampler(8, 4, slices=2)
        averager = Averager(model, sampler, overlap=True)
        for step in sampler.steps():
            if mistake != "no zero_grad":
                model.zero_grad(set_to_none=False)
            for _ in step:
                for _ in range(1 + (mistake == "two backward passes")):
                    model(torch.ones(1)).sum().backward()
                if mistake == "break":
                    break
            if mistake != "no average":
                averager.average(2 if mistake == "count" else None)


@pytest.mark.parametrize("set_to_none", [True, False])
@pytest.mark.parametrize(("samples", "size"), [(9, 4), (12, 6), (7, 2), (11, 5)])
def test_batches_may_be_accumulated_without_slices(samples, size, set_to_none):
    def gradients():
        torch.manual_seed(0)
        x, model, table = torch.randn(samples, 3), nn.Linear(3, 1), Embedding(5, 3, optimizer="sgd")
        sampler = covey.BatchSampler(samples, size, shuffle=False)
        averager = Averager(model, sampler)
        for skips_the_rest in [True, False]:
            for ids in sampler.indices():
                rows = x[ids] if skips_the_rest else x[ids] + table(torch.tensor(ids) % 5)
                model(rows).square().mean().backward()
            if skips_the_rest:
                model.zero_grad(set_to_none)
        averager.average()
        table.lr = 1.0
        table.step()
        return [model.weight.grad, model.bias.grad, table(torch.arange(5)).detach()]

    together = gradients()
    with alone():
        assert_close(together, gradients())


def test_weighted_draws_follow_the_weights_on_any_workers(group):
    weights = np.tile([0, 1, 3, 0], 1000)

    def epochs():
        sampler = covey.BatchSampler(4000, 500, weights=weights)
        gather = covey.init().allgather
        return [np.concatenate([gather(ids) for ids in sampler.indices()]) for _ in range(2)]

    first, second = epochs()
    with alone():
        assert (epochs()[1] == second).all() and (first != second).mean() > 0.9
    assert np.bincount(first % 4, minlength=4) / 4000 == pytest.approx([0, 0.25, 0.75, 0], abs=0.03)
    assert weights[first].all() and 1300 < len(np.unique(first)) < 1800
    saved = covey.BatchSampler(2, 1, weights=[1, 2]).state_dict()
    with pytest.raises(covey.ArgumentError, match="weights were others"):
        covey.BatchSampler(2, 1, weights=[2, 1]).load_state_dict(saved)
    with pytest.raises(covey.ArgumentError, match=r"weights\[1\] is nan"):
        covey.BatchSampler(2, 1, weights=[1, np.nan])


def test_gradients_that_the_program_keeps_on_purpose_are_not_refused():
    """The first layer is in no optimiser, and a penalty follows a zeroing in place."""
    model, sampler = (
        nn.Sequential(nn.Linear(1, 1), nn.Linear(1, 1)),
        covey.BatchSampler(6, 2, slices=2),
    )
    averager = Averager(model, sampler)
    for step in sampler.steps():
        model[1].zero_grad(set_to_none=False)
        model[1].bias.sum().backward()
        for _ in step:
            (model[0].bias + model[1].bias).sum().backward()
        averager.average()
    assert (model[0].bias.grad.item(), model[1].bias.grad.item()) == (3, 2)


def test_a_buffer_whose_shape_follows_the_share_stays_each_workers_own(group):
    model = nn.BatchNorm1d(1)
    model.register_buffer("hidden", torch.full([group.rank + 1], float(group.rank)))
    model(torch.arange(2.0)[:, None] + group.rank).sum().backward()
    Averager(model).average(1)
    assert model.hidden.tolist() == [group.rank] * (group.rank + 1)
    assert model.running_mean.item() == pytest.approx(0.05 * group.workers)


def test_a_state_puts_a_models_mode_back_and_sets_a_scaler_up(shared_path):
    model, scaler = (
        nn.Sequential(nn.Dropout(), nn.BatchNorm1d(1).eval()),
        torch.amp.GradScaler("cpu"),
    )
    state = covey.State(folder=shared_path, model=model, scaler=scaler)
    state.sync()
    model.eval()
    state.restore()
    assert [part.training for part in model.modules()] == [True, True, False]
    model[1].weight.grad = torch.ones(1)
    scaler.step(torch.optim.SGD(model.parameters(), lr=scaler.get_scale()))
    assert model[1].weight.item() == 0
