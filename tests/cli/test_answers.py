"""What `predict` gives for tables: ids, probabilities and files."""

import json

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import xgboost
from driver import covey, needs_parquet, refused
from tables import Fit, write

KINDS = pytest.mark.parametrize("kind", ["linear", "boost"])


def customers(folder, name, ids, labels=("no", "yes")):
    rows = [[own, i % 12, labels[i % 12 * len(labels) // 12]] for i, own in enumerate(ids)]
    return write(folder / "rows.csv", f"{name},months,label", rows)


@pytest.mark.parametrize(
    ("name", "column", "form"),
    [("id", "id", "{}"), ("customerID", "customerID", "{}-A,B"), ("ID", "input_ID", "00{}"),
     ("", "index", "{}")],
)  # fmt: skip
def test_answers_carry_the_rows_own_ids(tmp_path, name, column, form):
    ids = [form.format(9000 - 7 * i) for i in range(48)]
    path = customers(tmp_path, name, ids)
    fit = Fit(tmp_path, path)
    assert [row[column] for row in fit.predict(path)] == ids
    assert [row["id"] for row in fit.predict(path, "--id-column", "none")] == [*map(str, range(48))]
    assert fit.predict(path, "--id-column", "months")[13]["months"] == "1"


def test_ids_that_repeat_are_still_the_rows_own(tmp_path):
    fit = Fit(tmp_path, customers(tmp_path, "id", range(48)))
    assert [row["id"] for row in fit.predict(customers(tmp_path, "id", "778"))] == [*"778"]


@KINDS
def test_the_positive_class_and_every_class_get_their_probability(tmp_path, kind):
    path = customers(tmp_path, "id", range(48))
    rows = Fit(tmp_path, path, kind=kind).predict(path)
    assert list(rows[0]) == ["id", "label", "probability", "positive_probability"]
    assert {row["label"] for row in rows} == {"no", "yes"}
    for row in rows:
        chosen = float(row["probability"])
        expected = chosen if row["label"] == "yes" else 1 - chosen
        assert float(row["positive_probability"]) == pytest.approx(expected, abs=1e-5)

    path = customers(tmp_path, "id", range(48), ["a,", "b", "c"])
    for row in Fit(tmp_path, path, "--label-kind", "class", kind=kind).predict(
        path, "--probabilities"
    ):
        each = {name: float(row[f"probability_{name}"]) for name in ["a,", "b", "c"]}
        assert sum(each.values()) == pytest.approx(1, abs=1e-5)
        assert each[row["label"]] == max(each.values()) == float(row["probability"])


@needs_parquet
@pytest.mark.parametrize(
    ("form", "kind"), [("{}", "int64"), ("0{}", "string"), ('="{}\n', "string")]
)
def test_a_file_of_answers_has_what_is_printed(tmp_path, form, kind):
    path = customers(tmp_path, "user_id", [form.format(2**60 + i) for i in range(48)], ["=0", "1"])
    fit, out = Fit(tmp_path, path, "--ignore-columns", 1), tmp_path / "it's [new]" / "a.parquet"
    printed = fit.predict(path, "--raw")
    assert covey("predict", fit.run, path, "--out", out).stdout == ""
    table = pq.read_table(out)
    assert [str(field.type) for field in table.schema] == ["int64", "string", *2 * ["double"], kind]
    for name in ["id", "label", "user_id"]:
        assert [str(value).strip() for value in table[name].to_pylist()] == [
            row[name].strip() for row in printed
        ]
    assert table["probability"].to_pylist() == [float(row["probability"]) for row in printed]
    covey("predict", fit.run, path, "--out", out.with_suffix(".csv"))
    assert out.with_suffix(".csv").read_text() == covey("predict", fit.run, path).stdout


def test_a_failure_leaves_the_file_as_it_was(tmp_path):
    path = customers(tmp_path, "id", range(48), [0.5, 1.5])
    fit, out = Fit(tmp_path, path), tmp_path / "out" / "a.csv"
    write(out, "old", [])
    assert "needs a model of classes" in refused(
        "predict", fit.run, path, "--probabilities", "--out", out
    )
    assert [file.read_text() for file in out.parent.iterdir()] == ["old\n"]
    assert "--out would replace" in refused("predict", fit.run, path, "--out", path)


def test_stock_xgboost_takes_a_frame_with_the_features_in_the_order_given(tmp_path):
    values = np.random.default_rng(0).integers(0, 50, (80, 3))
    rows = np.column_stack([values, values @ [1, 10, 100] + 0.5]).tolist()
    path, order = write(tmp_path / "t", "age,rooms,income,label", rows), ["income", "age", "rooms"]
    fit = Fit(tmp_path, path, "--feature-columns", ",".join(order), kind="boost")
    booster = xgboost.Booster({"nthread": 1}, model_file=fit.path)
    assert booster.feature_names == order
    ours = [float(row["prediction"]) for row in fit.predict(path)]
    assert booster.inplace_predict(pd.read_csv(path)[order]) == pytest.approx(ours)
    for header in ["a,a,b,label", "a,b<1,c,label", ""]:
        fit = Fit(tmp_path, write(path, header, rows), kind="boost")
        assert not json.loads(fit.model)["learner"].get("feature_names")
