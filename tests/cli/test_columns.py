"""The columns of tables of rows and of nodes: their uses, types and names."""

import csv
import json
import random
from datetime import datetime, timedelta

import numpy as np
import pytest
from driver import covey, metrics, refused, rows_of
from tables import Fit, manifest_of, write

from bench.support.stored_graph import StoredGraph

HEADER = "age,sector,joined,label"
ROWS = [
    [20 + i * 7 % 45, ["farm", "shop", ""][i % 3], f"August {1 + i % 28}, 2017", i % 13 + 0.5]
    for i in range(60)
]


def test_quoting_and_padding_change_nothing(tmp_path):
    clean, draw = Fit(tmp_path, write(tmp_path / "t", HEADER, ROWS)).model, random.Random(0)
    pads = ["", " ", "\t", "\u00a0 "]
    for _ in range(3):
        rows = [
            [f"{draw.choice(pads)}{value}{draw.choice(pads)}" for value in row]
            for row in [HEADER.split(","), *ROWS]
        ]
        assert Fit(tmp_path, write(tmp_path / "t", "", rows, quoting=csv.QUOTE_ALL)).model == clean


@pytest.mark.parametrize("form", ["%Y%m%dT%H%M%S", "%Y%m%dT%H%M", "%Y%m%dT%H%M%S.25Z"])
def test_compact_times_are_times(tmp_path, form):
    def model(form):
        times = [datetime(2014, 10, 13) + timedelta(minutes=977 * i) for i in range(30)]
        rows = [[time.strftime(form), i + 0.5] for i, time in enumerate(times)]
        return Fit(tmp_path, write(tmp_path / "t", "sold,label", rows)).model

    assert model(form) == model("%F %T")


@pytest.mark.parametrize("form", ["${:,.2f}", "{:,.0f} kr", "€{:.0f}", "USD {:.1f}", "{:.1f}%"])
def test_amounts_do_not_become_classes_unasked(tmp_path, form):
    path = write(tmp_path / "t", "area,price", [[i, form.format(35.5 * i)] for i in range(40)])
    assert "column 2 (price) has 40 labels such as" in Fit(tmp_path, path, code=2).messages
    assert len(Fit(tmp_path, path, "--label-kind", "class").schema["classes"]) == 40


def test_the_label_kind_can_be_given(tmp_path):
    path = write(tmp_path / "t", "x,label", [[i, i % 3] for i in range(30)])
    assert Fit(tmp_path, path, "--label-kind", "quantity").schema["classes"] == []
    assert len(Fit(tmp_path, path, "--label-kind", "class", kind="boost").schema["classes"]) == 3
    flags = ["--label-kind", "class", "--loss", "squared"]
    assert "--loss takes quantities" in Fit(tmp_path, path, *flags, code=2).messages
    for form, count in [("B{}", 40), ("{}A", 400)]:
        codes = write(tmp_path / "t", "x,label", [[i, form.format(i % 40)] for i in range(count)])
        assert len(Fit(tmp_path, codes).schema["classes"]) == 40


def test_a_nodes_class_is_as_it_is_spelt(tmp_path):
    nodes = write(tmp_path / "n", "id,label", [[i, ["1.1", "1.10"][i % 2]] for i in range(9)])
    graph = manifest_of(tmp_path, "--edges", write(tmp_path / "e", "", [[0, 1]]), "--nodes", nodes)
    assert graph["node_types"][0]["classes"] == ["1.1", "1.10"]


def test_an_ignored_column_says_nothing_of_the_decimal_mark(tmp_path):
    path = write(tmp_path / "t", "tags,x,label", [["1,5", i + 0.5, i % 2] for i in range(20)])
    assert list(Fit(tmp_path, path, "--ignore-columns", "tags").features) == ["x"]


@pytest.mark.parametrize(
    ("header", "label"),
    [("id,y,a,b", "y"), ("id,x,y,b", "b"), ("id,category,y,b", "y"), ("a,Class,b,id", "Class"),
     ("a,b,c,id", "c")],
)  # fmt: skip
def test_import_and_train_take_the_same_labels(tmp_path, header, label):
    names = header.split(",")
    rows = [[i if name == "id" else f"{name}{i % 2}" for name in names] for i in range(20)]
    path, classes = write(tmp_path / "t", header, rows), [f"{label}0", f"{label}1"]
    assert Fit(tmp_path, path).schema["classes"] == classes
    graph = manifest_of(tmp_path, "--edges", write(tmp_path / "e", "", [[0, 1]]), "--nodes", path)
    assert graph["node_types"][0]["classes"] == classes


def test_features_are_left_out_or_kept_in_the_order_given(tmp_path):
    path = write(tmp_path / "t", HEADER, ROWS)
    assert list(Fit(tmp_path, path, "--ignore-columns", "sector").features) == ["age", "joined"]
    assert list(Fit(tmp_path, path, "--feature-columns", "3,age,3").features) == ["joined", "age"]
    twice = ["--ignore-columns", "sector", "--ignore-columns", "age"]
    assert "give one list, such as sector,age" in Fit(tmp_path, path, *twice, code=2).messages
    numbered = write(tmp_path / "n", "0,1,2,label", ROWS)
    for table, given in [(path, "-age"), (numbered, "-2")]:
        done = Fit(tmp_path, table, "--feature-columns", given, code=2)
        assert "leave columns out with --ignore-columns" in done.messages


@pytest.mark.parametrize("name", ["Age", "age %", "a_ge"])
def test_a_similar_column_does_not_stand_in(tmp_path, name):
    fit = Fit(tmp_path, write(tmp_path / "t", HEADER, ROWS))
    other = write(tmp_path / "new", HEADER.replace("age", name), ROWS)
    assert 'there is no column "age"' in refused("predict", fit.run, other)
    assert 'no column "age"' in Fit(tmp_path, tmp_path / "t", "--test", other, code=2).messages


def test_notes_name_their_columns(tmp_path):
    rows = [
        [["NA", "EU", ""][i % 3], ["Yes", "yes", "No"][i % 3], int(i % 3 == 0)] for i in range(30)
    ]
    path = write(tmp_path / "t", "continent,partner,label", rows)
    fit = Fit(tmp_path, path)
    assert 'taking "NA" in column 1 (continent) as missing; --keep-na' in fit.messages
    assert 'column 2 (partner) has both "Yes" and "yes"' in fit.messages
    new = write(tmp_path / "new", "partner,continent", [["maybe", "NA"], ["No", ""], ["No", "NA"]])
    messages = covey("predict", fit.run, new).stderr
    assert "column 1 (partner) has a value" in messages and "continent" not in messages
    kept = Fit(tmp_path, path, "--keep-na")
    assert kept.features["continent"]["categories"] == ["NA", "EU"]
    assert len({row["probability"] for row in kept.predict(new)[1:]}) == 2


@pytest.mark.parametrize("kind", ["linear", "boost"])
def test_a_split_column_is_three_files(tmp_path, kind):
    splits = ["train", "Train", "valid", "test", ""]
    rows = [[*row, splits[i % 5]] for i, row in enumerate(ROWS)]
    rows[2][1] = "unseen"
    whole = write(tmp_path / "t", HEADER + ",part", rows)
    one = Fit(tmp_path, whole, "--split-column", "part", kind=kind)
    train, valid, test = (
        write(tmp_path / name, HEADER + ",part", [row for row in rows if row[4].lower() == name])
        for name in ["train", "valid", "test"]
    )
    flags = ["--valid", valid, "--test", test, "--ignore-columns", "part"]
    three = Fit(tmp_path, train, *flags, kind=kind)
    assert one.model == three.model and "(sector) has a value" in one.messages
    for name in ["val_rmse", "test_rmse"]:
        assert metrics(one.run)[name] == metrics(three.run)[name]
    done = Fit(tmp_path, whole, "--split-column", "sector", kind=kind, code=2)
    assert '"farm" in column 2 (sector) is no split' in done.messages


def test_a_linear_model_weighs_its_rows(tmp_path):
    draw = np.random.default_rng(0)
    x, weights = draw.normal(size=400), draw.choice([0, 100, 900], 400)
    y = 2 * x + 3 * (weights == 900) * x + 50 * (weights == 0)
    path = write(tmp_path / "t", "x,label,w", np.column_stack([x, y, weights]).tolist())
    flags = ["--weight-column", "w", "--steps", 3000]
    fit = Fit(tmp_path, path, *flags)
    found = [float(row["prediction"]) for row in fit.predict(path)]
    assert found == pytest.approx(np.polyval(np.polyfit(x, y, 1, w=weights**0.5), x), abs=0.1)
    assert Fit(tmp_path, path, *flags, "-n", 3).model == fit.model


def people(count, seed):
    """An income far from 0 decides, with the city."""
    draw, rows = random.Random(seed), []
    for node in range(count):
        income, city = round(draw.gauss(1e5, 3e4)), draw.choice(["Oslo", "Lima", "Pune"])
        label = int(income + 4e4 * (city == "Oslo") > 11e4)
        rows.append([node, f"name {node}", "NA" if node % 29 == 3 else income, city, label])
    return rows


def test_a_node_table_takes_categories_and_missing_values(tmp_path):
    rows = [
        [0, "a", 2, "Oslo", 0],
        [1, "b", "", "", 1],
        [2, "c", 4, "Lima", 0],
        [3, "d", 3, "Oslo", 1],
    ]
    nodes = write(tmp_path / "nodes", "id,name,size,city,label", rows)
    words = ["import", "--edges", write(tmp_path / "e", "", [[0, 1]]), "--nodes", nodes]
    messages = covey(*words, "--out", tmp_path / "graph").stderr
    assert "not using column 2 (name)" in messages and "column 3 (size) has 1 missing" in messages
    expected = [[2, 0, 1, 0], [3, 1, 0, 0], [4, 0, 0, 1], [3, 0, 1, 0]]
    assert StoredGraph(tmp_path / "graph").node_array("features").tolist() == expected
    graph = manifest_of(tmp_path, *words[1:], "--ignore-columns", "size,name")
    assert graph["node_types"][0]["columns"] == [{"name": "city", "categories": ["Oslo", "Lima"]}]
    more = write(tmp_path / "more", "id,a,b", [[i, i, -i] for i in range(4)])
    flags = ["--ignore-columns", "name", "--features", more, "--ignore-columns", "a"]
    graph = manifest_of(tmp_path, *words[1:], *flags)
    assert graph["node_types"][0]["columns"] == [{"name": "b"}]


def test_a_graphs_split_and_label_kind_can_be_given(tmp_path):
    rows = [[i, ["train", "dev"][i % 2], i, i * 1.37] for i in range(200)]
    flags = ["--edges", write(tmp_path / "e", "", [[0, 1]]), "--nodes", tmp_path / "nodes"]
    write(tmp_path / "nodes", "id,fold,code,price", rows)
    done = covey("import", *flags, "--out", tmp_path / "graph")
    assert "column 4 (price) as quantities" in done.stderr and "quantities" in done.stdout
    assert (
        len(manifest_of(tmp_path, *flags, "--label-kind", "class")["node_types"][0]["classes"])
        == 200
    )
    manifest_of(tmp_path, *flags, "--label-column", "code", "--split-column", "fold")
    assert StoredGraph(tmp_path / "graph").node_array("splits").tolist() == [1, 2] * 100


@pytest.mark.parametrize("kind", ["sage", "gcn"])
def test_a_network_scales_its_columns_and_finds_them_by_name(tmp_path, kind):
    rows, graph = people(400, 1), tmp_path / "graph"
    edges = write(tmp_path / "e", "", [[i, i + 1] for i in range(0, 398, 20)])

    def predictions(header, rows):
        manifest_of(tmp_path, "--edges", edges, "--nodes", write(tmp_path / "n", header, rows))
        printed = rows_of(covey("predict", tmp_path / "1", graph))
        return [float(row["positive_probability"]) for row in printed[:400]]

    header = "id,name,income,city,label"
    manifest_of(tmp_path, "--edges", edges, "--nodes", write(tmp_path / "n", header, rows))
    for workers in [1, 3]:
        flags = ["--fanout", "2,2", "--hidden", 16, "--batch", 64, "--lr", 0.02, "-n", workers]
        covey("train", kind, graph, *flags, "--out", tmp_path / str(workers))
    models = [(tmp_path / run / "model.safetensors").read_bytes() for run in "13"]
    assert models[0] == models[1] and metrics(tmp_path / "1")["test_accuracy"] > 0.85
    # The first release would predict without the scaling.
    assert b'"covey_version":"2"' in models[0]
    expected = predictions(header, rows)
    # Other columns, another order of categories, a new category, and other means.
    more = [*rows, *([400 + i, f"x{i}", 9e5, "Rome", 0] for i in range(50))]
    moved = [[city, i % 3, i, label, income] for i, _, income, city, label in reversed(more)]
    assert predictions("city,extra,id,label,income", moved) == pytest.approx(expected, abs=1e-4)
    assert json.loads((graph / "graph.json").read_text())["node_types"][0]["features"] == 7
    with pytest.raises(AssertionError, match='the nodes have no column "income"'):
        predictions("id,name,Income,city,label", rows)
