"""These tests run on one worker, and test_launchers.py runs them on three under each launcher."""

import pytest
import torch

import covey
import covey.horovod as hvd
from covey.dgl import _partition
from covey.torch import _collectives


@pytest.fixture
def group():
    return covey.init()


@pytest.fixture(autouse=True)
def drop_the_work_left_on_the_group(group):
    """An embedding or a state without a copy adds collective work to every later step."""
    yield
    group._after_slices.clear()
    group._after_average.clear()


@pytest.fixture
def shared_path(tmp_path):
    return hvd.broadcast_object(tmp_path)


@pytest.fixture(params=["cpu", "cpu as a device", "cuda"])
def device(request, group, monkeypatch):
    """The second runs the code for accelerators, on Gloo."""
    if request.param == "cuda":
        # NCCL refuses workers that share a GPU.
        if torch.cuda.device_count() < (group.local_workers if group._has_torch else 1):
            pytest.skip("there are too few GPUs")
        torch.cuda.set_device(group.local_rank % torch.cuda.device_count())
        return "cuda"
    if request.param != "cpu":
        monkeypatch.setattr(_collectives, "is_on_device", lambda own, _: own._has_torch)
        monkeypatch.setattr(_partition, "is_on_host", lambda _: False)
    return "cpu"
