"""The same rows give the same result in every format."""

import datetime
import gzip
import random
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from driver import covey, data, needs_parquet, refused
from tables import Fit, manifest_of, write

from bench.support.stored_graph import StoredGraph


def random_columns(seed, count=300):
    draw = random.Random(seed)

    def column(make):
        return [None if draw.random() < 0.1 else make() for _ in range(count)]

    start = datetime.datetime(2020, 1, 1)
    return {
        "id": [f"n{i}" for i in range(count)],
        "count": column(lambda: draw.randrange(-5, 10**6)),
        "size": column(draw.random),
        "price": column(lambda: Decimal(draw.randrange(10**5)) / 100),
        "is new": column(lambda: draw.random() < 0.5),
        "city": column(lambda: draw.choice(["Oslo", "São Paulo", 'a "b", c', " Pune "])),
        "day": column(lambda: start.date() + datetime.timedelta(draw.randrange(900))),
        "seen": column(lambda: start + datetime.timedelta(seconds=draw.randrange(10**8))),
        "label": [draw.choice(["yes", "no"]) for _ in range(count)],
    }


def in_every_form(folder, columns):
    """Some parts have no rows, and their numbers do not sort as text does."""
    header, rows = ",".join(columns), list(zip(*columns.values(), strict=True))
    table, whole = pa.table(columns), write(folder / "t.csv", header, rows)
    pq.write_table(table, folder / "t.parquet", row_group_size=70)
    with pa.CompressedOutputStream(str(folder / "t.zst"), "zstd") as file:
        file.write(whole.read_bytes())
    (folder / "t.parquet.gz").write_bytes(gzip.compress((folder / "t.parquet").read_bytes()))
    (folder / "parquet").mkdir()
    for number, (first, end) in enumerate([(0, 0), (0, 1), (1, 130), (130, 130), (130, 9999)], 7):
        write(folder / "csv" / f"part-{number}.csv", header, rows[first:end])
        pq.write_table(table[first:end], folder / "parquet" / f"part-{number}[*].parquet")
    for parts in ["csv", "parquet"]:
        (folder / parts / "_SUCCESS").write_text("{}")
        (folder / parts / ".part-7.crc").write_bytes(b"crc\0")
        (folder / parts / "part-99").touch()
    names = ["t.csv", "t.parquet", "t.zst", "t.parquet.gz", "csv", "parquet", "csv/*.csv"]
    return [folder / name for name in names]


@needs_parquet
@pytest.mark.parametrize(("seed", "kind"), [(0, "linear"), (1, "boost")])
def test_every_form_gives_the_same_model_and_answers(tmp_path, seed, kind):
    first, *others = in_every_form(tmp_path, random_columns(seed))
    clean = Fit(tmp_path, first, kind=kind)
    kinds = [field["kind"] for field in clean.features.values()]
    assert kinds == 4 * ["number"] + ["text", "time", "time"]
    answers = clean.predict(first)
    for path in others:
        assert Fit(tmp_path, path, kind=kind).model == clean.model, path
        assert clean.predict(path) == answers
    for path in [first, others[0]]:
        with path.open("rb") as file:
            assert clean.predict("-", stdin=file) == answers
    assert Fit(tmp_path, "-", kind=kind, input=first.read_text()).model == clean.model


@needs_parquet
def test_every_form_gives_the_same_graph(tmp_path):
    draw, start = random.Random(2), datetime.datetime(1969, 12, 25)
    edges = {end: [f"n{draw.randrange(300)}" for _ in range(900)] for end in ["src", "dst"]}
    edges["timestamp"] = [start + datetime.timedelta(0, draw.uniform(0, 1e6)) for _ in range(900)]
    edges["weight"] = [draw.random() for _ in range(900)]
    forms = [in_every_form(tmp_path / "e", edges), in_every_form(tmp_path / "n", random_columns(2))]
    found = [manifest_of(tmp_path, "--edges", e, "--nodes", n) for e, n in zip(*forms, strict=True)]
    assert found == [found[0]] * 7 and found[0]["node_types"][0]["features"] == 16


@pytest.mark.parametrize("kind", ["<i8", ">i4", "u1", "<f4"])
def test_edges_may_be_an_array_either_way_round(tmp_path, kind):
    edges = np.random.default_rng(0).integers(0, 30, (50, 2)) + (2**55 if kind == "<i8" else 0)
    expected = manifest_of(tmp_path, "--edges", write(tmp_path / "e.csv", "", edges.tolist()))
    for array in [edges, edges.T, edges.T.copy()]:
        np.save(tmp_path / "e.npy", array.astype(kind))
        assert manifest_of(tmp_path, "--edges", tmp_path / "e.npy") == expected


def test_an_array_of_three_long_rows_is_no_list_of_edges(tmp_path):
    np.save(tmp_path / "e.npy", np.ones((3, 50), int))
    assert "3 x 50" in refused("import", "--edges", tmp_path / "e.npy", "--out", tmp_path / "g")


@pytest.mark.parametrize("codec", ["gzip", "zstd"])
@pytest.mark.parametrize("threads", [1, 2])
def test_a_large_compressed_file_that_was_cut_is_refused(tmp_path, codec, threads):
    draw, path = random.Random(4), tmp_path / "edges"
    text = "".join(f"{draw.randrange(9999)},{draw.randrange(9999)}\n" for _ in range(300_000))
    whole = pa.compress(text.encode(), codec, asbytes=True)
    for kept in [len(whole) // 3, len(whole) * 9 // 10, len(whole) - 2]:
        path.write_bytes(whole[:kept])
        words = ["import", "--edges", path, "--threads", threads, "--out", tmp_path / "g"]
        assert "is truncated" in refused(*words)


def test_any_threads_give_the_same_graph_and_the_same_error(tmp_path):
    draw = random.Random(3)
    names = [*map(str, range(500)), "x", '"two\nlines"', "é"]
    lines = [f"{draw.choice(names)},{draw.choice(names)},{i % 977}\n" for i in range(200_000)]
    path = tmp_path / "edges.csv"
    path.write_text("src,dst,timestamp\n" + "".join(lines), encoding="utf-8")
    flags = ["--edges", path, "--undirected", "--threads"]
    assert manifest_of(tmp_path, *flags, 1) == manifest_of(tmp_path, *flags, 3)
    times = StoredGraph(tmp_path / "graph").lists()
    assert np.array_equal(times["times"], times["ids"] % 977)
    before = "src,dst,timestamp\n" + "".join(lines[:150_000])
    for fault, cause in [("1,,5\n", "has no node id"), ("1,2,2020-01-01\n", "mixes numbers")]:
        path.write_text(before + fault + "1\n" + "".join(lines[:60_000]), encoding="utf-8")
        message = refused("import", *flags, 3, "--out", tmp_path / "graph")
        assert f"edges.csv:{before.count(chr(10)) + 1}: " in message and cause in message


def test_folders_that_spark_partitions_by_are_columns(tmp_path):
    rows = [[i, "a/b" if i < 10 else "", "no" if i % 10 < 5 else "yes"] for i in range(20)]
    for i in range(0, 20, 5):
        kind = "1%2Fb" if i < 10 else "__HIVE_DEFAULT_PARTITION__"
        folder = tmp_path / "x=1" / f"kind={kind}" / f"label={rows[i][2]}"
        write(folder / "part-0.csv", "size", [row[:1] for row in rows[i : i + 5]])
    whole = write(tmp_path / "t.csv", "size,kind,label", rows)
    whole.write_text(whole.read_text().replace("a/b", "1/b"))
    expected = Fit(tmp_path, whole).model
    assert Fit(tmp_path, tmp_path / "x=1").model == expected
    assert Fit(tmp_path, tmp_path / "x=1/*/*/*.csv").model == expected
    for number, first in enumerate(range(0, 20, 5)):
        path = tmp_path / "kept" / f"label={rows[first][2]}" / f"part-{number}"
        write(path, "label,size", [[row[2], row[0]] for row in rows[first : first + 5]])
    assert list(Fit(tmp_path, tmp_path / "kept").features) == ["size"]


def test_a_header_in_one_part_alone_is_no_edge(tmp_path):
    write(tmp_path / "parts" / "part-0", "src,dst", [[0, 1], [1, 2]])
    write(tmp_path / "parts" / "part-1", "", [[i, i + 1] for i in range(30)])
    words = ["import", "--edges", tmp_path / "parts", "--out", tmp_path / "g"]
    assert "differ in their headers" in refused(*words)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("part-1", "dst,src\n1,2\n", "parts of one table, and differ in their headers"),
        ("part-1", "src,dst\n1,2\n3\n", "part-1:3: 1 field"),
        ("part-1", "src,dst\n1,\n", "part-1:2: column 2 (dst) has no node id"),
        ("a=1/part-1", "src,dst\n1,2\n", "differ in the keys of their folders"),
        ("more/part-1", "src,dst\n1,2\n", "a folder must be named like year=2024"),
        ("_temporary/0", "", "has not finished"),
        ("_delta_log/0.json", "{}", "a Delta table"),
    ],
)
def test_parts_that_do_not_fit_are_refused(tmp_path, name, content, message):
    write(tmp_path / "parts" / "part-0", "src,dst", [[i, i + 1] for i in range(9)])
    (tmp_path / "parts" / name).parent.mkdir(exist_ok=True)
    (tmp_path / "parts" / name).write_text(content)
    assert message in refused("import", "--edges", tmp_path / "parts", "--out", tmp_path / "g")


def test_no_file_and_a_second_dash_are_refused(tmp_path):
    words = ["import", "--out", tmp_path / "out" / "g", "--edges"]
    (tmp_path / "empty").mkdir()
    assert "the folder has no file with data" in refused(*words, tmp_path / "empty")
    assert "matches this pattern" in refused(*words, tmp_path / "*.csv")
    assert "only once" in covey(*words, "-", "--nodes", "-", input="1,2\n", code=2).stderr


def test_a_file_has_one_encoding(tmp_path):
    path, text = tmp_path / "edges.csv", "src,dst\ncafé,bakery\n東京,café\n"
    words = ["import", "--edges", path, "--out", tmp_path / "graph"]
    path.write_bytes(text.encode() + "crêpe,bakery\n".encode("cp1252"))
    assert "edges.csv:4: this line is not UTF-8" in refused(*words)
    for name in ["café", "œuf", "5 €"]:
        path.write_bytes(f"{name},a\n".encode("cp1252") + f"{name},b\n".encode())
        assert "edges.csv:2: " in refused(*words)
    path.write_bytes(text.encode())
    expected = manifest_of(tmp_path, "--edges", path)
    path.write_bytes(text.encode("gb18030"))
    assert manifest_of(tmp_path, "--edges", path, "--encoding", "gb18030") == expected
    assert 'there is no encoding "runes"' in refused(*words, "--encoding", "runes")
    path.write_bytes("café,bakery\n".encode("cp1252"))
    assert "reading it as Windows-1252; --encoding" in covey(*words).stderr


def features_of(folder, table, *flags):
    """The nodes are the table's rows, in their order."""
    edges = write(folder / "edges.csv", "", [[0, 1]])
    words = ["--edges", edges, "--nodes", table, "--id-column", "none", "--label-column", "none"]
    return manifest_of(folder, *words, *flags)["node_types"][0]["columns"]


def stored_values(column, values):
    """What a graph has for a column of pyarrow's."""
    values = [v.decode() if isinstance(v, bytes) else v for v in values]
    if "categories" in column:
        return [
            [v is not None and v.strip() == name for name in column["categories"]] for v in values
        ]
    utc = datetime.UTC
    values = [v.replace(tzinfo=utc).timestamp() if hasattr(v, "tzinfo") else v for v in values]
    numbers = np.array([np.nan if v is None else float(v) for v in values], np.float32)
    marked = [np.nan_to_num(numbers, nan=column.get("fill", 0)), np.isnan(numbers)]
    return np.column_stack(marked[: 1 + ("fill" in column)])


PUBLISHED = [
    "alltypes_dictionary",
    "alltypes_plain",
    "alltypes_plain.snappy",
    "byte_stream_split.zstd",
    "datapage_v2.snappy",
    "delta_encoding_optional_column",
    "delta_encoding_required_column",
    "fixed_length_decimal",
    "float16_nonzeros_and_nans",
    "int32_with_null_pages",
    "list_columns",
    "lz4_raw_compressed",
    "nested_maps.snappy",
]


@needs_parquet
@pytest.mark.parametrize("name", PUBLISHED)
def test_apaches_files_give_pyarrows_values_or_name_their_unfit_columns(tmp_path, name):
    path = data(f"parquet/{name}.parquet")
    table = pq.read_table(path)
    fit = [field.name for field in table.schema if not pa.types.is_nested(field.type)]
    for nested in set(table.column_names) - set(fit):
        with pytest.raises(AssertionError, match=rf"\({nested}(_0)?\) holds (lists|nested)"):
            features_of(tmp_path, path, "--feature-columns", nested)
    if fit:
        columns = features_of(tmp_path, path, "--feature-columns", ",".join(fit))
        assert [column["name"] for column in columns] == fit
        expected = np.hstack([stored_values(c, table[c["name"]].to_pylist()) for c in columns])
        assert np.array_equal(StoredGraph(tmp_path / "graph").node_array("features"), expected)


@needs_parquet
def test_a_list_of_numbers_is_a_column_for_each(tmp_path):
    vectors = [[i % 7, i % 3 / 4] for i in range(40)]
    labels = [int(first > 3) for first, _ in vectors]
    flat = [[*vectors[i], labels[i]] for i in range(40)]
    columns = {"v": pa.array(vectors, pa.list_(pa.float32())), "y": labels}
    pq.write_table(pa.table(columns), tmp_path / "t")
    expected = Fit(tmp_path, write(tmp_path / "t.csv", "v_0,v_1,y", flat)).model
    assert Fit(tmp_path, tmp_path / "t").model == expected
    assert Fit(tmp_path, tmp_path / "t", "--feature-columns", "v").model == expected


@needs_parquet
@pytest.mark.parametrize(
    "index",
    [pd.Index([*range(1, 40), 0]), pd.RangeIndex(100, 180, 2, name="id"),
     pd.Index([f"c{i}" for i in range(40)], name="id")],
)  # fmt: skip
def test_parquet_from_pandas_reads_like_its_csv(tmp_path, index):
    table = pd.DataFrame({"size": np.arange(40) % 7, "label": np.arange(40) % 7 > 3}, index)
    table.to_csv(tmp_path / "t.csv")
    table.to_parquet(tmp_path / "t.parquet")
    fit = Fit(tmp_path, tmp_path / "t.csv")
    assert Fit(tmp_path, tmp_path / "t.parquet").model == fit.model
    assert fit.predict(tmp_path / "t.parquet") == fit.predict(tmp_path / "t.csv")


@needs_parquet
def test_bad_parquet_names_its_place_and_cause(tmp_path):
    path, names = tmp_path / "t.parquet", ['"; DROP', "photo", "label"]
    pq.write_table(pa.table([[1, 2, np.inf], [b"a", b"\xff", b"a"], [0, 1, 0]], names), path)
    assert "column 2 (photo) holds bytes that are not text" in Fit(tmp_path, path, code=2).messages
    done = Fit(tmp_path, path, "--ignore-columns", "photo", code=2)
    assert 'row 3: "inf" in column 1 ("; DROP) is not a finite number' in done.messages
    whole = path.read_bytes()
    for cut in [whole[:5], whole[: len(whole) // 2], whole[:-1], whole[:5] + whole[60:]]:
        path.write_bytes(cut)
        assert "t.parquet: the Parquet file is damaged or" in Fit(tmp_path, path, code=2).messages
