"""A sync of workers that hold other values, or values of other sizes."""

import numpy as np
import pytest

import covey


@pytest.mark.filterwarnings("ignore:state.* differs between workers")
@pytest.mark.parametrize("growth", [0, 1 << 16, -(1 << 15)])
def test_a_sync_gives_all_workers_the_values_of_worker_0(group, growth):
    state = covey.State(same=np.arange(99999), own=None)
    state.sync()
    state.own = np.zeros((1 << 17) + growth * group.rank)
    state.own[[0, 5000, -1]] = group.rank + 1
    state.sync()
    assert np.array_equal(state.same, np.arange(99999))
    assert len(state.own) == 1 << 17
    assert state.own.sum() == state.own[[0, 5000, -1]].sum() == 3
