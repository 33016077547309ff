"""How the workers' calls find each other: names, process sets and joins."""

import random

import pytest
import torch

import covey
import covey.horovod as hvd
from covey.horovod import _channel


@pytest.fixture
def several():
    if hvd.size() == 1:
        pytest.skip("it takes several workers")


@pytest.fixture
def sets(several):
    """Two that overlap."""
    added = [hvd.add_process_set(range(1, hvd.size())), hvd.add_process_set([0, hvd.size() - 1])]
    yield added
    assert [hvd.remove_process_set(one) for one in added * 2] == [True, True, False, False]
    assert added[0].process_set_id is added[0].size() is None


def test_calls_in_any_order_and_any_set_are_matched_by_name(sets):
    draw = random.Random(hvd.rank())
    calls = [
        (one, n) for one in [hvd.global_process_set, *sets] if one.included() for n in range(8)
    ]
    handles = {}
    for one, n in draw.sample(calls, len(calls)):
        start = hvd.allgather_async if n % 2 else hvd.allreduce_async
        handles[one, n] = start(torch.tensor([n + 1.0 * hvd.rank()]), name=str(n), process_set=one)
    for one, n in draw.sample(calls, len(calls)):
        everyone = [n + rank for rank in one.ranks]
        expected = everyone if n % 2 else [sum(everyone) / one.size()]
        assert hvd.synchronize(handles[one, n]).tolist() == expected


def test_a_set_needs_none_of_the_other_workers(group, sets):
    last, later = hvd.size() - 1, sets[0]
    if later.included():
        mine, options = torch.tensor([hvd.rank()] * last), {"process_set": later}
        assert later.rank() == hvd.rank() - 1
        assert hvd.broadcast(mine, last, **options).tolist() == [last] * last
        assert hvd.broadcast_object(hvd.rank(), last, **options) == last
        assert hvd.alltoall(mine, **options).tolist() == later.ranks
        assert hvd.reducescatter(mine, op=hvd.Sum, **options).tolist() == [sum(later.ranks)]
        with pytest.raises(ValueError, match="root_rank"):
            hvd.broadcast(mine, 0, **options)
        hvd.barrier(later)
    else:
        with pytest.raises(ValueError, match="not a member"):
            hvd.barrier(later)
    group.barrier()


def test_sets_are_checked_and_can_be_given_to_init(several):
    first = hvd.ProcessSet([0])
    hvd.init(process_sets=[first])
    assert (first.process_set_id, first.size(), first.included()) == (1, 1, hvd.rank() == 0)
    for ranks in ([0], range(hvd.size()), [hvd.size()], [1, 1], [], [hvd.rank()]):
        with pytest.raises(ValueError, match=r"duplicate|each once|differ"):
            hvd.add_process_set(ranks)
    assert not hvd.remove_process_set(hvd.global_process_set)
    hvd.shutdown()
    assert first.process_set_id is None


def test_init_can_choose_some_of_the_workers(group, several):
    hvd.shutdown()
    part = [0] if group.rank == 0 else list(range(group.workers - 1, 0, -1))
    hvd.init(comm=part)
    assert (hvd.rank(), hvd.local_size()) == (part.index(group.rank), len(part))
    assert hvd.allgather_object(group.rank) == part
    hvd.shutdown()


def test_a_name_is_taken_until_its_call_has_ended(group):
    ones, is_first = torch.ones(1), hvd.rank() == 0
    if not is_first:
        group.barrier()
    handle = hvd.allreduce_async(ones, name="twice", op=hvd.Sum)
    with pytest.raises(ValueError, match="in flight"):
        hvd.allreduce_async(ones, name="twice")
    if is_first:
        assert hvd.size() == 1 or not hvd.poll(handle)
        group.barrier()
    while not hvd.poll(handle):
        pass
    assert hvd.allreduce(ones, name="twice") == 1
    assert (hvd.synchronize(handle), hvd.synchronize(handle)) == (hvd.size(), None)


@pytest.mark.parametrize(
    "call",
    [
        lambda odd: hvd.allreduce(torch.ones(2, 3).view(-1, 2 + odd)),
        lambda odd: hvd.allreduce(torch.ones(1).to([torch.int, torch.float][odd]), name="x"),
        lambda odd: hvd.allreduce(torch.ones(1), op=[hvd.Sum, hvd.Min][odd]),
        lambda odd: hvd.allreduce(torch.ones(1), prescale_factor=1 + odd),
        lambda odd: hvd.grouped_allreduce([torch.ones(1)] * (1 + odd)),
        lambda odd: hvd.allgather(torch.ones(1, 1 + odd)),
        lambda odd: hvd.alltoall(torch.ones(hvd.size(), 1 + odd)),
        lambda odd: hvd.reducescatter(torch.ones(1 + odd)),
        lambda odd: hvd.broadcast(torch.ones(1), odd),
        lambda odd: [hvd.allreduce, hvd.allgather][odd](torch.ones(1)),
        lambda odd: hvd.allreduce(torch.ones(1), name=str(odd)),
        lambda odd: hvd.barrier() if odd else hvd.allreduce(torch.ones(1)),
    ],
)
def test_unequal_calls_fail_on_all_workers_and_leave_the_group_usable(several, monkeypatch, call):
    monkeypatch.setattr(_channel, "STUCK_SECONDS", 0)
    with pytest.raises(hvd.HorovodInternalError, match="differ") as caught:
        call(hvd.rank() % 2)
    assert isinstance(caught.value, RuntimeError) and isinstance(caught.value, covey.ArgumentError)
    assert hvd.allreduce(torch.ones(1)) == 1


def test_an_argument_that_one_worker_refuses_leaves_nobody_waiting(several):
    with pytest.raises(ValueError, match="equal splits"):
        hvd.alltoall(torch.ones(hvd.size() + (hvd.rank() == 1)))
    with pytest.raises(TypeError if hvd.rank() == 0 else RuntimeError, match="pickle"):
        hvd.broadcast_object(one for one in [])
    assert hvd.allgather_object(1) == [1] * hvd.size()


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


def test_a_join_covers_the_sets_and_refuses_calls_that_need_its_worker(sets):
    ones, last = torch.ones(hvd.size()), hvd.size() - 1
    if hvd.rank() == last:
        for one in sets:
            found = hvd.grouped_allreduce([ones, ones.long()], op=hvd.Sum, process_set=one)
            assert found[0].equal(ones) and found[1].equal(ones.long())
        for call in (hvd.allgather, hvd.alltoall, hvd.reducescatter, hvd.broadcast_object):
            with pytest.raises(covey.UnsupportedError, match="has joined"):
                call(ones)
        hvd.barrier()
    assert hvd.join() == last
