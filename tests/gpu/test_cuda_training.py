"""`covey train sage --device cuda`."""

import os
import signal
import statistics

import numpy as np
import pytest
from driver import (
    MODEL,
    Running,
    covey,
    data,
    events,
    last_weights,
    metrics,
    model,
    needs_ulfm,
    refused,
    train,
)

IS_REAL = bool(os.environ.get("COVEY_TEST_GPU"))
CUDA = ["--device", "cuda"]
STEPS = ["--steps", 21]
TASKS = {
    "node": [],
    "link": ["--task", "link", "--negatives", 2, "--batch", 200],
    "bf16": ["--precision", "bf16", "--slices", 11],
    "embedding": ["--embedding", 6],
    "link-embedding": ["--task", "link", "--embedding", 8, "--batch", 200, "--slices", 3],
}
stand_in_only = pytest.mark.skipif(IS_REAL, reason="it sets the size of the stand-in")


@pytest.fixture
def tmp_path(memory_path):
    return memory_path


def weights(run):
    return np.frombuffer(last_weights(run), np.float32)


def outcome(run):
    results = {name: value for name, value in metrics(run).items() if name != "seconds_per_step"}
    return model(run), last_weights(run), results


def assert_near(run, reference, tolerance):
    error = np.linalg.norm(weights(run) - weights(reference)) / np.linalg.norm(weights(reference))
    assert error < tolerance
    for name, value in outcome(reference)[2].items():
        if name != "best_epoch":
            assert metrics(run)[name] == pytest.approx(value, rel=max(tolerance, 0.01))


@pytest.mark.parametrize("task", TASKS)
def test_the_model_is_the_cpus_to_rounding_and_the_same_on_any_workers(graph, tmp_path, task):
    flags = [*TASKS[task], *STEPS]
    train(graph, tmp_path / "cpu", *flags)
    train(graph, tmp_path / "one", *flags, *CUDA)
    assert_near(tmp_path / "one", tmp_path / "cpu", 0.1 if task == "bf16" else 0.002)
    assert weights(tmp_path / "one").tobytes() != weights(tmp_path / "cpu").tobytes()
    train(graph, tmp_path / "more", *flags, *CUDA, "--steps", 6, "-n", 2)
    train(graph, tmp_path / "more", *flags, *CUDA, "-n", 3)
    assert outcome(tmp_path / "more") == outcome(tmp_path / "one")


@pytest.mark.parametrize("task", ["node", "link-embedding"])
def test_a_sharded_graph_trains_to_the_same_weights(graph, tmp_path, task):
    flags = [*TASKS[task], *CUDA, *STEPS]
    train(graph, tmp_path / "whole", *flags)
    train(graph, tmp_path / "one", *flags, "--shard-graph")
    train(graph, tmp_path / "three", *flags, "--shard-graph", "-n", 3, "--gpu-cache", 0)
    assert last_weights(tmp_path / "one") == last_weights(tmp_path / "whole")
    assert outcome(tmp_path / "three") == outcome(tmp_path / "one")


@pytest.mark.parametrize("task", ["node", "link-embedding"])
def test_gcn_is_the_cpus_to_rounding_whether_the_graph_is_sharded_or_not(graph, tmp_path, task):
    runs = {"cpu": [], "one": CUDA, "sharded": [*CUDA, "--shard-graph", "-n", 3]}
    for name, flags in runs.items():
        covey("train", "gcn", graph, *MODEL, *TASKS[task], *STEPS, *flags, "--out", tmp_path / name)
    assert_near(tmp_path / "one", tmp_path / "cpu", 0.002)
    assert last_weights(tmp_path / "sharded") == last_weights(tmp_path / "one")


def test_neither_the_parts_nor_pinned_memory_change_a_bit(tmp_path):
    sizes = ["--nodes", 9000, "--edges", 50000, "--features", 64, "--classes", 5]
    for parts in [1, 5]:
        covey("generate", "graph", *sizes, "--parts", parts, "--out", tmp_path / f"graph{parts}")
    flags = [*CUDA, "--steps", 5]
    train(tmp_path / "graph1", tmp_path / "whole", *flags)
    # With 1 MB the lists fit, and a part of the features.
    for megabytes in [0, 1]:
        train(tmp_path / "graph5", tmp_path / f"{megabytes}", *flags, "--gpu-cache", megabytes)
        assert outcome(tmp_path / f"{megabytes}") == outcome(tmp_path / "whole")


def test_workers_and_slices_without_seeds(graph, tmp_path):
    flags = [*CUDA, "--steps", 3, "--batch", 1, "--slices", 2]
    assert train(graph, tmp_path / "one", *flags) == train(graph, tmp_path / "3", *flags, "-n", 3)


@pytest.mark.parametrize("task", ["node", "embedding"])
def test_a_checkpoint_moves_between_cpu_and_gpu(graph, tmp_path, task):
    train(graph, tmp_path / "cpu", *TASKS[task], *STEPS)
    for steps, device in [(5, "cuda"), (10, "cpu"), (21, "cuda")]:
        train(graph, tmp_path / "mixed", *TASKS[task], "--steps", steps, "--device", device)
    assert [event["step"] for event in events(tmp_path / "mixed", "start")] == [0, 5, 10]
    assert_near(tmp_path / "mixed", tmp_path / "cpu", 0.002)
    before = model(tmp_path / "mixed")
    assert train(graph, tmp_path / "mixed", *TASKS[task], *STEPS, "--device", "cuda") == before


@needs_ulfm
@pytest.mark.parametrize(
    ("task", "victim", "workers"), [("node", 0, 2), ("link-embedding", 1, 2), ("sharded", 1, 3)]
)
def test_a_killed_worker_changes_no_byte(graph, tmp_path, task, victim, workers):
    """The run has no end of its own, so that the kill cannot come too late."""
    flags = [*TASKS.get(task, ["--shard-graph"]), *CUDA, "--checkpoint-every", 20, "--batch", 100]
    endless = ["train", "sage", graph, *MODEL, *flags, "--steps", 10**9, "-n", workers]
    with Running(tmp_path / "hit", *endless) as running:
        running.wait_for("checkpoint", 20)
        os.kill(running.pids()[victim], signal.SIGKILL)
        running.wait_for("recover")
        running.wait_for("checkpoint", running.events("recover")[0]["step"] + 20)
        running.process.terminate()
        running.finish(75)
    steps = ["--steps", events(tmp_path / "hit", "checkpoint")[-1]["step"] + 3]
    for run in ["hit", "alone"]:
        train(graph, tmp_path / run, *flags, *steps)
    assert outcome(tmp_path / "hit") == outcome(tmp_path / "alone")


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_a_run_that_diverges_fails(graph, tmp_path, precision):
    flags = [*MODEL, *CUDA, "--lr", 1e30, "--precision", precision, "--out", tmp_path]
    assert "not finite; lower --lr" in covey("train", "sage", graph, *flags, code=1).stderr
    assert not (tmp_path / "model.safetensors").exists()


def test_cora_reaches_the_cpus_accuracy(tmp_path):
    folder = data("cora-planetoid")
    files = ["--edges", folder / "edges.csv", "--nodes", folder / "nodes.csv", "--undirected"]
    covey("import", *files, "--features", folder / "features.svm", "--out", tmp_path / "graph")
    flags = "--fanout 10,10 --hidden 64 --dropout 0.5 --lr 0.01 --weight-decay 5e-4 --batch 140"
    seeds, epochs = (5, 50) if IS_REAL else (1, 10)
    scores = {"cpu": [], "cuda": []}
    for seed in range(seeds):
        for device, found in scores.items():
            run = tmp_path / f"{device}{seed}"
            more = ["--epochs", epochs, "--seed", seed, "--device", device]
            train(tmp_path / "graph", run, *flags.split(), *more)
            found.append(metrics(run)["test_accuracy"])
    print(scores)
    assert statistics.mean(scores["cuda"]) >= max(statistics.mean(scores["cpu"]) - 0.005, 0.75)


def refusal(graph, tmp_path, *flags):
    return refused("train", "sage", graph, *CUDA, "--out", tmp_path / "run", *flags)


@pytest.mark.parametrize("workers", [1, 2])
def test_without_the_plug_in_it_says_so_once(graph, tmp_path, monkeypatch, workers):
    monkeypatch.setenv("COVEY_CUDA_PLUGIN", str(tmp_path / "libcovey_cuda.so"))
    assert refusal(graph, tmp_path, "-n", workers).count("`make cuda`") == 1


def test_without_a_gpu_it_says_so(graph, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("COVEY_HOST_GPUS", "0")
    assert "the NVIDIA driver offers no GPU" in refusal(graph, tmp_path)


@stand_in_only
def test_without_a_driver_it_says_so(graph, tmp_path, monkeypatch):
    monkeypatch.setenv("COVEY_HOST_GPUS", "-1")
    assert "has no NVIDIA driver" in refusal(graph, tmp_path)


def test_the_gpus_flags_need_the_gpu(graph, tmp_path):
    message = refused("train", "sage", graph, "--gpu-cache", 5, "--out", tmp_path)
    assert "--gpu-cache and --shard-graph need --device cuda" in message


def test_only_a_run_on_a_gpu_is_called_experimental(graph, tmp_path):
    flags = [*MODEL, "--steps", 1, "-n", 2, "--out", tmp_path]
    assert covey("train", "sage", graph, *flags, *CUDA).stderr.count("is experimental") == 1
    assert "experimental" not in covey("train", "sage", graph, *flags).stderr


@pytest.mark.parametrize("workers", [1] if IS_REAL else [1, 2])
def test_lack_of_memory_names_the_size_and_the_flag(graph, tmp_path, monkeypatch, workers):
    monkeypatch.setenv("COVEY_HOST_GPU_BYTES", str(6 * 10**6))
    flags = ["--fanout", "-1,-1", "--hidden", 400]
    if IS_REAL:
        flags = ["--fanout", "2,2,2", "--hidden", 2048, "--slices", 65536]
    done = covey("train", "sage", graph, *CUDA, *flags, "-n", workers, "--out", tmp_path, code=1)
    assert "is out of memory" in done.stderr
    assert "MB more are needed" in done.stderr
    assert "--hidden" in done.stderr
    assert not events(tmp_path, "recover")
