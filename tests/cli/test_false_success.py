"""Files are renamed, replaced or overwritten under a live run. Exit 0 must still mean that the
run's own model is at --out, trained on the data that it began with."""

import contextlib
import os
import shutil
import signal

import pytest
from driver import MODEL, Running, covey, events, last_weights, model, train, wait_until

STEPS = 600
FLAGS = [*MODEL, "--steps", STEPS]
SIZES = ["--nodes", 3001, "--edges", 30000, "--features", 19, "--classes", 5]


@pytest.fixture(scope="module")
def reference(graph, tmp_path_factory):
    run = tmp_path_factory.mktemp("reference")
    train(graph, run, *FLAGS)
    return run


@pytest.fixture
def own_graph(graph, memory_path):
    return shutil.copytree(graph, memory_path / "graph")


@contextlib.contextmanager
def paused(running):
    """Holds the run up while the test changes its files, and gives the worker that holds it."""
    running.wait_for("step", 5)
    worker = running.pids()[-1]
    os.kill(worker, signal.SIGSTOP)
    assert not running.events("done")
    yield worker
    with contextlib.suppress(ProcessLookupError):
        os.kill(worker, signal.SIGCONT)


def assert_own(run, reference):
    assert model(run) == model(reference) and last_weights(run) == last_weights(reference)


def overwrite(path, content):
    with open(path, "r+b") as file:
        file.write(content)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("how", ["renamed", "deleted", "link moved"])
def test_a_run_whose_folder_is_taken_fails_and_spares_the_new_run(graph, memory_path, how):
    run = memory_path / "run"
    if how == "link moved":
        (memory_path / "first").mkdir()
        run.symlink_to("first")
    with Running(run, "train", "sage", graph, *FLAGS) as running:
        with paused(running):
            running.process.send_signal(signal.SIGSTOP)
            shutil.rmtree(run) if how == "deleted" else run.rename(memory_path / "old")
            train(graph, run, "--steps", 9, "--seed", 1)
            (run / ".covey-rows").touch()
            before = contents(run)
        running.process.send_signal(signal.SIGCONT)
        assert "was moved, emptied or replaced" in running.finish(code=1)
    assert contents(run) == before


def test_a_renamed_folder_resumes_under_its_new_name(graph, memory_path, reference):
    run = memory_path / "run"
    with Running(run, "train", "sage", graph, *FLAGS, "--checkpoint-every", 2) as running:
        running.wait_for("checkpoint")
        with paused(running):
            run.rename(memory_path / "new")
        running.finish(code=1)
    assert not run.exists()
    train(graph, memory_path / "new", *FLAGS)
    assert events(memory_path / "new", "start")[-1]["step"] > 0
    assert_own(memory_path / "new", reference)


def test_a_program_whose_folder_is_taken_is_no_success(tmp_path):
    script = 'mv "$COVEY_RUN_FOLDER" "$COVEY_RUN_FOLDER.old"; mkdir "$COVEY_RUN_FOLDER"'
    assert "was moved" in covey("run", "--out", tmp_path / "run", "sh", "-c", script, code=1).stderr


def test_the_working_folder_may_be_renamed(graph, memory_path, reference, monkeypatch):
    (memory_path / "before").mkdir()
    monkeypatch.chdir(memory_path / "before")
    run = type(memory_path)("run")
    with Running(run, "train", "sage", graph, *FLAGS) as running:
        with paused(running):
            (memory_path / "before").rename(memory_path / "after")
        running.finish()
    assert_own(memory_path / "after" / "run", reference)


@pytest.mark.parametrize("how", ["emptied", "deleted", "forged", "a folder", "control folder"])
def test_the_log_does_not_decide_the_outcome(graph, memory_path, reference, how):
    log = memory_path / "events.jsonl"
    with Running(memory_path, "train", "sage", graph, *FLAGS, "-n", 2) as running:
        with paused(running):
            if how == "emptied":
                log.write_text("")
            elif how == "forged":
                with log.open("a") as file:
                    file.write('{"event": "done", "time": 0, "step": 600}\n')
            elif how == "control folder":
                shutil.rmtree(next(memory_path.glob(".control-*")))
            else:
                running.process.send_signal(signal.SIGSTOP)
                log.unlink()
                if how == "a folder":
                    log.mkdir()
                running.process.send_signal(signal.SIGCONT)
        assert ("cannot write" in running.finish()) >= (how == "a folder")
    assert_own(memory_path, reference)
    assert how == "a folder" or events(memory_path)[-1]["event"] == "done"


@pytest.mark.parametrize("name", ["model.safetensors", "metrics.json"])
@pytest.mark.parametrize("change", [os.unlink, lambda path: overwrite(path, b"junk")])
def test_a_model_that_is_spoilt_before_the_exit_is_written_again(
    graph, memory_path, reference, change, name
):
    with Running(memory_path, "train", "sage", graph, *FLAGS) as running:
        with paused(running):
            running.process.send_signal(signal.SIGSTOP)
        wait_until((memory_path / "metrics.json").exists)
        change(memory_path / name)
        running.process.send_signal(signal.SIGCONT)
        assert "changed or deleted just after they were written" in running.finish()
    assert_own(memory_path, reference)


@pytest.mark.parametrize("workers", [1, 3])
def test_a_graph_that_is_replaced_before_a_loss_is_refused(own_graph, memory_path, workers):
    """There is no checkpoint yet, whose fingerprint would show it."""
    run = memory_path / "run"
    flags = [*FLAGS, "--checkpoint-every", 10**6, "-n", workers]
    with Running(run, "train", "sage", own_graph, *flags) as running:
        with paused(running) as worker:
            covey("generate", "graph", *SIZES, "--seed", 1, "--out", own_graph)
            os.kill(worker, signal.SIGKILL)
        assert "graph was replaced by other data" in running.finish(code=2)
    assert not (run / "model.safetensors").exists()


@pytest.mark.parametrize("kills", [False, True])
def test_a_graph_may_be_partitioned_anew(own_graph, memory_path, reference, kills):
    run = memory_path / "run"
    with Running(run, "train", "sage", own_graph, *FLAGS, "-n", 3) as running:
        with paused(running) as worker:
            covey("partition", own_graph, "--parts", 5, "--method", "stream", "--out", own_graph)
            os.kill(worker, signal.SIGKILL if kills else 0)
        running.finish()
    assert_own(run, reference)


@pytest.mark.parametrize("every", [10, 10**6])
def test_nothing_that_was_trained_on_an_overwritten_graph_is_kept(
    own_graph, memory_path, reference, every
):
    run, features = memory_path / "run", own_graph / "part-0001" / "nodes0.features.npy"
    times = features.stat()
    with Running(run, "train", "sage", own_graph, *FLAGS, "--checkpoint-every", every) as running:
        with paused(running):
            sound = spoil(features)
            os.utime(features, ns=(times.st_atime_ns, times.st_mtime_ns))
        messages = running.finish(code=2)
    assert "nodes0.features.npy was changed while" in messages and "damaged" in messages
    assert not (run / "model.safetensors").exists()
    overwrite(features, sound)
    train(own_graph, run, *FLAGS)
    assert_own(run, reference)


def test_a_graph_that_is_overwritten_for_a_while_costs_only_time(own_graph, memory_path, reference):
    run, features = memory_path / "run", own_graph / "part-0001" / "nodes0.features.npy"
    with Running(run, "train", "sage", own_graph, *FLAGS, "--checkpoint-every", 10**6) as running:
        with paused(running):
            sound = spoil(features)
        running.wait_for("step", running.events("step")[-1]["step"] + 100)
        with paused(running):
            overwrite(features, sound)
        running.finish()
    assert_own(run, reference)


@pytest.mark.parametrize("how", ["overwritten", "replaced"])
@pytest.mark.parametrize("trainer", ["linear", "boost"])
def test_a_runs_copy_of_the_rows_may_not_change(memory_path, trainer, how):
    rows, run = memory_path / "rows.csv", memory_path / "run"
    labels = run / ".covey-rows" / "train.labels"
    covey("generate", "table", "--rows", 2000, "--features", 5, "--out", rows)
    words = ["train", trainer, rows, "--steps" if trainer == "linear" else "--rounds", 10**8]
    with Running(run, *words, "--checkpoint-every", 50) as running:
        with paused(running) as worker:
            if how == "replaced":
                labels.unlink()
                labels.write_bytes(bytes(8000))
                os.kill(worker, signal.SIGKILL)
            else:
                overwrite(labels, bytes(400))
        assert ".covey-rows has been changed" in running.finish(code=1)


def test_a_longer_runs_checkpoints_are_not_taken_for_the_runs_own(graph, memory_path, reference):
    with Running(memory_path, "train", "sage", graph, *MODEL, "--steps", STEPS - 1) as running:
        with paused(running) as worker:
            shutil.copytree(
                reference / "checkpoints", memory_path / "checkpoints", dirs_exist_ok=True
            )
            os.kill(worker, signal.SIGKILL)
        assert "another run's checkpoints" in running.finish(code=2)


def spoil(features):
    sound = features.read_bytes()
    overwrite(features, sound[:128].ljust(len(sound), b"\0"))
    return sound


def test_a_spoilt_file_is_noticed_after_a_sound_one_has_replaced_it(
    own_graph, memory_path, reference
):
    run, features = memory_path / "run", own_graph / "part-0001" / "nodes0.features.npy"
    with Running(run, "train", "sage", own_graph, *FLAGS, "--checkpoint-every", 10**6) as running:
        with paused(running):
            sound = spoil(features)
            features.unlink()
            features.write_bytes(sound)
        running.finish()
    assert_own(run, reference)


def test_a_killed_launchers_unchecked_checkpoints_are_not_resumed(
    own_graph, memory_path, reference
):
    run, features = memory_path / "run", own_graph / "part-0001" / "nodes0.features.npy"
    with Running(run, "train", "sage", own_graph, *FLAGS, "--checkpoint-every", 10) as running:
        with paused(running):
            wait_until((run / ".unchecked").exists)
            running.process.send_signal(signal.SIGSTOP)
            sound = spoil(features)
        wait_until((run / "metrics.json").exists)
    overwrite(features, sound)
    train(own_graph, run, *FLAGS)
    assert_own(run, reference)


def test_a_deleted_lock_ends_the_run(tmp_path):
    script = 'rm "$COVEY_RUN_FOLDER/.lock"'
    assert ".lock was deleted" in covey("run", "--out", tmp_path, "sh", "-c", script, code=1).stderr
