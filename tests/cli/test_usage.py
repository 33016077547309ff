"""Bad flags, bad graphs and failing disks."""

import resource
import shutil

import pytest
from driver import MODEL, covey, events, refused


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--hiden 3", "has no flag --hiden"),
        ("--hidden", "--hidden needs a value"),
        ("--hidden 0", '--hidden is "0"; it takes a whole number from 1'),
        ("--epochs 1.5", '--epochs is "1.5"'),
        ("--lr nan", '--lr is "nan"'),
        ("--dropout=1", '--dropout is "1"'),
        ("--fanout 5,,3", '--fanout is "5,,3"'),
        ("--seed -1", '--seed is "-1"'),
        ("-n0", '-n is "0"'),
        ("--recovery never", "it takes auto|restart"),
        ("--min-workers 2", "more than -n 1"),
        ("--hidden 65536", "would pass 2^30 parameters"),
        ("--hostfile absent", "absent: No such file"),
        ("--hostfile .", ".: cannot read: Is a directory"),
        ("extra", 'does not expect "extra"'),
    ],
)
def test_a_bad_flag_is_refused_and_leaves_nothing(graph, tmp_path, flags, message):
    assert message in refused("train", "sage", graph, "--out", tmp_path / "run", *flags.split())
    assert not list(tmp_path.iterdir())


def test_a_folder_that_holds_other_work_is_refused(graph, tmp_path):
    assert "is a graph" in refused("train", "sage", graph, "--out", graph)
    (tmp_path / "model.safetensors").write_text("mine")
    assert "safetensors would be replaced" in refused("train", "sage", graph, "--out", tmp_path)
    (tmp_path / "metrics.json").write_text("mine")
    assert "metrics.json would be replaced" in refused("train", "sage", graph, "--out", tmp_path)


def test_a_refusal_spares_a_folder_that_is_named_through_a_new_one(graph, tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / "metrics.json").write_text("mine")
    refused("train", "sage", graph, "--out", f"{tmp_path}/new/../run")
    assert (tmp_path / "run" / "metrics.json").read_text() == "mine"


def test_commands_explain_themselves():
    assert "train sage" in covey("--help").stdout
    assert "--fanout LIST" in covey("train", "sage", "--help").stdout
    assert 'no command "train tree"' in refused("train", "tree")
    assert "import needs --edges" in refused("import", "--out", "x")
    assert "usage:" in refused()


def test_a_graph_that_cannot_be_trained_on_is_refused(tmp_path):
    train = ["train", "sage", "--out", tmp_path / "run"]
    (tmp_path / "edges").write_text("0,1\n")
    covey("import", "--edges", tmp_path / "edges", "--out", tmp_path / "bare")
    assert "absent: No such file" in refused(*train, tmp_path / "absent")
    assert "edges: not a graph" in refused(*train, tmp_path / "edges")
    assert "the nodes have no labels" in refused(*train, tmp_path / "bare")
    links = ["--task", "link", "--embedding", 0]
    assert "have no features" in refused(*train, tmp_path / "bare", *links)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("graph.json", lambda whole: whole.replace(b"3001", b"3000"), "checksum does not match"),
        ("part-0005/nodes0.features.npy", lambda whole: whole[:-4], "it is truncated"),
        (
            "part-0001/edges0.in.neighbors.npy",
            lambda whole: whole[:-1] + b"\1",
            "checksum does not",
        ),
        ("common/nodes0.train.npy", lambda whole: b"", "it is truncated"),
    ],
    ids=["manifest", "features", "neighbors", "split"],
)
def test_a_damaged_graph_is_refused(graph, tmp_path, workers, name, damage, cause):
    path = shutil.copytree(graph, tmp_path / "graph") / name
    path.write_bytes(damage(path.read_bytes()))
    message = refused(
        "train", "sage", tmp_path / "graph", "-n", workers, "--out", tmp_path / "run" / "1"
    )
    assert message.count(f"{name}: damaged") == 1
    assert cause in message
    assert not (tmp_path / "run").exists()


def test_a_diverging_run_fails_without_a_model(graph, tmp_path):
    messages = covey(
        "train", "sage", graph, *MODEL, "--lr", "1e30", "-n", 2, "--out", tmp_path, code=1
    ).stderr
    assert "is not finite; lower --lr" in messages
    assert not (tmp_path / "model.safetensors").exists()


def test_failed_writes_are_reported(graph, tmp_path):
    def limit(size):
        return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    train = ["train", "sage", graph, *MODEL, "--steps", 3, "--out", tmp_path]
    assert "model.safetensors: cannot write" in covey(*train, code=1, preexec_fn=limit(3000)).stderr
    assert not events(tmp_path, "done")
    assert "checkpoint of step 3 was not saved" in covey(*train, preexec_fn=limit(9000)).stderr
    assert (tmp_path / "model.safetensors").exists()
