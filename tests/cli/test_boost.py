"""`train boost`, held against stock XGBoost and against unbroken runs."""

import gzip
import json
import os
import re
import signal
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xgboost
from driver import BUILD, Running, covey, data, events, metrics, refused, rows_of

SAMPLING = ["subsample=0.7", "colsample_bytree=0.8", "colsample_bynode=0.8"]


def params(*texts):
    return [word for text in texts for word in ["--param", text]]


def boost(file, out, rounds, *flags):
    covey("train", "boost", file, "--rounds", rounds, "--out", out, *flags)
    return (out / "model.json").read_bytes()


def stock(run):
    return xgboost.Booster(model_file=run / "model.json")


def printed(run, file):
    return pd.DataFrame(rows_of(covey("predict", run, file)))


def warnings(run):
    return " ".join(event["message"] for event in events(run, "warning"))


def assert_same_classes(run, file, chances):
    classes = np.array(json.loads(stock(run).attr("covey_data"))["classes"])
    chances = chances if chances.ndim == 2 else np.c_[1 - chances, chances]
    ours = printed(run, file)
    assert list(ours["label"]) == list(classes[chances.argmax(axis=1)])
    assert list(ours["probability"].astype(float)) == pytest.approx(chances.max(axis=1), abs=1e-6)


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    for seed, (name, rows) in enumerate([("train.csv", 5003), ("valid.csv", 1001)]):
        covey(
            "generate",
            "table",
            "--rows",
            rows,
            "--features",
            8,
            "--seed",
            seed,
            "--out",
            folder / name,
        )
    return folder / "train.csv", folder / "valid.csv"


@pytest.mark.filterwarnings("ignore:.*Text file input")
def test_a9a_reaches_the_reference_and_loads_in_stock_xgboost(tmp_path):
    test = tmp_path / "a9a.t"
    test.write_bytes(gzip.decompress(data("a9a/a9a.t.gz").read_bytes()))
    flags = params("objective=binary:logistic", "max_depth=6", "eta=0.1")
    boost(data("a9a/a9a.gz"), tmp_path / "run", 100, *flags, "--test", test, "-n", 2)
    assert metrics(tmp_path / "run")["test_accuracy"] >= 0.85
    chances = stock(tmp_path / "run").predict(xgboost.DMatrix(f"{test}?format=libsvm"))
    assert_same_classes(tmp_path / "run", test, chances)


@pytest.mark.parametrize("objective", ["reg:squarederror", "multi:softprob"])
def test_wine_loads_in_stock_xgboost(tmp_path, objective):
    wine = data("wine-quality/winequality-red.csv")
    boost(wine, tmp_path, 20, *params(f"objective={objective}"), "--test", wine)
    table = pd.read_csv(wine, sep=";")
    theirs = stock(tmp_path).predict(xgboost.DMatrix(table.iloc[:, :-1]))
    if objective == "multi:softprob":
        assert_same_classes(tmp_path, wine, theirs)
    else:
        assert list(printed(tmp_path, wine)["prediction"].astype("f4")) == list(theirs)
        error = np.sqrt(np.mean((theirs - table["quality"]) ** 2))
        assert [metrics(tmp_path)[name] for name in ["train_loss", "test_rmse"]] == pytest.approx(
            [error] * 2
        )


@pytest.mark.parametrize("label", ["species", "sex"])
def test_penguins_load_in_stock_xgboost_by_the_categories_names(tmp_path, label):
    penguins = data("penguins/penguins.csv")
    boost(penguins, tmp_path, 20, "--label-column", label, "-n", 2, *params("colsample_bytree=0.5"))
    table = pd.read_csv(penguins).drop(columns=label)
    # Their codes are in the order of the alphabet, and Covey's in order of appearance.
    table = table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category"))
    assert table.columns[0] in stock(tmp_path).get_score()
    assert_same_classes(
        tmp_path, penguins, stock(tmp_path).predict(xgboost.DMatrix(table, enable_categorical=True))
    )


def test_weights_missing_values_and_zeros_train_as_in_stock_xgboost(tmp_path):
    random = np.random.default_rng(0)
    values = random.integers(-3, 9, (600, 4)).astype("f4")
    labels = (values[:, 0] * values[:, 1] + random.standard_normal(600)).astype("f4")
    values[random.random(values.shape) < 0.2] = np.nan
    weights = random.integers(0, 4, 600).astype("f4")
    np.save(tmp_path / "rows.npy", np.c_[labels, weights, values])
    flags = ["--label-column", 1, "--weight-column", 2, "-n", 3, *params("max_depth=3")]
    boost(tmp_path / "rows.npy", tmp_path / "run", 10, *flags)
    matrix = xgboost.DMatrix(values, labels, weight=weights)
    theirs = xgboost.train({"max_depth": 3}, matrix, 10).predict(matrix)
    ours = printed(tmp_path / "run", tmp_path / "rows.npy")["prediction"].astype(float)
    assert list(ours) == pytest.approx(theirs, abs=1e-4)


@pytest.mark.parametrize("absent", [np.nan, 0])
def test_a_rare_column_is_as_useful_as_in_stock_xgboost(tmp_path, absent):
    random = np.random.default_rng(1)
    values = np.c_[random.standard_normal(200_000), np.full(200_000, absent)].astype("f4")
    rare = random.choice(len(values), 40, replace=False)
    values[rare, 1] = random.uniform(1, 9, 40)
    labels = 100 * np.nan_to_num(values[:, 1])
    np.save(tmp_path / "rows.npy", np.c_[values, labels])
    boost(tmp_path / "rows.npy", tmp_path / "run", 20, "-n", 2, "--test", tmp_path / "rows.npy")
    matrix = xgboost.DMatrix(values, labels)
    theirs = np.sqrt(np.mean((xgboost.train({}, matrix, 20).predict(matrix) - labels) ** 2))
    assert metrics(tmp_path / "run")["test_rmse"] <= 1.01 * theirs < labels.std() / 10


STOPPING = [*params("eta=0.03", "max_depth=5"), "--early-stopping", 15, "--checkpoint-every", 10]


def run_and_kill(tables, out, workers, rank, *flags):
    with Running(
        out, "train", "boost", tables[0], "--rounds", 2000, "-n", workers, *flags
    ) as running:
        running.wait_for("checkpoint", 20)
        os.kill(running.pids()[rank], signal.SIGKILL)
        running.finish()
    assert [event["step"] >= 20 for event in events(out, "recover")] == [True]
    assert "anew" not in warnings(out)
    return (out / "model.json").read_bytes()


@pytest.mark.parametrize("workers", [1, 2])
def test_a_kill_changes_no_tree_with_sampling_and_early_stopping(tables, memory_path, workers):
    flags = [*STOPPING, "--valid", tables[1], *params(*SAMPLING)]
    whole = boost(tables[0], memory_path / "whole", 2000, "-n", workers, *flags)
    assert run_and_kill(tables, memory_path / "killed", workers, 0, *flags) == whole
    scores = metrics(memory_path / "killed")
    history = [event["val_logloss"] for event in events(memory_path / "whole", "validation")]
    assert scores["best_round"] == np.argmin(history) == scores["steps"] - 16
    assert stock(memory_path / "killed").num_boosted_rounds() == scores["best_round"] + 1
    assert scores["val_logloss"] == pytest.approx(min(history))
    assert scores["samples"] == 5003 * scores["steps"]
    assert boost(tables[0], memory_path / "killed", 3000, "-n", workers, *flags) == whole


def test_any_worker_count_gives_the_same_trees(tables, memory_path):
    flags = [*STOPPING, "--valid", tables[1], *params("colsample_bytree=0.8", "eta=0.1")]
    one = boost(tables[0], memory_path / "1", 2000, *flags)
    for workers in [2, 3]:
        assert boost(tables[0], memory_path / str(workers), 2000, "-n", workers, *flags) == one
    assert run_and_kill(tables, memory_path / "4", 4, 2, *flags) == one


@pytest.mark.parametrize(
    "extra", [[], ["objective=multi:softprob", "num_parallel_tree=2"]], ids=str
)
def test_predictions_follow_their_rows_and_bad_ones_are_made_anew(tables, tmp_path, extra):
    flags = ["--valid", tables[1], "--early-stopping", 0, "--checkpoint-every", 5, *params(*extra)]
    whole = boost(tables[0], tmp_path / "whole", 25, *flags)
    run = tmp_path / "run"
    for rounds, workers in [(5, 2), (10, 3), (15, 1)]:
        boost(tables[0], run, rounds, "-n", workers, *flags)
    assert not warnings(run)
    for rounds, is_deleted in [(20, False), (25, True)]:
        manifest = json.loads(max((run / "checkpoints").glob("*.json")).read_text())
        *trees, margins = manifest["pieces"]["booster"]["layers"]
        assert [layer["rounds"] for layer in trees] == list(range(5, rounds, 5))
        piece = run / "checkpoints" / f"piece-{margins['step']:012}-{margins['files'][-1]}.data"
        piece.write_bytes(piece.read_bytes()[:-1] + b"\x01")
        if is_deleted:
            piece.unlink()
        boost(tables[0], run, rounds, "-n", 2, *flags)
        assert f"makes them anew from {rounds - 5} rounds" in warnings(run)
    assert (run / "model.json").read_bytes() == whole


def test_workers_without_rows_are_fine(tmp_path):
    (tmp_path / "rows").write_text("1 1:1\n5 2:1\n")
    flags = ["--valid", tmp_path / "rows", "--test", tmp_path / "rows"]
    boost(tmp_path / "rows", tmp_path / "4", 3, "-n", 4, *flags)
    assert boost(tmp_path / "rows", tmp_path / "4", 6, "-n", 4, *flags) == boost(
        tmp_path / "rows", tmp_path / "1", 6, *flags
    )
    assert not warnings(tmp_path / "4")


@pytest.fixture
def queries(tmp_path):
    """The same rows of 30 queries, in their groups and shuffled."""
    random = np.random.default_rng(2)
    table = pd.DataFrame(random.random((300, 3)).round(2), columns=["a", "b", "c"])
    table["query"] = [f"q{i % 30}" for i in range(300)]
    table["label"] = (3 * table["a"] + random.random(300)).astype(int)
    table.to_csv(tmp_path / "mixed.csv", index=False)
    table.iloc[np.argsort(np.arange(300) % 30, kind="stable")].to_csv(
        tmp_path / "grouped.csv", index=False
    )
    return tmp_path / "grouped.csv", tmp_path / "mixed.csv"


def test_ranking_keeps_groups_whole(queries, tmp_path):
    flags = ["--group-column", "query", "--test", queries[0], *params("eval_metric=ndcg@3")]
    one = boost(queries[0], tmp_path / "1", 8, *flags)
    assert boost(queries[1], tmp_path / "4", 8, "-n", 4, *flags) == one
    table = pd.read_csv(queries[0])
    matrix = xgboost.DMatrix(table[["a", "b", "c"]], table["label"], group=[10] * 30)
    model = stock(tmp_path / "4")
    model.set_param("eval_metric", "ndcg@3")
    theirs = float(model.eval(matrix).split(":")[1])
    assert metrics(tmp_path / "4")["test_ndcg@3"] == pytest.approx(theirs) and theirs > 0.9
    assert metrics(tmp_path / "4")["train_loss"] == pytest.approx(theirs)


@pytest.mark.parametrize(
    ("texts", "word"),
    [(["booster=dart", "rate_drop=0.3"], "DART"),
     (["lambdarank_unbiased=true"], "lambdarank_unbiased"),
     (["tree_method=approx"], None), (["tree_method=exact", *SAMPLING[:2]], None)],
)  # fmt: skip
def test_other_methods_resume_and_say_when_they_reload(queries, tmp_path, texts, word):
    flags = ["--group-column", "query", *params(*texts)]
    boost(queries[0], tmp_path / "run", 4, *flags)
    resumed = boost(queries[0], tmp_path / "run", 9, *flags)
    whole = boost(queries[0], tmp_path / "whole", 9, *flags)
    assert resumed == whole or word == "lambdarank_unbiased"
    assert stock(tmp_path / "run").get_dump()[:4] == stock(tmp_path / "whole").get_dump()[:4]
    assert stock(tmp_path / "run").num_boosted_rounds() == 9
    said = [
        event["message"]
        for event in events(tmp_path / "run", "warning")
        if "reloading" in event["message"]
    ]
    assert [message.split()[0] for message in said] == ([word] if word else [])


def test_labels_below_num_class_are_the_classes_numbers(tmp_path):
    (tmp_path / "rows").write_text("3 1:1\n5 2:1\n" * 10)
    boost(tmp_path / "rows", tmp_path / "run", 3, *params("objective=multi:softmax", "num_class=7"))
    assert list(stock(tmp_path / "run").predict(xgboost.DMatrix([[np.nan, 1, np.nan]]))) == [3]
    assert list(printed(tmp_path / "run", tmp_path / "rows")["label"][:2]) == ["3", "5"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-n", 2, *params("tree_method=exact")], "cannot run on several workers"),
        (["-n", 2, *params("lambdarank_unbiased=1")], "cannot run on several workers"),
        (["-n", 2, *params("objective=survival:cox", "eval_metric=rmse")], "on several workers"),
        (["-n", 2, *params("eval_metric=ams@0.15")], "cannot run on several workers"),
        (params("objective=survival:aft"), "intervals as labels"),
        (params("booster=gblinear"), "train linear"),
        (params("device=cuda"), "--device cuda"),
        (["--device", "cuda", *params("tree_method=exact")], "cannot run on a GPU"),
        (params("objective=nonsense"), "Unknown objective function: `nonsense`"),
        (params("max_depth=deep"), "max_depth"),
        (params("objective=rank:ndcg"), "ranking needs each row's group"),
        (params("objective=reg:gamma"), "label must be positive"),
        (params("eta"), "KEY=VALUE"),
        (["--early-stopping", 3], "needs --valid"),
    ],
)
def test_what_cannot_run_is_refused_up_front(tables, tmp_path, flags, message):
    assert message in refused(
        "train", "boost", tables[0], "--rounds", 2, "--out", tmp_path / "run", *flags
    )
    assert not (tmp_path / "run").exists()


def test_auc_on_several_workers_is_sound_for_files_sorted_by_label(tables, tmp_path):
    files = [tmp_path / "train.csv", tmp_path / "valid.csv"]
    for table, file in zip(tables, files, strict=True):
        frame = pd.read_csv(table)
        frame.sort_values(frame.columns[-1]).to_csv(file, index=False)
    flags = ["--valid", files[1], "--early-stopping", 0, *params("eval_metric=auc")]
    models = [boost(files[0], tmp_path / f"run{n}", 8, *flags, "-n", n) for n in [1, 2]]
    assert models[0] == models[1]
    alone, shared = (metrics(tmp_path / f"run{n}") for n in [1, 2])
    assert shared["val_auc"] == pytest.approx(alone["val_auc"], abs=0.01)
    assert shared["train_loss"] == pytest.approx(alone["train_loss"], abs=0.01)


@pytest.mark.parametrize("text", ["eval_metric=rmsle", "eta=1e30"])
def test_a_metric_that_is_not_finite_fails_the_run(tmp_path, text):
    file = tmp_path / "rows.csv"
    file.write_text("x,y\n" + "".join(f"{i},{i - 100.5}\n" for i in range(200)))
    start = ["train", "boost", file, "--rounds", 5, "--out", tmp_path / "run", "-n", 2]
    assert "is not finite in round" in refused(*start, *params(text))
    assert not (tmp_path / "run" / "model.json").exists()
    covey(*start)


def test_validation_heeds_weights(tmp_path):
    file = tmp_path / "rows.csv"
    file.write_text("x,w,y\n" + "".join(f"{i},{1 + i // 20},{i * i / 7}\n" for i in range(200)))
    boost(file, tmp_path / "run", 3, "--weight-column", "w", "--valid", file)
    rows = pd.read_csv(file)
    errors = printed(tmp_path / "run", file)["prediction"].astype(float) - rows["y"]
    expected = np.sqrt(np.average(errors**2, weights=rows["w"]))
    assert metrics(tmp_path / "run")["val_rmse"] == pytest.approx(expected, rel=1e-5)


def test_hinge_prints_scores_and_no_probabilities(tables, tmp_path):
    boost(tables[0], tmp_path, 3, *params("objective=binary:hinge"))
    rows = xgboost.DMatrix(pd.read_csv(tables[1]).iloc[:, :-1])
    margins = stock(tmp_path).predict(rows, output_margin=True)
    scores = printed(tmp_path, tables[1])["score"].astype(float)
    assert list(scores) == pytest.approx(abs(margins), abs=1e-5)


def test_another_runs_folder_and_a_damaged_model_are_refused(tables, tmp_path):
    whole = boost(tables[0], tmp_path, 3, *params("eta=0.2", "max_dept=3"))
    assert '"max_dept" } are not used' in warnings(tmp_path)
    start = ["train", "boost", "--out", tmp_path, *params("max_dept=3", "eta=0.2"), "--rounds"]
    assert "--param eta was 0.2 and is now 0.1" in refused(*start, 9, tables[0], *params("eta=0.1"))
    assert "fingerprint" in refused(*start, 9, tables[1])
    assert "not shortened" in refused(*start, 2, tables[0])
    (tmp_path / "model.json").write_bytes(whole.replace(b"E-1", b"E-2", 1))
    assert "checksum does not match" in refused("predict", tmp_path, tables[1])


def test_without_libxgboost_boosting_says_how_to_get_it_and_the_rest_works(
    tables, tmp_path, monkeypatch
):
    monkeypatch.setenv("COVEY_XGBOOST", str(tmp_path / "absent.so"))
    done = covey("train", "boost", tables[0], "--rounds", 1, "--out", tmp_path / "run", code=1)
    assert "absent.so" in done.stderr and "xgboost-cpu" in done.stderr
    covey("train", "linear", tables[0], "--steps", 1, "--out", tmp_path / "run")


def test_generated_tables_are_the_same_in_every_format(tmp_path):
    flags = ["--rows", 300, "--features", 4, "--classes", 3]
    for name in ["t.csv", "t.npy", "t.svm"]:
        covey("generate", "table", *flags, "--out", tmp_path / name)
    values = np.load(tmp_path / "t.npy")
    assert np.array_equal(np.loadtxt(tmp_path / "t.csv", "f4", delimiter=",", skiprows=1), values)
    lines = (tmp_path / "t.svm").read_text().splitlines()
    words = np.array([[word.split(":")[-1] for word in line.split()] for line in lines], "f4")
    assert np.array_equal(np.roll(words, -1, axis=1), values)
    assert min(np.bincount(values[:, -1].astype(int))) > 50


def importances(run):
    return pd.read_csv(run / "importances.csv", dtype={"feature": str}).set_index("feature")


def test_importances_go_by_the_columns_names_and_are_stock_xgboosts(tmp_path):
    draw = np.random.default_rng(0)
    names = ['size, in "m"', "=kind", "rooms[1]", "constant"]
    columns = [draw.normal(size=300), draw.choice([*"abc"], 300), draw.integers(9, size=300), 1]
    table = pd.DataFrame(dict(zip(names, columns, strict=True)))
    table.insert(1, "label", 9 * columns[0] + 3 * (columns[1] == "b") + columns[2] / 4)
    table.to_csv(tmp_path / "rows.csv", index=False)
    boost(tmp_path / "rows.csv", tmp_path / "run", 6, "--label-column", "label")
    found = importances(tmp_path / "run")
    assert list(found.index) == [names[0], "'=kind", *names[2:]]
    for kind in ["gain", "weight", "cover", "total_gain", "total_cover"]:
        scores = stock(tmp_path / "run").get_score(importance_type=kind)
        assert list(found[kind]) == pytest.approx([*scores.values(), 0], rel=1e-5)
    assert list(found["importance"]) == pytest.approx(found["gain"] / found["gain"].sum(), rel=1e-4)


@pytest.mark.parametrize(
    ("name", "line", "expected"),
    [("rows.svm", "{0} 3:1 70:{0}", ["70"]), ("rows.csv", "1,{0},{0}", ["column 2", "column 1"])],
)
def test_importances_of_columns_without_names(tmp_path, name, line, expected):
    (tmp_path / name).write_text("".join(line.format(i % 7) + "\n" for i in range(50)))
    (tmp_path / "importances.csv").write_text("mine")
    words = ["train", "boost", tmp_path / name, "--rounds", 2, "--out", tmp_path]
    assert "importances.csv would be replaced" in refused(*words)
    boost(tmp_path / name, tmp_path / "run", 2)
    assert list(importances(tmp_path / "run").index) == expected


def test_an_xgboost_that_configures_at_once_gets_its_parameters_together(tmp_path, monkeypatch):
    cache = (BUILD / "CMakeCache.txt").read_text()
    library = Path(re.search("^xgboost_LIBRARY:FILEPATH=(.*)", cache, re.MULTILINE)[1])
    source = Path(__file__).with_name("xgboost_in_batches.c")
    flags = ["-D_GNU_SOURCE", "-shared", "-fPIC", f"-Wl,--no-as-needed,-rpath,{library.parent}"]
    subprocess.run(["cc", *flags, source, library, "-o", tmp_path / "mock.so"], check=True)
    file = tmp_path / "rows.csv"
    covey("generate", "table", "--rows", 300, "--classes", 3, "--out", file)
    flags = [*params(*SAMPLING, "eval_metric=merror", "eval_metric=mlogloss"), "--valid", file]
    monkeypatch.setenv("COVEY_XGBOOST", str(library))
    expected = boost(file, tmp_path / "plain", 4, *flags)
    monkeypatch.setenv("COVEY_XGBOOST", str(tmp_path / "mock.so"))
    monkeypatch.setenv("MOCK_LOG", str(tmp_path / "log"))
    boost(file, tmp_path / "run", 2, *flags)
    assert boost(file, tmp_path / "run", 4, *flags) == expected
    assert len(printed(tmp_path / "run", file)) == 300
    batches = [json.loads(line)["params"] for line in (tmp_path / "log").read_text().splitlines()]
    whole = [dict(batch) for batch in batches if "objective" in dict(batch)]
    assert all("num_class" in batch for batch in whole) and "base_score" in whole[-1]
