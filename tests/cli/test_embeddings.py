"""`train sage --embedding`: the same bits, lost workers, and the way out to the user's ids."""

import contextlib
import os
import signal

import numpy as np
import pytest
from driver import (
    BUILD,
    MODEL,
    Running,
    covey,
    data,
    events,
    last_embeddings,
    last_weights,
    metrics,
    model,
    needs_ulfm,
    refused,
    rows_of,
    train,
)
from safetensors.numpy import load_file

STEPS = 400
TASKS = {"node": ["--embedding", 8], "link": ["--embedding", 8, "--task", "link", "--batch", 200]}
PEERS_FLAGS = "--embedding 64 --fanout 10,10 --hidden 64 --lr 0.01 --batch 1024 --epochs 20"


@pytest.fixture(scope="module", params=TASKS)
def flags(request):
    return [*TASKS[request.param], "--steps", STEPS]


@pytest.fixture(scope="module")
def reference(graph, flags, tmp_path_factory):
    run = tmp_path_factory.mktemp("reference")
    train(graph, run, *flags)
    return run


def assert_same_outcome(run, reference):
    assert model(run) == model(reference)
    listed = "".join(path.read_text() for path in (run / "checkpoints").glob("*.json"))
    assert all(path.name[19:35] in listed for path in (run / "checkpoints").glob("piece-*"))
    assert last_weights(run) == last_weights(reference)
    assert len(last_embeddings(run)) > 2000
    assert last_embeddings(run) == last_embeddings(reference)
    assert metrics(run) | {"seconds_per_step": 0} == metrics(reference) | {"seconds_per_step": 0}


@pytest.mark.parametrize("workers", [3, 4])
def test_any_worker_count_gives_the_same_model(graph, flags, reference, tmp_path, workers):
    train(graph, tmp_path, *flags, "-n", workers, "--threads", 5 - workers)
    assert_same_outcome(tmp_path, reference)


def test_a_run_extends_on_other_workers_and_parts(graph, flags, reference, tmp_path):
    covey("partition", graph, "--parts", 3, "--method", "stream", "--out", tmp_path / "parted")
    train(graph, tmp_path / "run", *flags, "--steps", 150, "-n", 2, "--checkpoint-every", 7)
    train(tmp_path / "parted", tmp_path / "run", *flags, "-n", 4)
    assert events(tmp_path / "run", "start")[-1]["step"] == 150
    assert_same_outcome(tmp_path / "run", reference)


def lose_workers(graph, flags, out, losses, every):
    """Each loss is the ranks that die together. Returns the recover events."""
    with Running(
        out, "train", "sage", graph, *MODEL, *flags, "-n", 4, "--checkpoint-every", every
    ) as run:
        run.wait_for("checkpoint" if every < STEPS else "step", 30)
        for count, ranks in enumerate(losses):
            run.wait_for_groups(count + 1)
            pids = run.pids()
            for number in [signal.SIGSTOP, signal.SIGKILL]:
                for rank in ranks:
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(pids[rank], number)
        run.finish()
    return events(out, "recover")


@needs_ulfm
@pytest.mark.parametrize(
    ("losses", "every"), [([[0]], 10**6), ([[1, 3]], 10**6), ([[3], [0], [1]], 3)], ids=str
)
def test_lost_rows_come_back_from_their_copy(graph, flags, reference, memory_path, losses, every):
    # ULFM itself sometimes fails, and the run then restarts; the model is checked either way.
    for trial in range(5):
        out = memory_path / str(trial)
        recoveries = lose_workers(graph, flags, out, losses, every)
        assert_same_outcome(out, reference)
        if {event["how"] for event in recoveries} == {"in_place"}:
            assert recoveries[0]["step"] >= 30
            # With the long interval there was no checkpoint to read.
            assert every < STEPS or [event["step"] for event in events(out, "checkpoint")] == [
                STEPS
            ]
            return
    pytest.fail("no trial recovered in place")


@needs_ulfm
def test_recovery_does_not_wait_for_a_stalled_disk(
    graph, flags, reference, memory_path, monkeypatch
):
    monkeypatch.setenv("LD_PRELOAD", str(BUILD / "libstalled_disk.so"))
    for trial in range(3):
        out = memory_path / str(trial)
        out.mkdir()
        (out / "stalled").touch()
        with Running(
            out, "train", "sage", graph, *MODEL, *flags, "-n", 3, "--checkpoint-every", 5
        ) as run:
            run.wait_for("step", 30)
            os.kill(run.pids()[1], signal.SIGKILL)
            run.wait_for("recover")
            assert not run.events("checkpoint")
            (out / "stalled").unlink()
            run.finish()
        assert_same_outcome(out, reference)
        if events(out, "recover")[0]["how"] == "in_place":
            return
    pytest.fail("no trial recovered in place")


def test_losing_both_copies_falls_back_to_the_checkpoint(graph, flags, reference, memory_path):
    recoveries = lose_workers(graph, flags, memory_path, [[1, 2]], 10)
    assert [(event["how"], len(event["workers"])) for event in recoveries] == [("restart", 4)]
    assert recoveries[0]["step"] >= 30
    assert_same_outcome(memory_path, reference)


@pytest.fixture
def named_graph(tmp_path):
    """Two rings without features, in which a node's label is its ring."""
    edges = [f"{ring}{i},{ring}{(i + 1) % 30}\n" for ring in ["a ", "=b"] for i in range(30)]
    nodes = [f"{ring}{i},{ring[-2:]}x\n" for i in range(30) for ring in ["a ", "=b"]]
    (tmp_path / "edges.csv").write_text("".join(["src,dst\n", *edges]))
    for name, lines in [("graph", nodes), ("reversed", nodes[::-1])]:
        (tmp_path / "nodes.csv").write_text("".join(["id,label\n", *lines]))
        files = ["--edges", tmp_path / "edges.csv", "--nodes", tmp_path / "nodes.csv"]
        covey("import", *files, "--undirected", "--out", tmp_path / name)
    return tmp_path / "graph"


@pytest.mark.parametrize(
    "optimizer", [["adam"], ["adagrad", "--embedding-lr", 0.1], ["sgd", "--embedding-lr", 3]]
)
def test_embeddings_are_exported_under_the_users_ids(named_graph, tmp_path, optimizer):
    run = tmp_path / "run"
    train(named_graph, run, "--embedding", 3, "--embedding-optimizer", *optimizer, "--steps", 300)
    printed = rows_of(covey("predict", run, named_graph, "--embeddings", "--raw"))
    assert [row.pop("id") for row in printed][:3] == ["a 0", "=b0", "a 1"]
    values = np.array([[row["e0"], row["e1"], row["e2"]] for row in printed], dtype=np.float32)
    assert np.array_equal(values, load_file(run / "model.safetensors")["embedding.weight"])
    assert metrics(run)["train_loss"] < 0.2
    assert "for other nodes" in refused("predict", run, tmp_path / "reversed")


def test_flags_that_do_not_fit_are_refused(named_graph, graph, tmp_path):
    start = ["train", "sage", named_graph, *MODEL, "--out", tmp_path / "run"]
    assert "--embedding 64" in refused(*start)
    assert "need --embedding" in refused(*start, "--embedding-lr", 1)
    assert "need --task link" in refused(*start, "--embedding", 4, "--negatives", 2)
    covey(*start, "--embedding", 4, "--steps", 1)
    assert "--embedding was 4 and is now 5" in refused(*start, "--embedding", 5)
    assert "--task link" in refused("predict", tmp_path / "run", named_graph, "--pairs", "x")
    train(graph, tmp_path / "plain", "--steps", 1)
    assert "trained with --embedding" in refused(
        "predict", tmp_path / "plain", graph, "--embeddings"
    )


@pytest.mark.parametrize(("name", "least"), [("lastfm-asia", 0.82), ("facebook-page-page", 0.925)])
def test_accuracy_without_features(tmp_path, name, least):
    edges, nodes = (next(data(name).glob(f"*_{kind}.csv*")) for kind in ["edges", "target"])
    covey("import", "--edges", edges, "--nodes", nodes, "--undirected", "--out", tmp_path / "graph")
    covey("train", "sage", tmp_path / "graph", *PEERS_FLAGS.split(), "--out", tmp_path / "run")
    assert metrics(tmp_path / "run")["test_accuracy"] >= least
