"""`covey check` on a machine with a GPU."""

import os

import pytest
import torch
from driver import covey

pytestmark = pytest.mark.real_gpu


def gpus_found(folder, **env):
    lines = covey("check", "-n", 2, cwd=folder, env=os.environ | env).stdout.splitlines()
    return next(line for line in lines if "GPUs" in line)


def test_it_names_the_gpu_unless_that_is_hidden(tmp_path):
    name = torch.cuda.get_device_name(0)
    assert name in gpus_found(tmp_path)
    assert name not in gpus_found(tmp_path, CUDA_VISIBLE_DEVICES="")
