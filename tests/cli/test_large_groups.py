"""Past 16 workers, short messages travel along a butterfly. The model must not show it."""

import os

import pytest
from driver import HAS_ULFM, covey, events, model
from planned import Plan, groups_of

IS_WHOLE = os.environ.get("COVEY_TEST_FAULTS") == "1"
HOPS, ROUNDS = 2, 5  # of the butterfly, for 17 to 32 workers


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """A command without its workers, and the model that one worker gets from it."""
    folder = tmp_path_factory.mktemp("large")
    sizes = ["--nodes", 400, "--edges", 2000, "--features", 4, "--classes", 3, "--parts", 19]
    covey("generate", "graph", *sizes, "--out", folder / "graph")
    words = ["train", "gcn", folder / "graph", "--fanout", "2,2", "--hidden", 8, "--batch", 60]
    words += ["--slices", 20, "--epochs", 1, "--threads", 1]
    covey(*words, "--out", folder / "alone")
    return words, model(folder / "alone")


@pytest.mark.parametrize(("workers", "each"), [(3, 2), (19, ROUNDS)])
def test_a_step_has_two_exchanges_for_each_hop_and_two_for_all_rows(job, tmp_path, workers, each):
    words, expected = job
    Plan(tmp_path / "trace").run(*words, "-n", workers, "--out", tmp_path / "run")
    assert model(tmp_path / "run") == expected
    (sent,) = events(tmp_path / "run", "traffic")
    # The gradient's sum takes one or two more, and sends a message for each of a worker's subtrees.
    assert 2 * HOPS + 3 <= sent["messages_per_step"] / workers / each <= 2 * HOPS + 7


@pytest.mark.parametrize("real_mpi", [False, True] if IS_WHOLE else [False])
@pytest.mark.parametrize("message", range(200, 200 + (ROUNDS if IS_WHOLE else 1)))
def test_a_worker_dies_while_it_passes_parcels_on(job, tmp_path, message, real_mpi):
    if not HAS_ULFM:
        pytest.skip("this MPI cannot recover in place")
    words, expected = job
    plan = Plan(tmp_path / "trace", f"kill:7:message:{message}", real_mpi=real_mpi)
    plan.run(*words, "-n", 18, "--no-replace", "--out", tmp_path / "run")
    assert model(tmp_path / "run") == expected
    recoveries = events(tmp_path / "run", "recover")
    # Open MPI's own recovery fails now and then, and the workers are then restarted.
    assert real_mpi or groups_of(recoveries) == [("in_place", 17)]
    assert recoveries
