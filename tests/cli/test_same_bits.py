"""The model does not depend on who trains it, or in how many goes."""

import shutil

import pytest
from driver import MODEL, ROOT, covey, events, metrics, model, refused, train


@pytest.fixture(scope="module")
def reference(graph, tmp_path_factory):
    run = tmp_path_factory.mktemp("reference")
    train(graph, run, "--steps", 100, "--threads", 1)
    return run


def results(run):
    return {name: value for name, value in metrics(run).items() if name != "seconds_per_step"}


@pytest.mark.parametrize(
    ("workers", "threads"), [(1, 2), (2, 1), (2, 2), (3, 1), (3, 2), (5, 1), (9, 1)]
)
def test_any_workers_and_threads(graph, reference, tmp_path, workers, threads):
    assert train(graph, tmp_path, "--steps", 100, "-n", workers, "--threads", threads) == model(
        reference
    )
    assert results(tmp_path) == results(reference)
    assert len(events(tmp_path, "start")[0]["workers"]) == workers
    assert not events(tmp_path, "recover")


@pytest.mark.parametrize("instructions", ["ALL", "AVX2"])
def test_bf16_on_any_workers_with_fewer_bytes(
    graph, reference, tmp_path, monkeypatch, instructions
):
    """Without its instructions it is emulated."""
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", instructions)
    flags = ["--steps", 100, "--precision", "bf16"]
    said = covey("train", "sage", graph, *MODEL, *flags, "--out", tmp_path / "one").stderr
    assert "emulated" in said or instructions == "ALL"
    train(graph, tmp_path / "more", *flags, "--steps", 50, "-n", 2)
    assert train(graph, tmp_path / "more", *flags, "-n", 3, "--cache", 0) == model(tmp_path / "one")
    assert model(tmp_path / "one") != model(reference)
    ours, theirs = (metrics(run)["test_accuracy"] for run in [tmp_path / "one", reference])
    assert ours == pytest.approx(theirs, abs=0.02)
    assert "--precision was bf16" in refused(
        "train", "sage", graph, *MODEL, "--out", tmp_path / "one"
    )
    train(graph, tmp_path / "wide", "--steps", 8, "-n", 3, "--cache", 0)
    sent = [events(tmp_path / run, "traffic")[-1]["bytes_per_step"] for run in ["more", "wide"]]
    assert sent[0] < 0.85 * sent[1]


@pytest.mark.parametrize("flags", ["--dropout 0", "--task link --dropout 0.1"])
def test_rows_that_slices_share_have_the_bits_of_those_that_they_do_not(graph, tmp_path, flags):
    """One worker shares among three slices, and each of three workers has a single slice."""
    flags = [*flags.split(), "--fanout", "9,6,3", "--slices", 3, "--steps", 6]
    assert train(graph, tmp_path / "one", *flags) == train(graph, tmp_path / "3", *flags, "-n", 3)


def test_a_run_of_the_first_release_is_refused_only_for_what_the_user_changed(tmp_path):
    stored = shutil.copytree(ROOT / "tests/compatibility/version-1", tmp_path / "stored")
    flags = "--fanout 3,2 --hidden 5 --batch 16 --lr 0.01 --task link --steps 9"
    for lost in ["settings.json", "checkpoints"]:
        run = shutil.copytree(
            stored / "links", tmp_path / lost, ignore=shutil.ignore_patterns(lost)
        )
        said = refused("train", "sage", stored / "graph", *flags.split(), "--out", run)
        assert "another run: --hidden was 4 and is now 5; go back" in said


def test_the_comparison_can_fail(graph, reference, tmp_path):
    assert train(graph, tmp_path, "--steps", 100, "--seed", 4) != model(reference)


def test_an_extended_run_equals_an_unbroken_one(graph, reference, tmp_path):
    assert train(graph, tmp_path, "--steps", 50, "-n", 3) != model(reference)
    assert train(graph, tmp_path, "--steps", 100, "-n", 2) == model(reference)
    assert results(tmp_path) == results(reference)
    assert [event["step"] for event in events(tmp_path, "start")] == [0, 50]


def test_resuming_at_every_position_of_an_epoch(graph, tmp_path):
    for steps in range(1, 10):
        resumed = train(graph, tmp_path / "resumed", "--steps", steps)
        assert resumed == train(graph, tmp_path / f"whole{steps}", "--steps", steps)
        assert results(tmp_path / "resumed") == results(tmp_path / f"whole{steps}")


def test_each_sample_counts_once_an_epoch_and_the_best_epoch_is_kept(graph, reference, tmp_path):
    assert metrics(reference)["samples"] == 25 * 1801
    scores = [event["val_accuracy"] for event in events(reference, "validation")]
    best = scores.index(max(scores))
    assert (len(scores), metrics(reference)["best_epoch"]) == (25, best)
    assert metrics(reference)["val_accuracy"] == pytest.approx(max(scores))
    assert metrics(reference)["test_accuracy"] > 0.75
    assert train(graph, tmp_path, "--epochs", best + 1) == model(reference)


def test_the_same_command_again_changes_nothing(graph, tmp_path):
    first = train(graph, tmp_path, "--steps", 6)
    (tmp_path / "model.safetensors").unlink()
    assert train(graph, tmp_path, "--steps", 6) == first
    assert [event["event"] for event in events(tmp_path)[-2:]] == ["start", "done"]


def test_a_damaged_checkpoint_is_passed_over_with_a_warning(graph, reference, tmp_path):
    train(graph, tmp_path, "--steps", 30)
    train(graph, tmp_path, "--steps", 50)
    newest = max((tmp_path / "checkpoints").glob("*.data"))
    newest.write_bytes(newest.read_bytes()[:-1])
    shorter = refused("train", "sage", graph, *MODEL, "--steps", 40, "--out", tmp_path)
    assert "has trained 50 steps" in shorter
    done = covey("train", "sage", graph, *MODEL, "--steps", 100, "-n", 2, "--out", tmp_path)
    assert f"warning: {newest}: damaged" in done.stderr
    assert events(tmp_path, "start")[-1]["step"] == 30
    assert model(tmp_path) == model(reference)


@pytest.mark.parametrize("keep_checkpoints", [True, False])
def test_other_settings_or_data_are_refused(graph, tmp_path, keep_checkpoints):
    run = tmp_path / "run"
    before = train(graph, run, "--steps", 6)
    for path in [] if keep_checkpoints else (run / "checkpoints").iterdir():
        path.unlink()
    again = ["train", "sage", *MODEL, "--out", run, "--steps", 8]
    message = refused(*again, graph, "--lr", 0.02, "--fanout", "5,5")
    assert "--lr was 0.01 and is now 0.02" in message
    assert "--fanout was 5,4 and is now 5,5" in message
    assert "has trained 6 steps" in refused(*again, graph, "--steps", 5)
    sizes = ["--nodes", 3001, "--edges", 30002, "--features", 19, "--classes", 5]
    covey("generate", "graph", *sizes, "--out", tmp_path / "other")
    assert "the graph's fingerprint was" in refused(*again, tmp_path / "other")
    assert model(run) == before
