"""PyTorch's models in a state, in one process: the one copy, no copy, wrappers and the export."""

import gc
import json

import numpy as np
import pytest
import torch
import torch.distributed as dist
from driver import covey as command
from driver import events, refused
from safetensors.torch import load_file
from torch import nn

import covey
import covey.torch
from covey import _values


def synced(**values):
    state = covey.State(**values)
    state.sync()
    return state


def assert_equal(found, expected):
    torch.testing.assert_close(dict(found), dict(expected), rtol=0, atol=0)


def test_a_commit_that_fails_leaves_the_one_before():
    state = synced(table=np.zeros(1 << 18), later=[])
    state.table += 1
    state.later.append(print)
    with pytest.raises(TypeError):
        state.commit()
    state.later[0] = np.broadcast_to(np.zeros(1), 1 << 56)
    with pytest.raises(covey.OutOfMemoryError):
        state.commit()
    state.restore()
    assert not state.table.any() and state.later == []


@pytest.mark.parametrize("has_pieces", [False, True])
def test_a_checkpoint_has_one_commits_bytes_though_the_next_overwrite_them(memory_path, has_pieces):
    def start():
        rows = {"rows": covey.torch.Embedding(4, 2)} if has_pieces else {}
        table = np.zeros(1 << 19)
        return covey.State(folder=memory_path, checkpoint_every=1, table=table, **rows)

    @covey.run
    def train(state):
        while len(events(memory_path, "checkpoint")) < 4:
            state.table = np.full(len(state.table) + 9999, state.table[0] + 1)
            state.commit()

    train(start())
    manifests = sorted((memory_path / "checkpoints").glob("*.json"), reverse=True)
    assert len(manifests) == 3
    for manifest in manifests:
        state = start()
        state.sync()
        assert np.unique(state.table).tolist() == [json.loads(manifest.read_text())["step"]]
        manifest.unlink()


def test_an_error_in_a_lone_worker_saves_its_embedding_as_committed(memory_path):
    def start():
        rows = covey.torch.Embedding(2, 1, optimizer="sgd", lr=1, std=0)
        return covey.State(folder=memory_path, rows=rows)

    @covey.run
    def fails(state):
        for ending in [state.commit, {}.popitem]:
            state.rows(torch.tensor([1])).sum().backward()
            state.rows.step()
            ending()

    with pytest.raises(KeyError):
        fails(start())
    state = start()
    state.sync()
    assert state.rows(torch.arange(2)).tolist() == [[0], [-1]]


class Keeps(nn.Module):
    """Takes the saved buffer for its own, whatever its size."""

    def __init__(self):
        super().__init__()
        self.register_buffer("seen", torch.zeros(2))

    def _load_from_state_dict(self, saved, prefix, *_):
        self.seen = saved[f"{prefix}seen"]


def test_a_restore_refills_the_optimizers_tensors_and_shares_nothing_with_the_commit():
    model = nn.ModuleList([nn.Conv2d(2, 2, 2).to(memory_format=torch.channels_last), Keeps()])
    optimizer, weight = torch.optim.Adam(model.parameters()), model[0].weight
    weight.grad = torch.randn_like(weight)
    optimizer.step()
    moment = optimizer.state[weight]["exp_avg"]
    expected = moment.clone()
    state = synced(optimizer=optimizer, model=model)
    for _ in range(2):
        model[1].seen += 1
        moment += 1
        state.restore()
    assert optimizer.state[weight]["exp_avg"] is moment and moment.equal(expected)
    assert model[1].seen.tolist() == [0, 0]
    optimizer.state.clear()
    state.restore()
    moment = optimizer.state[weight]["exp_avg"]
    assert moment.equal(expected) and moment.stride() == weight.stride()


def test_lack_of_memory_is_neither_damage_nor_another_runs_state():
    class Greedy(nn.Linear):
        def _load_from_state_dict(self, *_):
            torch.empty(1 << 58)

    with pytest.raises(covey.OutOfMemoryError, match="nothing is wrong with what is stored"):
        synced(model=Greedy(1, 1))


def test_another_default_device_changes_nothing():
    model = nn.Linear(2, 2)
    values = [torch.ones(0), torch.eye(2).to_sparse(), torch.eye(2).T]
    with torch.device("meta"):
        state = synced(model=model, values=list(values))
        state.values = None
        state.commit()
        state.values = values
        state.commit()
        state.values.clear()
        state.restore()
        with pytest.raises(TypeError, match="on meta"):
            covey._structs.address(torch.ones(1))
    assert [tensor.device.type for tensor in state.values] == ["cpu"] * 3


def test_without_a_copy_what_cannot_be_undone_is_refused(memory_path):
    model = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2))
    optimizer, averager = torch.optim.Adam(model.parameters()), covey.torch.Averager(model)
    state = synced(folder=memory_path, keep_copy=False, model=model, optimizer=optimizer)

    def step():
        model(torch.randn(3, 2)).sin().sum().backward()
        averager.average(3)
        optimizer.step()

    step()
    state.commit()
    expected = {key: value.clone() for key, value in model.state_dict().items()}
    model(torch.randn(3, 2))
    state.restore()
    assert_equal(model.state_dict(), expected)
    step()
    state.commit()
    step()
    with pytest.raises(covey.UnsupportedError, match="no copy to restore"):
        state.restore()
    with pytest.warns(RuntimeWarning, match="step 2 was not saved"):
        state.checkpoint()
    with pytest.raises(covey.ArgumentError, match="commit after every step"):
        step()
    del state
    gc.collect()
    step()
    with pytest.raises(covey.UnsupportedError, match="whose step is collective"):
        synced(keep_copy=False, rows=covey.torch.Embedding(2, 2))


@pytest.fixture
def process_group():
    covey.init()
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    yield
    dist.destroy_process_group()


def network():
    return nn.ModuleDict({"module": nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2))})


def compile_inside(model):
    return nn.ModuleDict({"module": torch.compile(model["module"], backend="eager")})


WRAPPERS = [
    lambda model: model,
    compile_inside,
    nn.parallel.DistributedDataParallel,
    lambda model: torch.compile(nn.parallel.DistributedDataParallel(model), backend="eager"),
]


@pytest.mark.parametrize("has_wrappers_keys", [False, True], ids=["now", "version 1"])
@pytest.mark.parametrize("wrap", WRAPPERS)
def test_a_model_loads_with_or_without_wrappers(
    memory_path, process_group, monkeypatch, wrap, has_wrappers_keys
):
    model = network()
    with monkeypatch.context() as patch:
        if has_wrappers_keys:
            patch.setattr(_values, "contents_of", lambda value: value.state_dict())
        covey.run(lambda _: None)(covey.State(folder=memory_path, model=wrap(model)))
    for other_wrap in WRAPPERS:
        other = network()
        synced(folder=memory_path, model=other_wrap(other))
        assert_equal(other.state_dict(), model.state_dict())


def test_sharded_models_and_tensors_are_refused(process_group):
    from torch.distributed.fsdp import fully_shard

    mesh = dist.init_device_mesh("cpu", (1,))
    model = fully_shard(nn.Linear(2, 2), mesh=mesh)
    with pytest.raises(covey.UnsupportedError, match=r"state\.model is sharded.*FSDP"):
        covey.State(model=model)
    with pytest.raises(covey.UnsupportedError, match=r"state\.parts\[0\] is sharded.*DTensor"):
        synced(parts=[model.weight])


def tied():
    model = nn.Sequential(nn.Embedding(5, 3), nn.BatchNorm1d(3), nn.Linear(3, 5)).bfloat16()
    model[2].weight = model[0].weight
    model.register_buffer("mask", torch.rand(3) < 0.5)
    model.register_buffer("größe", torch.rand(2, 3, dtype=torch.float64).T)
    model.register_buffer("none", torch.zeros(0, 2))
    return model


def test_an_exported_model_loads_into_plain_pytorch(memory_path, process_group):
    model, out = tied(), memory_path / "model.safetensors"
    odd = [float("inf"), -float("inf"), float("nan"), 1e-300, -(10**400), '\0\ud800"😀\\', True]
    state = covey.State(folder=memory_path, net=WRAPPERS[-1](model), odd=odd)
    covey.run(lambda state: (model(torch.arange(5)), state.commit()))(state)
    assert "as of step 1" in command("export", memory_path, "--out", out).stdout
    other = tied()
    other.load_state_dict(load_file(out))
    assert_equal(other.state_dict(), model.state_dict())


def test_export_says_what_it_cannot_do(memory_path, stored_set):
    out = memory_path / "model.safetensors"
    assert "there is no checkpoint" in refused("export", memory_path, "--out", out)
    assert "not a covey.State's" in refused("export", stored_set / "boost", "--out", out)
    teacher, wide = nn.Linear(1, 1), nn.Linear(1, 1, dtype=torch.complex128)
    covey.run(lambda _: None)(covey.State(folder=memory_path, teacher=teacher, wide=wide))
    assert "one of: teacher, wide" in refused("export", memory_path, "--out", out)
    assert "complex128" in refused("export", memory_path, "--name", "wide", "--out", out)
    assert not out.exists()
    command("export", memory_path, "--name", "teacher", "--out", out)
    assert_equal(load_file(out), teacher.state_dict())
    assert "rows" in command("export", stored_set / "python", "--out", out).stderr
    assert sorted(load_file(out)) == ["linear.bias", "linear.weight"]
