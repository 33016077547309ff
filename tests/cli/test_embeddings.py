"""`train sage --embedding`: the same bits, lost workers, and the way out to the user's ids."""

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
from planned import Plan, groups_of, lose_workers
from safetensors.numpy import load_file

STEPS = 160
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
    train(graph, tmp_path / "run", *flags, "--steps", 60, "-n", 2, "--checkpoint-every", 7)
    train(tmp_path / "parted", tmp_path / "run", *flags, "-n", 4)
    assert events(tmp_path / "run", "start")[-1]["step"] == 60
    assert_same_outcome(tmp_path / "run", reference)


def command(graph, flags, workers, every):
    return ["train", "sage", graph, *MODEL, *flags, "-n", workers, "--checkpoint-every", every]


@needs_ulfm
@pytest.mark.parametrize(
    ("losses", "every"),
    [({40: [0]}, 10**6), ({40: [1, 3]}, 10**6), ({40: [3], 50: [0], 60: [2]}, 3)],
    ids=str,
)
def test_lost_rows_come_back_from_their_copy(graph, flags, reference, memory_path, losses, every):
    recoveries = lose_workers(memory_path, losses, *command(graph, flags, 4, every))
    assert_same_outcome(memory_path / "run", reference)
    assert [event["how"] for event in recoveries] == ["in_place"] * len(losses)
    assert recoveries[0]["step"] >= 20
    # With the long interval there was no checkpoint to read.
    saved = [event["step"] for event in events(memory_path / "run", "checkpoint")]
    assert every < STEPS or saved == [STEPS]


@needs_ulfm
def test_recovery_does_not_wait_for_a_stalled_disk(
    graph, flags, reference, memory_path, monkeypatch
):
    out = memory_path / "run"
    out.mkdir()
    (out / "stalled").touch()
    monkeypatch.setenv("LD_PRELOAD", str(BUILD / "libstalled_disk.so"))
    for name, value in Plan(memory_path / "trace", "kill:1:agreement:40").variables.items():
        monkeypatch.setenv(name, value)
    with Running(out, *command(graph, flags, 3, 5), "--no-replace") as run:
        run.wait_for("recover")
        assert not run.events("checkpoint")
        (out / "stalled").unlink()
        run.finish()
    assert_same_outcome(out, reference)
    assert groups_of(events(out, "recover")) == [("in_place", 2)]


def test_losing_both_copies_falls_back_to_the_checkpoint(graph, flags, reference, memory_path):
    recoveries = lose_workers(memory_path, {40: [1, 2]}, *command(graph, flags, 4, 10))
    assert groups_of(recoveries) == [("restart", 4)]
    assert recoveries[0]["step"] in (20, 30)
    assert_same_outcome(memory_path / "run", reference)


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
    assert "--embedding 64" in refused(*start, "--embedding", 0)
    assert "need --embedding" in refused(*start[:2], graph, *start[3:], "--embedding-lr", 1)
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
