"""Horovod's optimiser."""

import copy

import pytest
import torch
from torch.testing import assert_close

import covey
import covey.horovod as hvd


def wrapped(*parameters, **options):
    return hvd.DistributedOptimizer(torch.optim.SGD(parameters, 1), **options)


def zeros(count):
    return [torch.zeros(2, requires_grad=True) for _ in range(count)]


def mean_rank():
    return (hvd.size() - 1) / 2


@pytest.mark.parametrize(
    "options", [{}, {"groups": 2}, {"sparse_as_dense": True, "gradient_predivide_factor": 4}]
)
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


@pytest.mark.parametrize("groups", [None, 1])
def test_the_backward_pass_sends_the_gradients(groups):
    a, b = zeros(2)
    optimizer = wrapped(a, b, named_parameters=[(f"a{groups}", a), ("b", b)], groups=groups)
    (hvd.rank() * (a + b)).sum().backward()
    for parameter in [a, b] if hvd.size() > 1 else []:
        assert optimizer._sender._sent[parameter].pending.wait().results[0][0] == mean_rank()
    optimizer.step()
    assert a.tolist() == b.tolist() == [-mean_rank()] * 2


def test_gradients_that_are_missing_count_as_zeros_and_sparse_ones_meet_dense_ones():
    used, unused, frozen, late = zeros(4)
    rows, mixed = (torch.zeros(2, 2, requires_grad=True) for _ in range(2))
    optimizer = wrapped(used, unused, frozen, rows, mixed, op=hvd.Sum)
    optimizer.add_param_group({"params": [late]})
    frozen.requires_grad_(False)
    embed, first = torch.nn.functional.embedding, torch.tensor(0)
    loss = embed(first, mixed, sparse=hvd.rank() > 0).sum() + late.sum()
    if hvd.rank() == 0:
        loss = loss + used.sum() + embed(first, rows, sparse=True).sum()
    loss.backward()
    optimizer.step()
    assert (used.grad.tolist(), unused.tolist(), frozen.grad) == ([1, 1], [0, 0], None)
    assert rows.grad.is_sparse and rows[:, 0].tolist() == [-1, 0]
    assert mixed[:, 0].tolist() == [-hvd.size(), 0] and late.tolist() == [-hvd.size()] * 2


@pytest.mark.filterwarnings("ignore:the gradients changed")
@pytest.mark.parametrize("change", ["another pass", "zero_grad", "clip", "unscale"])
def test_gradients_that_change_after_they_were_sent_are_sent_again(change):
    (a,) = zeros(1)
    optimizer = wrapped(a, named_parameters=[(change, a)])
    scaler = torch.amp.GradScaler("cpu", enabled=change == "unscale")
    scaler.scale(a.sum() * (4 if change == "clip" else 1)).backward()
    if change == "zero_grad":
        optimizer.zero_grad()
    if change == "clip":
        torch.nn.utils.clip_grad_value_([a], 1)
    elif change != "unscale":
        (a.sum() * (change == "zero_grad")).backward()
    scaler.step(optimizer)
    assert a.tolist() == [-1, -1]


@pytest.mark.filterwarnings("ignore:the gradients changed")
def test_a_change_through_data_that_only_some_workers_make_counts():
    (a,) = zeros(1)
    optimizer = wrapped(a, named_parameters=[("clamped", a)])
    (a.sum() * (1 + hvd.rank())).backward()
    a.grad.data.clamp_(max=1)
    optimizer.step()
    assert a.tolist() == [-1, -1]


def test_horovods_error_catches_every_loss():
    assert issubclass(covey.WorkerLostError, hvd.HorovodInternalError)


def test_optimizers_with_equal_names_keep_their_gradients_apart():
    a, b = zeros(2)
    optimizers = [wrapped(a), wrapped(b)]
    for loss in [a.sum(), 5 * b.sum()][:: 1 if hvd.rank() else -1]:
        loss.backward()
    for optimizer in optimizers:
        optimizer.step()
    assert (a[0], b[0]) == (-1, -5)


def test_a_step_after_synchronize_warns():
    (a,) = zeros(1)
    optimizer = wrapped(a)
    a.sum().backward()
    optimizer.synchronize()
    with pytest.warns(UserWarning, match="skip_synchronize"):
        optimizer.step()


def test_workers_outside_the_set_step_alone():
    if hvd.size() == 1:
        pytest.skip("it takes several workers")
    (a,), later = zeros(1), hvd.add_process_set(range(1, hvd.size()))
    optimizer = wrapped(a, process_set=later)
    (a.sum() * (hvd.rank() or -7)).backward()
    optimizer.step()
    assert a[0] == (-hvd.size() / 2 if hvd.rank() else 7)
    hvd.remove_process_set(later)


def test_adasum_adds_orthogonal_steps_and_averages_parallel_ones():
    apart, alike = (torch.ones(hvd.size(), requires_grad=True) for _ in range(2))
    optimizer = wrapped(apart, alike, op=hvd.Adasum, compression=hvd.Compression.fp16)
    (apart[hvd.rank()] + alike.sum()).backward()
    optimizer.step()
    assert apart.tolist() == alike.tolist() == [0] * hvd.size()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (lambda a, b: {"named_parameters": [a, b]}, "pairs"),
        (lambda a, b: {"groups": [[a], [a, b]]}, "none twice"),
        (lambda a, b: {"groups": -1}, "groups is -1"),
        (lambda a, b: {"backward_passes_per_step": 0}, "passes"),
        (lambda a, b: {"op": hvd.Sum, "gradient_predivide_factor": 2}, "Average"),
    ],
)
def test_bad_options_are_refused(options, cause):
    parameters = zeros(2)
    with pytest.raises(ValueError, match=cause):
        wrapped(*parameters, **options(*parameters))


@pytest.mark.parametrize("names", ["x", "xx"])
def test_parameters_without_a_name_of_their_own_are_combined(names):
    parameters = zeros(2)
    named = list(zip(names, parameters, strict=False))
    optimizer = hvd.DistributedOptimizer(wrapped(*parameters), named, groups=0)
    hvd.broadcast_optimizer_state(optimizer, 0)
    assert parameters[0].grad is None
    (hvd.rank() * (parameters[0] - parameters[1])).sum().backward()
    optimizer.step()
    assert [one[0].item() for one in parameters] == [-mean_rank(), mean_rank()]


def test_a_later_optimizer_ignores_what_an_earlier_one_sent_on_some_workers():
    (a,) = zeros(1)
    first = wrapped(a, named_parameters=[("stray", a)])
    if hvd.rank() == 0:
        (100 * a).sum().backward()
    (b,), sender, first = zeros(1), first._sender, None
    sender._twins.clear()
    second = wrapped(b, named_parameters=[("stray", b)])
    b.sum().backward()
    second.step()
    assert b.tolist() == [-1, -1]
    # The others' calls end the one that worker 0 has open.
    if hvd.rank():
        sender._optimizer = second
        sender._send([a], "")
    hvd.barrier()


def test_the_wrapped_optimizers_scheduler_still_sets_the_rate():
    model = torch.nn.Linear(1, 1)
    inner = torch.optim.SGD(model.parameters(), lr=1)
    optimizer = hvd.DistributedOptimizer(inner)
    hvd.elastic.TorchState(model, optimizer).sync()
    torch.optim.lr_scheduler.ConstantLR(inner, factor=0.25)
    assert optimizer.param_groups[0]["lr"] == 0.25
