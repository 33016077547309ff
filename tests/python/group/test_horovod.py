"""Horovod's names, with Horovod's results."""

import copy

import pytest
import torch
from torch.testing import assert_close

import covey
import covey.horovod as hvd


@pytest.fixture(autouse=True)
def initialized():
    hvd.init()


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int64, torch.half, torch.float, torch.double])
def test_allreduce_has_each_operation(device, dtype):
    everyone = (torch.arange(14).view(7, 2) % 3 + torch.arange(hvd.size())[:, None, None]).to(
        device
    )
    mine = everyone[hvd.rank()].to(dtype).t()
    for op, expected in [
        (hvd.Sum, everyone.sum(0)),
        (hvd.Average, everyone.sum(0) / hvd.size()),
        (hvd.Min, everyone.amin(0)),
        (hvd.Max, everyone.amax(0)),
        (hvd.Product, everyone.prod(0)),
    ]:
        assert_close(hvd.allreduce(mine, op=op, name="x"), expected.to(dtype).t())
    assert_close(mine, everyone[hvd.rank()].to(dtype).t())


def test_allreduce_scales_compresses_and_works_in_place(device):
    third = torch.tensor(1 / 3, device=device)
    assert hvd.allreduce(third, compression=hvd.Compression.fp16).item() == pytest.approx(
        third.half().item(), abs=3e-4
    )
    values = torch.ones(2, device=device)
    hvd.allreduce_(values, average=False, prescale_factor=2, postscale_factor=3)
    assert values.tolist() == [6 * hvd.size()] * 2


def test_allgather_and_broadcast_carry_gradients(device):
    mine = torch.full((hvd.rank(), 2), 1.0 * hvd.rank(), device=device, requires_grad=True)
    found = hvd.allgather(mine)
    assert found[:, 0].tolist() == [w for w in range(hvd.size()) for _ in range(w)]
    (found * found).sum().backward()
    assert_close(mine.grad, 2 * mine)
    one = torch.tensor(1.0 + hvd.rank(), device=device, requires_grad=True)
    (3 * hvd.broadcast(one, 0) + hvd.allreduce(one, op=hvd.Sum)).backward()
    assert one.grad == 3 * (hvd.rank() == 0) + hvd.size()


def test_objects_parameters_and_optimizers_travel():
    root = hvd.size() - 1
    assert hvd.broadcast_object({"from": hvd.rank()}, root) == {"from": root}
    assert hvd.allgather_object("x" * hvd.rank()) == ["x" * w for w in range(hvd.size())]
    torch.manual_seed(hvd.rank())
    model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2))
    optimizer = torch.optim.Adam(model.parameters(), lr=1 + hvd.rank())
    if hvd.rank() == root:
        model(torch.rand(3, 2)).square().sum().backward()
        optimizer.step()
    expected = hvd.broadcast_object(
        copy.deepcopy((model.state_dict(), optimizer.state_dict())), root
    )
    hvd.broadcast_parameters(model.state_dict(), root_rank=root)
    hvd.broadcast_optimizer_state(optimizer, root_rank=root)
    assert_close(model.state_dict(), expected[0])
    assert_close(optimizer.state_dict()["state"], expected[1]["state"])
    assert optimizer.param_groups[0]["lr"] == hvd.size()
    assert (hvd.cross_rank(), hvd.cross_size(), hvd.local_size()) == (0, 1, hvd.size())


def test_workers_that_have_joined_add_zeros():
    model = torch.nn.Linear(1, 1, bias=False)
    optimizer = hvd.DistributedOptimizer(torch.optim.SGD(model.parameters(), 1))
    for step in range(hvd.size() - hvd.rank()):
        optimizer.zero_grad()
        model(torch.ones(1)).backward()
        optimizer.step()
        assert model.weight.grad.item() == pytest.approx((hvd.size() - step) / hvd.size())
        assert hvd.allreduce(torch.ones(3).half(), op=hvd.Sum)[2] == hvd.size() - step
    assert hvd.join() == 0


def test_unequal_calls_fail_on_all_workers():
    if hvd.size() == 1:
        pytest.skip("it takes several workers")
    with pytest.raises(covey.ArgumentError, match="differ"):
        hvd.allreduce(torch.ones(1 + hvd.rank()))
    with pytest.raises(covey.UnsupportedError, match="has joined"):
        hvd.allgather(torch.ones(1)) if hvd.rank() else hvd.join()


@pytest.mark.parametrize("options", [{}, {"sparse_as_dense": True, "gradient_predivide_factor": 4}])
def test_the_optimizer_averages_passes_and_lets_gradients_be_clipped(device, options):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Embedding(9, 2, sparse=True), torch.nn.Linear(2, 1))
    whole = copy.deepcopy(model.to(device))
    plain = torch.optim.SGD(whole.parameters(), 0.1)
    optimizer = hvd.DistributedOptimizer(
        torch.optim.SGD(model.parameters(), 0.1),
        model.named_parameters(),
        backward_passes_per_step=2,
        **options,
    )
    assert isinstance(optimizer, torch.optim.SGD)
    schedulers = [torch.optim.lr_scheduler.StepLR(one, 1) for one in (optimizer, plain)]
    ids = torch.arange(2 * hvd.size(), device=device).view(-1, 2) % 5
    for _ in range(2):
        optimizer.zero_grad()
        for one in ids[hvd.rank()]:
            model(one).square().backward()
        optimizer.synchronize()
        torch.nn.utils.clip_grad_norm_(model[1].parameters(), 0.1)
        with optimizer.skip_synchronize():
            optimizer.step()
        plain.zero_grad()
        (whole(ids).square().sum() / hvd.size()).backward()
        torch.nn.utils.clip_grad_norm_(whole[1].parameters(), 0.1)
        plain.step()
        for scheduler in schedulers:
            scheduler.step()
    assert_close(model.state_dict(), whole.state_dict())


@pytest.mark.parametrize("samples", [0, 1, 10, 12, 9001])
def test_the_sampler_pads_the_tail_and_skips_what_was_recorded(samples):
    sampler = hvd.elastic.ElasticSampler(range(samples), seed=3)
    shares = hvd.allgather_object(list(sampler))
    assert {len(share) for share in shares} == {len(sampler)} == {-(-samples // hvd.size())}
    assert {one for share in shares for one in share} == set(range(samples))
    sampler.record_batch(0, 2)
    sampler.load_state_dict(sampler.state_dict())
    rest = {one for share in hvd.allgather_object(list(sampler)) for one in share}
    assert rest == set(range(samples)) - {one for share in shares for one in share[:2]}
    sampler.set_epoch(1)
    assert len(sampler) == len(shares[0])
    assert samples < 10 or list(sampler) != shares[hvd.rank()]


def test_the_state_tracks_its_arguments_alone():
    model = torch.nn.Linear(1, 1)
    state = hvd.elastic.TorchState(model, batch=hvd.rank(), folder="a value")
    state.sync()
    weight = model.weight.item()
    assert hvd.allgather_object((weight, state.batch)) == [(weight, 0)] * hvd.size()
    state.batch, state.note = 4, print
    state.commit()
    state.batch = 5
    torch.nn.init.zeros_(model.weight)
    state.check_host_updates()
    state.restore()
    assert (state.batch, state.note, state.folder) == (4, print, "a value")
    assert model.weight.item() == weight


def test_the_wrapped_optimizers_scheduler_still_sets_the_rate():
    model = torch.nn.Linear(1, 1)
    inner = torch.optim.SGD(model.parameters(), lr=1)
    optimizer = hvd.DistributedOptimizer(inner)
    hvd.elastic.TorchState(model, optimizer).sync()
    torch.optim.lr_scheduler.ConstantLR(inner, factor=0.25)
    assert optimizer.param_groups[0]["lr"] == 0.25
