"""`Averager(mix=K, every=N)`: the shared model, and commits that are made a period late."""

import time
import warnings

import pytest
import torch

import covey
from covey._native import c
from covey.torch import Averager, Embedding

SAMPLES, BATCH = 100, 5


class Counting:
    """Each sample has a weight of its own, which counts its visits."""

    def __init__(self, group, every=4, **options):
        self.group, self.model = group, torch.nn.BatchNorm1d(1, affine=False).double()
        self.model.visits = torch.nn.Parameter(torch.zeros(SAMPLES, dtype=torch.float64))
        self.optimizer = torch.optim.SGD([self.model.visits], lr=BATCH)
        self.sampler = covey.BatchSampler(SAMPLES, BATCH, shuffle=False)
        self.averager = Averager(self.model, self.sampler, mix=2, every=every)
        self.state = covey.State(model=self.model, sampler=self.sampler, step=0, **options)
        self.state.sync()

    def train(self, last_step, commit_every=1):
        for ids in self.sampler.indices():
            self.optimizer.zero_grad()
            self.model(torch.rand(2, 1, dtype=torch.float64) + self.group.rank)
            (-self.model.visits[ids].mean()).backward()
            self.averager.average()
            self.optimizer.step()
            self.state.step += 1
            if self.state.step % commit_every == 0:
                self.state.commit()
            if self.state.step == last_step:
                return

    def assert_holds(self, steps):
        """The outer optimiser makes a change 1.2 times as large, partly through its momentum."""
        visits = (self.model.visits.detach() + 0.3 * self.group._outer_momentum.values) / 1.2
        assert self.state.step == steps
        torch.testing.assert_close(visits, (torch.arange(SAMPLES) < steps * BATCH).double())


@pytest.fixture(autouse=True)
def leave_the_workers_level(group):
    yield
    group._settle()
    group._outer_momentum = None


@pytest.mark.parametrize(("commit_every", "committed"), [(1, 8), (3, 12), (7, 7)])
def test_a_commit_holds_all_workers_steps_up_to_its_own_and_no_later(
    group, commit_every, committed
):
    run = Counting(group)
    run.train(15, commit_every)
    run.state.restore()
    run.assert_holds(committed)
    run.train(20, commit_every)
    run.averager.level()
    run.assert_holds(20)
    both = torch.cat([run.model.visits.detach(), run.model.running_mean])[None]
    assert (group.allgather(both) == both.numpy()).all()


def test_a_checkpoint_has_the_momentum_and_frequent_levelling_stops_no_commit(group, shared_path):
    run = Counting(group, folder=shared_path)
    for step in [3, 6, 9]:
        run.train(step)
        run.averager.level()
    if group.rank == 0:
        run.state._salvage()
    group.barrier()
    Counting(group, folder=shared_path).assert_holds(8)


def test_a_worker_takes_two_periods_and_commits_without_waiting(group, shared_path):
    run = Counting(group)
    run.train(1)
    if group.rank == 0:
        run.train(7)
        (shared_path / "ahead").touch()
    else:
        deadline = time.monotonic() + 60
        while not (shared_path / "ahead").exists():
            assert time.monotonic() < deadline
            time.sleep(0.005)
        run.train(7)
    run.state.sync()
    run.assert_holds(7)


def test_a_recovery_gives_all_the_commit_that_only_one_worker_has_made(group):
    run = Counting(group)
    run.train(8)
    if group.rank == group.workers - 1:
        group._local_steps.receive()
    group._do(c.py_state_enter, run.state._handle)
    run.state.restore()
    run.assert_holds(8)


def test_workers_that_start_apart_end_with_one_model_and_no_warning(group):
    torch.manual_seed(group.rank)
    model, sampler = torch.nn.Linear(3, 1), covey.BatchSampler(900, 9)
    inputs = torch.randn(900, 3, generator=torch.Generator().manual_seed(0))
    optimizer = torch.optim.SGD(model.parameters(), 0.05, momentum=0.5)
    averager = Averager(model, sampler, mix=3, every=5)
    for ids in sampler.indices():
        optimizer.zero_grad()
        (model(inputs[ids])[:, 0] - inputs[ids].sum(1)).square().mean().backward()
        averager.average()
        optimizer.step()
    averager.level()
    assert (group.allgather(model.weight.detach()) == model.weight.detach().numpy()).all()
    assert model.weight[0].tolist() == pytest.approx([1, 1, 1], abs=0.05)
    state = covey.State(model=model, optimizer=optimizer)
    state.sync()
    model(inputs[group.rank]).backward()
    averager.average()
    optimizer.step()
    averager.level()
    with warnings.catch_warnings(action="error"):
        state.commit()


def train_steps(model, loss, steps, before_step=lambda step: None):
    sampler = covey.BatchSampler(6 * steps, 6)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    averager = Averager(model, sampler, mix=2, every=4)
    state = covey.State(model=model, step=0)

    @covey.run
    def train(state):
        for _ in sampler.indices():
            before_step(state.step)
            optimizer.zero_grad()
            loss().backward()
            averager.average()
            optimizer.step()
            state.step += 1
            state.commit()
        return c.state_step(state._handle)

    return state, train(state)


def test_commits_go_on_when_the_trained_parameters_alternate_and_count_each_step_once(group):
    model = torch.nn.ParameterList([torch.ones(2), torch.ones(3)])

    def alternate(step):
        for number, parameter in enumerate(model):
            parameter.requires_grad_(step % 2 == number)

    state, committed = train_steps(model, lambda: model[0].sum() + model[1].sum(), 11, alternate)
    assert committed == 8
    assert c.state_step(state._handle) == 11


def test_complex_and_infinite_parameters_are_trained(group):
    model = torch.nn.ParameterList([torch.tensor([1 + 1j]), torch.tensor([0, -torch.inf, 0])])
    train_steps(
        model, lambda: (model[0] - (3 + 2j)).abs().square().sum() - model[1].log_softmax(0)[0], 60
    )
    assert model[0].item() == pytest.approx(3 + 2j, abs=0.05)
    assert model[1][0] > 0 > model[1][2] > model[1][1] == -torch.inf


def test_a_parameter_that_a_commit_would_copy_too_early_is_refused(group):
    class Special(torch.Tensor):
        pass

    model = torch.nn.ParameterList([torch.nn.Parameter(torch.ones(2).as_subclass(Special))])
    with pytest.raises(covey.UnsupportedError, match=r"model\.0 is a subclass"):
        train_steps(model, lambda: model[0].sum(), 5)


def test_what_cannot_work_is_refused(group):
    model, sampler = torch.nn.Linear(1, 1), covey.BatchSampler(9, 3)
    with pytest.raises(covey.ArgumentError, match="needs mix"):
        Averager(model, sampler, every=4)
    with pytest.raises(covey.ArgumentError, match="every"):
        Averager(model, sampler, mix=2, every=0)
    run = Counting(group, table=Embedding(5, 1))
    with pytest.raises(covey.UnsupportedError, match="embeddings"):
        run.train(1)
    with pytest.raises(covey.ArgumentError, match="another Averager"):
        Averager(model, sampler, mix=2, every=4).average()
