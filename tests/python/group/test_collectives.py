"""The group's own collectives, and the state's sync."""

import threading

import numpy as np
import pytest
import torch
from driver import wait_until

import covey


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", "i8"])
@pytest.mark.parametrize("size", [0, 1, 100_003])
def test_allreduce_works_in_place(group, dtype, size):
    values = (np.arange(size) % 50 + group.rank).astype(dtype)
    assert group.allreduce(values) is values
    assert (values == np.arange(size) % 50 * group.workers + sum(range(group.workers))).all()


def test_tensors_pass_without_a_copy(group):
    values = torch.tensor([[group.rank, -group.rank]])
    group.allreduce(values, "max")
    assert values.tolist() == [[group.workers - 1, 0]]
    assert (
        group.broadcast(torch.full([300_000], group.rank), group.workers - 1).min() == values.max()
    )


def test_allgather_takes_any_number_of_rows(group):
    found = group.allgather(np.full((group.rank, 2), group.rank))
    assert found.tolist() == [[w, w] for w in range(group.workers) for _ in range(w)]
    assert group.allgather(group.rank).tolist() == list(range(group.workers))
    assert (group.local_rank, group.local_workers) == (group.rank, group.workers)


@pytest.mark.parametrize(
    "values",
    [[1], None, np.ones(4)[::2], np.ones(2, "f2"), np.ones(2, ">f4"), np.broadcast_to(1, 1)],
)
def test_what_cannot_be_reduced_in_place_is_refused(group, values):
    with pytest.raises((TypeError, covey.ArgumentError)):
        group.allreduce(values)


def test_unequal_shapes_fail_on_all_workers_and_the_next_call_works(group):
    if group.workers == 1:
        pytest.skip("it takes several workers")
    with pytest.raises(covey.ArgumentError, match="workers 0 and 1 differ"):
        group.allreduce(np.ones(1 + 5000 * group.rank))
    assert group.allreduce(np.ones(1)) == group.workers


def test_other_threads_run_during_a_wait(group, shared_path):
    """Worker 0 waits for the others, who wait for a file that its second thread makes."""
    if group.workers == 1:
        pytest.skip("it takes several workers")
    if group.rank == 0:
        threading.Timer(0.1, (shared_path / "made").touch).start()
    else:
        wait_until((shared_path / "made").exists)
    group.barrier()
    assert (shared_path / "made").exists()


def test_sync_gives_all_workers_worker_0s_values_of_any_size(group, shared_path):
    state = covey.State(folder=shared_path, values=[group.rank] * (1 + group.rank))
    state.sync()
    assert state.values == [0]
    state.values = np.full(200_000 + group.rank, group.rank + 5)
    covey.run(lambda _: None)(state)
    assert state.values.tolist() == [5] * 200_000
    resumed = covey.State(folder=shared_path, values=None)
    resumed.sync()
    assert resumed.values.tolist() == [5] * 200_000
