"""Small graphs for the loaders, and a comparison of the batches of a GPU with those of the CPU."""

import contextlib
import functools
import os

import numpy as np
import torch
from driver import BUILD
from torch.testing import assert_close
from torch_geometric.data import Data, HeteroData

from covey.pyg import _gpu, _loader

IS_REAL = bool(os.environ.get("COVEY_TEST_GPU"))
STAND_IN = BUILD / "libcovey_cuda_host.so"
RATES, RATED = ("user", "rates", "film"), ("film", "rev_rates", "user")


def plain():
    torch.manual_seed(0)
    return Data(
        x=torch.rand(61, 5),
        edge_index=torch.randint(60, (2, 400)),
        edge_attr=torch.rand(400, 2),
        y=torch.randint(3, [61]),
        time=torch.randint(20, [61]),
        weight=torch.randint(3, [400]).float(),
    )


def typed():
    torch.manual_seed(1)
    data = HeteroData()
    data["user"].num_nodes, data["film"].x = 20, torch.rand(30, 4)
    index = torch.stack([torch.randint(20, [200]), torch.randint(30, [200])])
    data[RATES].edge_index, data[RATED].edge_index = index, index.flip(0)
    data[RATES].time = data[RATED].time = torch.randint(50, [200])
    data["film", "like", "film"].edge_index = torch.empty(2, 0, dtype=torch.int64)
    return data


class HostGpu(_gpu.Gpu):
    """The stand-in's memory is ordinary memory, so CPU tensors play the part of its tensors."""

    stream_address = 0
    on_stream = contextlib.nullcontext

    def empty(self, shape, dtype=torch.int64):
        """What no kernel writes must not pass for an earlier batch's values."""
        return torch.full(shape, 77).to(dtype)

    def hand_over(self, tensors):
        pass

    def is_in_main_memory(self, tensor):
        return not hasattr(tensor, "is_on_stand_in")


@functools.cache
def host_gpu():
    return HostGpu(0, torch.device("cpu"))


def use_stand_in(monkeypatch):
    if not IS_REAL:
        monkeypatch.setenv("COVEY_CUDA_PLUGIN", str(STAND_IN))
        monkeypatch.setattr(_loader, "gpu_of", lambda _: host_gpu())


def to_gpu(tensor):
    if IS_REAL:
        return tensor.cuda()
    moved = tensor.clone()
    moved.is_on_stand_in = True
    return moved


def assert_same(found, expected):
    assert type(found) is type(expected)
    for ours, theirs in zip(found.stores, expected.stores, strict=True):
        assert sorted(ours.keys()) == sorted(theirs.keys())
        for name, value in theirs.items():
            assert type(ours[name]) is type(value), name
            if isinstance(value, torch.Tensor):
                assert ours[name].is_cuda == IS_REAL, name
                assert_close(ours[name].cpu(), value.cpu(), rtol=0, atol=0, msg=f"{name} differs")
            else:
                assert np.array_equal(ours[name], value), name


def epoch_of(loader):
    if "slices" not in loader.state_dict():
        return list(loader)
    return [batch for step in loader.steps() for batch in step]


def assert_same_epoch(on_gpu, on_cpu):
    """Each batch is kept until the epoch's end, and looked at only then."""
    assert len(on_cpu) > 0
    for found, expected in zip(epoch_of(on_gpu), epoch_of(on_cpu), strict=True):
        assert_same(found, expected)
