"""What makes a graph version 2: quantities, sets of labels, and edges' splits."""

import csv

import numpy as np
import pytest
from driver import covey, data, refused
from test_import import EDGES, NODES, command, imported

from bench.support.stored_graph import StoredGraph

MULTI = ["--label-kind", "multi"]


def sets_of(graph, node_type=0):
    names = graph.manifest["node_types"][node_type]["label_sets"]
    words = graph.node_array("label-sets", node_type)
    assert words.shape[1] == (len(names) + 31) // 32
    return [
        {n for k, n in enumerate(names) if row[k // 32] >> k % 32 & 1} for row in words.tolist()
    ]


def table(cells):
    rows = [f'{i},"{cell.replace(chr(34), 2 * chr(34))}",train\n' for i, cell in enumerate(cells)]
    return "id,label,split\n" + "".join(rows)


def test_quantities_are_kept_with_the_training_nodes_scaling(memory_path):
    nodes = "id;label;split\n3;1,5;train\n1;NA;train\n2;-4;test\n0;5,5;train\n"
    graph = imported(memory_path, "--label-kind", "quantity", edges=EDGES, nodes=nodes)
    np.testing.assert_equal(graph.node_array("quantities"), [5.5, np.nan, -4, 1.5])
    assert graph.node_array("splits").tolist() == [1, 0, 3, 1]
    assert graph.common("nodes0.train").tolist() == [0, 3]
    entry = graph.manifest["node_types"][0]
    assert (entry["classes"], entry["quantities"]) == ([], {"center": 3.5, "scale": 2})
    assert graph.manifest["version"] == 2 and "nodes0.labels" not in graph.manifest["arrays"]


def test_quantities_from_libsvm_are_split_at_random_and_need_not_vary(memory_path):
    graph = imported(memory_path, "--label-kind", "quantity", edges=EDGES, features="7 1:1\n" * 10)
    assert graph.manifest["node_types"][0]["quantities"] == {"center": 7, "scale": 1}
    assert np.bincount(graph.node_array("splits")).tolist() == [0, 6, 2, 2]


@pytest.mark.parametrize(
    ("cells", "a", "b"),
    [
        (["b|a", "a|", "[]", ""], "a", "b"),
        (["b; a", "a;a", "[]", "NA"], "a", "b"),
        (["10,9", "9", "[]", ""], "9", "10"),
        (["x, y|a", "a", "[]", ""], "a", "x, y"),
        (["['x, y', \"it's\"]", "['it\\'s']", "[ ]", ""], "it's", "x, y"),
        (["['b' 'a']", "('a',)", "()", ""], "a", "b"),
        (["[10  9]", "{9}", "{}", ""], "9", "10"),
    ],
)
def test_a_column_lists_several_labels(memory_path, cells, a, b):
    graph = imported(memory_path, *MULTI, edges=EDGES, nodes=table(cells))
    assert graph.manifest["node_types"][0]["label_sets"] == [a, b]
    assert sets_of(graph) == [{a, b}, {a}, set(), set()]
    assert graph.node_array("splits").tolist() == [1, 1, 1, 0]


def test_each_label_may_have_a_column(memory_path):
    flags = np.random.default_rng(0).integers(0, 2, (3, 40))
    rows = [f"{3 - i},{i},{','.join(map(str, row))}\n" for i, row in enumerate(flags)]
    header = "id,size," + ",".join(f"l{k}" for k in range(40))
    nodes = f"{header}\n{''.join(rows)}0,9{',' * 40}\n"
    graph = imported(memory_path, *MULTI, "--label-column", "3-42", edges=EDGES, nodes=nodes)
    assert sets_of(graph) == [set(), *({f"l{k}" for k in row.nonzero()[0]} for row in flags[::-1])]
    assert graph.node_array("splits").tolist() == [0, 1, 1, 1]
    assert graph.node_array("features").tolist() == [[9], [2], [1], [0]]


@pytest.mark.parametrize(
    ("columns", "row", "message"),
    [
        ("a,b", "1,0,2", 'nodes:3: "2" in column 3 (b) is neither 0 nor 1'),
        ("a,b", "1,0,", "nodes:3: column 3 (b) has no value"),
        ("a,b", "1,,1", "nodes:3: column 2 (a) has no value"),
        ("a,a", "1,0,1", "column 2 (a), which is ignored or named twice"),
        ("a", "1,['x],1", "nodes:3: a quote is not closed"),
    ],
)
def test_unclear_sets_are_refused(memory_path, columns, row, message):
    files = {"edges": "0,1\n", "nodes": f"id,a,b\n0,1,1\n{row}\n"}
    assert message in refused(*command(memory_path, *MULTI, "--label-column", columns, **files))


def test_barred_labels_stay_classes_with_a_note(memory_path):
    done = covey(*command(memory_path, edges=EDGES, nodes=table(["a|b", "a", "b|c", "a"])))
    assert "pass --label-kind multi" in done.stderr and "3 classes" in done.stdout
    assert StoredGraph(memory_path / "graph").manifest["version"] == 1


def test_a_label_kind_without_labels_gets_a_note(memory_path):
    assert (
        "no column is taken for labels" in covey(*command(memory_path, *MULTI, edges=EDGES)).stderr
    )


def test_movielens_genres(memory_path):
    movies = data("ml-latest-small") / "movies.csv"
    flags = ["--nodes", movies, "--label-column", "genres", *MULTI]
    done = covey(*command(memory_path, *flags, edges="userId,movieId\n1,1\n"))
    assert "sets of 20 labels" in done.stdout
    with movies.open(encoding="utf-8") as file:
        expected = [set(row["genres"].split("|")) for row in csv.DictReader(file)]
    assert sets_of(StoredGraph(memory_path / "graph"), 1) == expected


@pytest.mark.parametrize(
    ("name", "flags"),
    [("split", []), ("fold", ["--edge-split-column", "fold"]), ("fold", ["--split-column", "1"])],
)
def test_edges_keep_their_splits_and_repeats(memory_path, name, flags):
    edges = f"{name},a,b\ntrain,0,1\nTest,1,0\n,1,2\nvalid,2,0\n"
    graph = imported(memory_path, "--undirected", *flags, edges=edges)
    assert graph.common("edges0.splits").tolist() == [1, 3, 0, 2]
    assert graph.lists()["ids"].tolist() == [0, 1, 3, 0, 1, 2, 2, 3]
    assert graph.manifest["version"] == 2


def test_a_split_flag_goes_to_the_file_that_it_can_be_about(memory_path):
    files = []
    for name, split in [("p", "val"), ("q", "test")]:
        (memory_path / name).write_text(f"src,dst,{name}\n0,1,{split}\n")
        files += ["--edges", memory_path / name, "--split-column", name]
    graph = imported(memory_path, *files)
    assert [graph.common(f"edges{t}.splits").tolist() for t in (0, 1)] == [[2], [3]]
    graph = imported(memory_path, *files[:4], nodes="id,p,label\n0,test,a\n1,val,b\n")
    assert graph.node_array("splits").tolist() == [3, 2] and graph.manifest["version"] == 1


@pytest.mark.parametrize(
    ("cell", "flags"), [("0.5", []), ("", []), ("val", ["--edge-split-column", "none"])]
)
def test_an_unused_split_column_leaves_the_graph_as_without_it(memory_path, cell, flags):
    plain = imported(memory_path, "--undirected", edges="src,dst\n0,1\n1,0\n").manifest
    edges = f"src,dst,split\n0,1,{cell}\n1,0,{cell}\n"
    done = covey(*command(memory_path, "--undirected", *flags, edges=edges))
    assert "not using column 3 (split)" in done.stderr
    assert StoredGraph(memory_path / "graph").manifest == plain and plain["version"] == 1


def test_a_late_word_that_is_no_split_is_refused(memory_path):
    edges = "src,dst,split\n" + "0,1,train\n" * 300 + "0,1,tset\n"
    assert 'edges:302: "tset" in column 3 (split)' in refused(*command(memory_path, edges=edges))


@pytest.mark.parametrize(("kind", "array"), [("quantity", "quantities"), ("multi", "label-sets")])
def test_the_new_arrays_are_partitioned_fingerprinted_and_checked(memory_path, kind, array):
    def graph_of(split, label):
        edges = f"src,dst,split\n0,1,train\n2,3,{split}\n"
        nodes = NODES.replace(",b,", ",1,").replace("1,a,", f"1,{label},").replace(",a,", ",2,")
        return imported(memory_path, "--label-kind", kind, edges=edges, nodes=nodes)

    prints = {graph_of(*case).manifest["fingerprint"] for case in [("val", 1), ("test", 2)]}
    graph = graph_of("val", 2)
    assert graph.manifest["fingerprint"] not in prints
    flags = ["--parts", 2, "--method", "stream", "--out", memory_path / "parted"]
    covey("partition", graph.folder, *flags)
    parted = StoredGraph(memory_path / "parted")
    np.testing.assert_equal(parted.node_array(array), graph.node_array(array))
    assert parted.common("edges0.splits").tolist() == [1, 2]
    for member in ["version", "fingerprint", "node_types", "edge_types"]:
        assert parted.manifest[member] == graph.manifest[member]
    for name in ["common/edges0.splits.npy", f"part-0000/nodes0.{array}.npy"]:
        sound = (graph.folder / name).read_bytes()
        (graph.folder / name).write_bytes(sound[:-1] + bytes([sound[-1] ^ 1]))
        assert f"{name}: damaged" in refused("partition", graph.folder, *flags)
        (graph.folder / name).write_bytes(sound)
