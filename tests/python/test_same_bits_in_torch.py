"""A user's own model ends with the same bytes on any workers, and after any fault."""

import re

import pytest
from driver import covey, events, wait_until
from launch import SCRIPTS, launch, started

SCRIPT = SCRIPTS / "same_bits.py"


def checksums(output):
    return set(re.findall("[0-9a-f]{64}", output))


@pytest.fixture(scope="module")
def calm(tmp_path_factory):
    folder = tmp_path_factory.mktemp("calm")
    (checksum,) = launch("alone", 1, folder, SCRIPT, folder).split()
    return checksum


@pytest.mark.parametrize(
    ("launcher", "workers", "plans"),
    [
        ("covey", 5, "kill:3:0 kill:9:3"),
        ("torchrun", 3, ""),
        ("torchrun with a restart", 2, "kill:7:0"),
    ],
)
def test_on_any_workers_and_after_kills(tmp_path, calm, launcher, workers, plans):
    output = launch(launcher, workers, tmp_path, SCRIPT, tmp_path, *plans.split())
    assert checksums(output) == {calm}
    assert all((tmp_path / plan).exists() for plan in plans.split())


def test_after_a_resize_and_a_stop(tmp_path, calm):
    with started("covey", 2, tmp_path, SCRIPT, tmp_path, "wait:7") as process:
        wait_until((tmp_path / "waiting").exists)
        covey("resize", tmp_path / "run", 3)
        process.terminate()
        assert process.wait(60) == 75
    assert len(events(tmp_path / "run", "stop")) == 2
    (tmp_path / "waiting").unlink()
    with started("torchrun", 3, tmp_path, SCRIPT, tmp_path, "wait:11"):
        wait_until((tmp_path / "waiting").exists)
    assert checksums(launch("torchrun", 2, tmp_path, SCRIPT, tmp_path)) == {calm}
    # The log counts commits, and torchrun had made steps 8 to 11 when it was stopped.
    first, second = events(tmp_path / "state", "start", "recover")
    assert first["step"] == events(tmp_path / "run", "stop")[-1]["step"]
    assert second["step"] >= first["step"] + 4
