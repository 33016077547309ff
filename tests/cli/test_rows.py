"""How the trainers of rows read their files."""

import gzip
import json
import re
from datetime import date

import numpy as np
import pytest
from driver import covey, data, metrics, model, refused, rows_of
from safetensors import safe_open

TABLE = "id,size,colour,seen,label\n" + "".join(
    f"{i},{'NA' if i == 5 else i % 7 + 0.5},{['red', 'green', ''][i % 3]},2024-01-{i + 1:02},"
    f"{'big' if i % 7 > 3 else 'small'}\n"
    for i in range(30)
)
PAIRS = "+1 1:2 3:0.5\n-1 2:1\n-1\n+1 3:-4 5:1e2\n"


@pytest.fixture
def train(tmp_path):
    """Trains on a text or on bytes, and returns the run."""

    def run(content, *flags, code=0):
        out = tmp_path / f"run{len(list(tmp_path.iterdir()))}"
        file = tmp_path / "rows"
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        done = covey("train", "linear", file, "--steps", 200, "--out", out, *flags, code=code)
        assert out.exists() == (code == 0)
        return done.stderr if code else out

    return run


def predict(run, content):
    (run / "new").write_text(content)
    return covey("predict", run, run / "new")


def schema(run):
    with safe_open(run / "model.safetensors", "numpy") as file:
        return json.loads(file.metadata()["data"])


def test_columns_are_numbers_text_or_dates_and_ids_are_left_out(train):
    found = schema(train(TABLE))
    kinds = [(field["name"], field["kind"]) for field in found["features"]]
    assert kinds == [("size", "number"), ("colour", "text"), ("seen", "time")]
    assert (found["features"][1]["categories"], found["classes"]) == (
        ["red", "green"],
        ["big", "small"],
    )
    chosen = schema(train(TABLE, "--feature-columns", "1-2", "--text-columns", "size"))
    assert [field["kind"] for field in chosen["features"]] == ["number", "text"]


def test_a_table_as_people_save_it_gives_the_same_model(train):
    clean = model(train(TABLE))
    german = "Report;;;;\n\n" + TABLE.replace(",", ";").replace(".", ",")
    for content in [german.replace("\n", "\r\n").encode("utf-16"), gzip.compress(TABLE.encode())]:
        assert model(train(content)) == clean
    assert model(train(TABLE + "30,1.5,red,2024-02-01,\n")) == clean


@pytest.mark.parametrize(
    "line", ["2024-01-01 0{0}:30,{0},{1}", "{0},2024-01-01 0{0}:30,{1}", "1{0}:30,{1}"]
)
def test_times_of_day_do_not_make_a_table_libsvm(train, line):
    assert (
        schema(train("".join(line.format(i % 3, i % 2) + "\n" for i in range(20))))["format"]
        == "columns"
    )


def test_none_among_words_is_a_class(train):
    rows = "".join(f"{i},{['None', 'Apnea', 'Insomnia'][i % 3]}\n" for i in range(9))
    assert schema(train("x,label\n" + rows))["classes"] == ["Apnea", "Insomnia", "None"]


def test_libsvm_as_people_save_it_gives_the_same_model(train):
    untidy = (
        "# made by hand\r\n+1\t3:.50 1:+2. # two\r\n\r\n-1 2:1e0 \r\n-1.0\r\n1 3:-4.000 5:100\r\n"
    )
    assert model(train(untidy)) == model(train(PAIRS))


def test_other_files_are_matched_by_name_or_by_position(train):
    run = train(TABLE)
    expected = rows_of(covey("predict", run, run.parent / "rows"))[:2]
    assert [row["label"] for row in expected] == ["small", "small"]
    for content in [
        "seen,extra,colour,size\n2024-01-01,x,red,0.5\n2024-01-02,y,green,1.5\n",
        "0,0.5,red,2024-01-01,\n1,1.5,green,2024-01-02,\n",
        "0,0.5,red,2024-01-01\n1,1.5,green,2024-01-02\n",
    ]:
        assert rows_of(predict(run, content)) == expected
    done = predict(run, "size,colour,seen\n1,blue,2024-01-01\n1,,2024-01-01\n")
    assert "new:2: here and in 0 more rows, column 2 (colour) has a value" in done.stderr
    assert rows_of(done)[0]["probability"] == rows_of(done)[1]["probability"]
    (run / "new").write_text("size,seen\n1,2024-01-01\n")
    assert 'there is no column "colour"' in refused("predict", run, run / "new")
    (run / "new").write_text(PAIRS)
    assert "is LIBSVM text, and the training file was not" in refused("predict", run, run / "new")


def test_a_number_never_missing_in_training_counts_as_its_mean(train):
    rows = [f"{i + 100},{int(i % 4 == 0) * 6},{2 * i + 9 * (i % 4 == 0)}.5\n" for i in range(20)]
    run = train("a,b,y\n" + "".join(rows))
    missing, mean = rows_of(predict(run, "a,b\nNA,NA\n109.5,1.5\n"))
    assert float(missing["prediction"]) == pytest.approx(float(mean["prediction"]))


def test_the_index_base_is_stored_with_the_model(train):
    run = train("1 0:1\n0 1:1\n")
    assert [row["label"] for row in rows_of(predict(run, "1:1\n"))] == ["0"]
    run = train("1 1:1\n0 2:1\n")
    done = predict(run, "1:1 7:5\n")
    assert [row["label"] for row in rows_of(done)] == ["1"]
    assert "index above the training file's" in done.stderr
    (run / "new").write_text("1:1\n0:1\n")
    assert "new:2: index 0" in refused("predict", run, run / "new")
    assert len(rows_of(predict(train("1 1:1\n0 2:1\n", "--index-base", 0), "0:1\n"))) == 1


@pytest.mark.parametrize(("kind", "order"), [("<f4", "C"), (">f8", "F")])
def test_an_array_reads_like_text_without_a_header(train, tmp_path, kind, order):
    values = np.array([[i % 2, i / 4, np.nan if i == 3 else i % 5] for i in range(12)])
    np.save(tmp_path / "array.npy", np.array(values, dtype=kind, order=order))
    text = "".join(f"{row[0]:.0f},{row[1]},{row[2]}\n" for row in values)
    whole = (tmp_path / "array.npy").read_bytes()
    assert model(train(whole, "--label-column", 1)) == model(train(text, "--label-column", 1))
    assert "truncated" in train(whole[:-1], code=2)


@pytest.mark.parametrize(
    ("labels", "classes"),
    [(["10", "9", "9.0", "+9"], ["9", "10"]), (["b", "a", "B", "7"], ["7", "B", "a", "b"]),
     (["0.5", "1", "2"], []), (list(map(str, range(33))), [])],
)  # fmt: skip
def test_labels_are_classes_or_quantities(train, labels, classes):
    assert schema(train("".join(f"{label} 1:1\n" for label in labels)))["classes"] == classes


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        ("1 1:1\n0 2:x\n", [], 'rows:2:3: "2:x"'),
        ("1 1:1\n0,2,3\n", [], 'rows:2:1: "0,2,3" is not one label'),
        ("1 1:1\n2:1\n", [], "rows:2: the row has no label"),
        ("1 1:1\n0 999999999:1\n", [], "rows:2: index 999999999 is over the limit"),
        ("1 1:1\n1 2:1\n", [], 'every row has the label "1"'),
        ("0.5 1:1\n1.5 1:2\nhigh 1:3\n", [], 'rows:3: "high" in the column of labels is not'),
        ("a 1:1\nb 1:2\n", ["--loss", "squared"], 'rows:1: "a" in the column of labels is not'),
        (PAIRS, ["--label-column", "y"], "no columns for a flag"),
        (TABLE, ["--label-column", "kind"], 'the columns are "id", "size"'),
        (TABLE.replace(",2.5,", ",2.5cm,", 1), [], 'rows:4: "2.5cm" in column 2 (size)'),
        (
            TABLE.replace("2024-01-09", "soon"),
            [],
            'rows:10: "soon" in column 4 (seen) is not a date',
        ),
        ("price,label\n$1,a\n$2,b\n", [], 'values such as "$1"'),
        (TABLE.replace("2024-01-", "1/2/"), [], 'such as "1/2/01"; save them as plain'),
        (TABLE.replace("2024-01-", "1/2/20"), [], "may have the day or the month first"),
        (
            TABLE.replace("2024-01-2", "1/13/202").replace("2024-01-3", "13/1/202"),
            [],
            "other way round",
        ),
        ("1 1:0,5\n0 2:1,5\n", [], 'rows:1:3: "1:0,5"'),
        ("x,label\n1,\n2,NA\n", [], "no rows with a label"),
        ("label\n1\n2\n", [], "no column is left"),
    ],
)
def test_bad_input_names_its_place_and_cause(train, content, flags, message):
    assert message in train(content, *flags, code=2)


def test_a_test_file_with_other_labels_is_refused(train, tmp_path):
    (tmp_path / "test").write_text("1 1:1\n0 2:1\n")
    assert 'test:2: the label "0" is not in' in train(PAIRS, "--test", tmp_path / "test", code=2)


def test_real_tables_need_no_tuning(tmp_path):
    penguins = data("penguins/penguins.csv")
    flags = ["--label-column", "species", "--test", penguins]
    covey("train", "linear", penguins, *flags, "--out", tmp_path / "penguins")
    assert metrics(tmp_path / "penguins")["test_accuracy"] >= 0.99
    wine = data("wine-quality/winequality-white.csv")
    covey("train", "linear", wine, "--loss", "squared", "--test", wine, "--out", tmp_path / "wine")
    values = np.loadtxt(wine, delimiter=";", skiprows=1)
    least = np.linalg.lstsq(np.c_[values[:, :-1], np.ones(len(values))], values[:, -1])[1][0]
    assert metrics(tmp_path / "wine")["test_rmse"] == pytest.approx(
        (least / len(values)) ** 0.5, rel=2e-3
    )


@pytest.mark.parametrize(
    "form",
    [
        "%d/%m/%Y",
        "%-m/%-d/%Y 12:00 AM",
        "%d.%m.%Y 00:00",
        "%d %b %Y",
        '"%B %d, %Y"',
        "%F 00:00:00 UTC",
    ],
)
def test_dates_in_any_clear_form_give_the_same_model(train, form):
    saved = re.sub(r"2024-01-\d\d", lambda day: date.fromisoformat(day[0]).strftime(form), TABLE)
    assert model(train(saved)) == model(train(TABLE))
