"""A state whose values are on a GPU, in one process."""

import copy
import gc

import pytest
import torch
from driver import covey as command
from safetensors.torch import load_file
from torch import nn

import covey
import covey.torch
from covey import _pending

pytestmark = pytest.mark.real_gpu
GPU = "cuda"


def synced(**values):
    state = covey.State(**values)
    state.sync()
    return state


class Training:
    """Its state is large enough for a checkpoint to borrow the commit's memory."""

    def __init__(self, device, dtype=torch.float32, scales=False, fused=None, **options):
        self.device, self.dtype = device, dtype
        layers = [nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.Dropout(), nn.Flatten()]
        self.model = nn.Sequential(*layers, nn.Linear(288, 1000))
        self.model.to(device, dtype, memory_format=torch.channels_last)
        self.optimizer = torch.optim.AdamW(self.model.parameters(), fused=fused)
        self.scaler = torch.amp.GradScaler(device, 16, growth_interval=2, enabled=scales)
        self.averager = covey.torch.Averager(self.model)
        self.values = {"model": self.model, "optimizer": self.optimizer, "scaler": self.scaler}
        self.state = synced(**self.values, **options)

    def step(self):
        self.optimizer.zero_grad()
        x = torch.randn(5, 3, 8, 8, device=self.device, dtype=self.dtype)
        with torch.autocast(self.device, torch.float16, enabled=self.scaler.is_enabled()):
            loss = self.model(x).float().square().mean()
        self.scaler.scale(loss).backward()
        self.averager.average(5)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return loss

    def train(self, steps):
        def body(state):
            for _ in range(steps):
                state.commit(self.step())

        covey.run(body)(self.state)
        return self.contents()

    def contents(self):
        found = {name: value.state_dict() for name, value in self.values.items()}
        return copy.deepcopy(found | {"optimizer": found["optimizer"]["state"]})


def assert_equal(found, expected, **options):
    torch.testing.assert_close(found, expected, rtol=0, atol=0, **options)


@pytest.fixture(autouse=True)
def deterministic(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    torch.manual_seed(0)


KINDS = {
    "plain": {},
    "fused": {"fused": True},
    "bf16": {"dtype": torch.bfloat16},
    "scaled": {"scales": True},
    "scaled and fused": {"scales": True, "fused": True},
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_restore_undoes_steps_in_the_tensors_themselves(kind):
    run = Training(GPU, **KINDS[kind])
    expected = run.train(3)
    weight = run.model[0].weight
    places = [weight.data_ptr(), run.optimizer.state[weight]["exp_avg"].data_ptr()]
    run.step()
    assert not weight.equal(expected["model"]["0.weight"])
    run.state.restore()
    assert_equal(run.contents(), expected)
    assert places == [weight.data_ptr(), run.optimizer.state[weight]["exp_avg"].data_ptr()]


@pytest.mark.parametrize("keep_copy", [True, False])
@pytest.mark.parametrize("kind", KINDS)
def test_a_resumed_run_draws_and_ends_as_an_unbroken_one(memory_path, kind, keep_copy):
    expected = Training(GPU, **KINDS[kind]).train(6)
    options = {"folder": memory_path, "checkpoint_every": 1, "keep_copy": keep_copy}
    torch.manual_seed(0)
    Training(GPU, **KINDS[kind], **options).train(3)
    torch.manual_seed(1)
    assert_equal(Training(GPU, **KINDS[kind], **options).train(3), expected)


def test_without_a_copy_a_restore_undoes_the_forward_pass():
    run = Training(GPU, keep_copy=False)
    run.step()
    run.state.commit()
    expected = run.contents()
    run.model(torch.randn(5, 3, 8, 8, device=GPU))
    run.state.restore()
    assert_equal(run.contents(), expected)


@pytest.mark.parametrize("fused", [None, True])
@pytest.mark.parametrize(("before", "after"), [("cpu", GPU), (GPU, "cpu")])
def test_a_checkpoint_moves_between_devices(memory_path, before, after, fused):
    expected = Training(before, fused=fused, folder=memory_path).train(2)
    run = Training(after, fused=fused, folder=memory_path)
    assert_equal(run.contents(), expected, check_device=False)
    for parameter, entry in run.optimizer.state.items():
        assert parameter.device.type == entry["exp_avg"].device.type == after
    assert run.train(1)["optimizer"][0]["step"] == 3


def test_a_model_is_exported_from_the_gpu(memory_path):
    expected = Training(GPU, torch.bfloat16, folder=memory_path).train(1)["model"]
    command("export", memory_path, "--out", memory_path / "model.safetensors")
    assert_equal(load_file(memory_path / "model.safetensors", GPU), dict(expected))


def test_tensors_of_any_layout_come_back_to_their_devices():
    with torch.device(GPU):
        grid = torch.arange(12).view(3, 4)
        values = [grid.T, grid[:, 1], grid > 5, torch.ones(0), torch.eye(3).to_sparse()]
        values += [torch.randn(3, dtype=torch.complex64).conj(), torch.ones(2, device="cpu")]
        expected = [value.clone() for value in values]
        state = synced(values=values)
        while values:
            values.pop().zero_()
        state.restore()
    assert_equal(state.values, expected)


def test_a_commit_waits_for_work_on_another_stream():
    value = torch.zeros(1 << 20, device=GPU)
    state = synced(value=value)
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        value.fill_(7)
        state.commit()
        value.zero_()
        state.restore()
        assert value.eq(7).all()


@pytest.fixture
def rooms(monkeypatch):
    """The first bytes of each commit's memory."""
    gc.collect()  # of earlier tests' states
    found, view = [], _pending.view

    def noted(*place):
        found.append(torch.from_numpy(view(*place)[:8]))
        return view(*place)

    monkeypatch.setattr(_pending, "view", noted)
    return found


def test_the_copy_is_pinned_while_it_grows_and_no_longer_than_it_lives(rooms):
    state = synced(value=torch.ones(3, device=GPU))
    for size in [4, 1 << 10, 1 << 20, 1 + (1 << 20), 1 << 24, 5]:
        state.value = torch.arange(size, device=GPU)
        state.commit()
        assert rooms[-1].is_pinned()
        state.value = None
        state.restore()
        assert state.value.equal(torch.arange(size, device=GPU))
    del state
    gc.collect()
    covey.init().barrier()  # the group's thread frees it first
    assert not any(room.is_pinned() for room in rooms)


def test_where_pinning_is_refused_commits_and_later_kernels_work(rooms, monkeypatch):
    monkeypatch.setattr(_pending, "_PORTABLE", 1 << 20)  # which is no flag of CUDA's
    # The first needs a kernel for its copy.
    values = [torch.arange(6, device=GPU).view(2, 3).T, torch.ones(3, device=GPU)]
    expected = copy.deepcopy(values)
    state = synced(values=values)
    state.commit()
    assert not rooms[-1].is_pinned()
    values[0].add_(1)
    state.restore()
    assert_equal(state.values, expected)


def test_a_full_gpu_is_neither_damage_nor_another_runs_state():
    state = synced(value=torch.ones(1 << 26, device=GPU))
    state.value.resize_(0).untyped_storage().resize_(0)
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(1e-6)
    try:
        with pytest.raises(covey.OutOfMemoryError, match="nothing is wrong with what is stored"):
            state.restore()
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    state.restore()
    assert state.value.sum() == 1 << 26
