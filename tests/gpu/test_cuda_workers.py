"""PyTorch programs on real workers that share one GPU, some of which are killed."""

import re

import pytest
import torch
from driver import events, needs_ulfm
from launch import SCRIPTS, launch, started

pytestmark = pytest.mark.real_gpu
GPU = "cuda"


def checksums(launcher, workers, folder, *plans):
    folder.mkdir()
    script = SCRIPTS / "same_bits.py"
    output = launch(launcher, workers, folder, script, folder, *plans, TEST_DEVICE=GPU)
    assert all((folder / plan).exists() for plan in plans)
    return set(re.findall("[0-9a-f]{64}", output))


@pytest.mark.parametrize("launcher", ["covey", "torchrun with a restart"])
def test_slices_give_the_same_bits_on_two_workers_of_which_one_is_killed(tmp_path, launcher):
    (calm,) = checksums("alone", 1, tmp_path / "calm")
    assert checksums(launcher, 2, tmp_path / "rough", "kill:7:0") == {calm}


def model_after(launcher, workers, folder, keep_copy, *places):
    folder.mkdir()
    script = SCRIPTS / "state_kills.py"
    launch(launcher, workers, folder, script, folder, int(keep_copy), *places, TEST_DEVICE=GPU)
    assert all((folder / place).exists() for place in places)
    return torch.load(folder / "result.pt")


@needs_ulfm
@pytest.mark.parametrize("keep_copy", [True, False])
def test_a_kill_in_any_part_of_a_step_loses_nothing(tmp_path, keep_copy):
    expected = model_after("alone", 1, tmp_path / "calm", True)
    found = model_after("covey", 3, tmp_path / "rough", keep_copy, "backward", "step")
    assert found["0.weight"].device.type == GPU
    torch.testing.assert_close(found, expected, rtol=0, atol=0)
    assert len(events(tmp_path / "rough" / "run", "recover")) >= 2


@pytest.mark.parametrize(("launcher", "workers"), [("covey", 2), ("torchrun", 1)])
def test_the_groups_tests_pass_with_cuda_tensors(tmp_path, launcher, workers):
    """Under torchrun they use NCCL, which takes only one worker for each GPU."""
    words = ["-m", "pytest", "-p", "no:cacheprovider", "--tb=short", "tests/python/group"]
    output = launch(launcher, workers, tmp_path, *words, "-k", GPU)
    assert output.count(" passed") == workers and "skipped" not in output


def test_under_torchrun_cuda_tensors_go_through_nccl(tmp_path):
    output = launch("torchrun", 1, tmp_path, SCRIPTS / "on_gpu.py", "nccl")
    assert "nccl:broadcast" in output and "nccl:all_gather" in output


def test_a_program_may_choose_gloo_for_workers_that_share_a_gpu(tmp_path):
    output = launch("torchrun", 2, tmp_path, SCRIPTS / "on_gpu.py", "gloo")
    assert "gloo:all_reduce" in output and "nccl:" not in output


@pytest.mark.parametrize("ending", ["watchdog", "abort"])
def test_an_abort_saves_the_commit_and_a_machine_without_a_gpu_opens_it(tmp_path, ending):
    words = (1, tmp_path, SCRIPTS / "gpu_abort.py", tmp_path / "state", ending)
    with started("torchrun", *words, TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC="100") as process:
        messages = process.communicate(timeout=200)[1]
    assert "SIGABRT" in messages and ("Watchdog caught" in messages) == (ending == "watchdog")
    assert launch("alone", *words, CUDA_VISIBLE_DEVICES="").split() == ["3", "-3.0", "cpu"]
