"""Scripts with Lightning and Transformers end the same on any workers, and after any fault."""

import json
import os
from pathlib import Path

import lightning_fit
import pytest
import transformers_train
from launch import started

pytestmark = pytest.mark.filterwarnings("ignore")
long_trial = pytest.mark.skipif(not os.environ.get("COVEY_TEST_FAULTS"), reason="make test-faults")
ON_MPI, ON_TORCH = "covey", "covey --engine torch"


def outcome(folder):
    files = [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]
    own = [path for path in files if path.parts[0] in ("lightning_logs", "out", "model")]
    return json.loads((folder / "result.json").read_text()), sorted(own)


@pytest.fixture(scope="module")
def calm(tmp_path_factory):
    found = {}
    for script in (lightning_fit, transformers_train):
        script.main(folder := tmp_path_factory.mktemp("calm"), [])
        found[script] = outcome(folder)
        assert found[script][0]["seen"] == [script.EPOCHS] * script.SAMPLES
    return found


def case(script, launcher, workers, plans, *marks):
    name = f"{Path(script.__file__).stem} {launcher} {workers} {plans}"
    return pytest.param(script, launcher, workers, plans.split(), id=name, marks=marks)


LONG = [
    case(script, *rest, long_trial)
    for script in (lightning_fit, transformers_train)
    for rest in [
        (ON_MPI, 3, "kill:slice:0:0 wait:8:3 kill:validation:10:0"),
        (ON_MPI, 2, "stop:slice:4:0 wait:7:2 kill:end:0:0"),
        (ON_TORCH, 5, "kill:validation:5:0 kill:saving:10:0"),
        (ON_TORCH, 2, "stop:slice:6:0 wait:9:2 kill:end:0:0"),
        ("torchrun with a restart", 2, "kill:slice:7:0"),
    ]
]


@pytest.mark.parametrize(
    ("script", "launcher", "workers", "plans"),
    [
        case(lightning_fit, ON_TORCH, 3, "kill:slice:7:0 wait:9:3"),
        case(transformers_train, f"{ON_MPI} --no-replace", 3, "kill:slice:7:0"),
        *LONG,
    ],
)
def test_the_model_the_metrics_and_the_files_are_the_same(
    tmp_path, calm, script, launcher, workers, plans
):
    with started(launcher, workers, tmp_path, script.__file__, tmp_path, *plans) as process:
        output, messages = process.communicate(timeout=280)
    assert process.returncode == 0, output + messages
    assert outcome(tmp_path) == calm[script]
    assert all((tmp_path / plan).exists() for plan in plans if not plan.startswith("wait"))
    assert "differs between workers" not in messages
