import gzip
import io
import json
import statistics

import numpy as np
import pytest
from driver import covey, data, refused

from bench.support.stored_graph import StoredGraph

EDGES = "src,dst\n0,1\n2,1\n1,0\n3,3\n"
NODES = "id,label,split\n0,b,train\n1,a,val\n2,b,test\n3,a,\n4,,\n"
FEATURES = np.array([[1, 0, 2], [0, 0, 0], [0, 3, 0], [4, 5, 6], [0, 0, 7]], dtype=np.float32)
SVM = "1 1:1 3:2\n0\n1 2:3\n0 1:4 2:5 3:6\n0 3:7\n"


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def command(folder, *flags, **files):
    words = ["import", "--out", folder / "graph", *flags]
    for name, content in files.items():
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        words += [f"--{name}", folder / name]
    return words


def imported(folder, *flags, **files):
    covey(*command(folder, *flags, **files))
    return StoredGraph(folder / "graph")


def neighbors(graph, direction="in"):
    lists = graph.lists(0, direction)
    return [part.tolist() for part in np.split(lists["neighbors"], lists["offsets"][1:-1])]


def names(graph):
    return graph.common("nodes0.names").tobytes().decode().split("\0")[:-1]


def test_edges_labels_and_splits(tmp_path):
    graph = imported(tmp_path, edges=EDGES, nodes=NODES)
    assert neighbors(graph) == [[1], [0, 2], [], [3], []]
    assert neighbors(graph, "out") == [[1], [0], [1], [3], []]
    assert graph.manifest["node_types"][0]["classes"] == ["a", "b"]
    assert graph.node_array("labels").tolist() == [1, 0, 1, 0, -1]
    assert graph.node_array("splits").tolist() == [1, 2, 3, 0, 0]


def test_undirected_edges_are_kept_once_each_way(tmp_path):
    graph = imported(tmp_path, "--undirected", edges=EDGES, nodes=NODES)
    assert neighbors(graph) == [[1], [0, 2], [1], [3], []]
    assert graph.lists()["ids"].tolist() == [0, 0, 1, 1, 3]


FEATURE_FILES = {
    "libsvm": SVM,
    "libsvm from 0": "1 0:1 2:2\n0\n1 1:3\n0 0:4 1:5 2:6\n0 2:7\n",
    "libsvm gzipped": gzip.compress(SVM.encode()),
    "plain": "1,0,2\n0,0,0\n0,3,0\n4,5,6\n0,0,7\n",
    "savetxt": "# a b c\n" + "".join(" ".join(f"{x:.18e}" for x in row) + "\n" for row in FEATURES),
    "ids out of order": "x;ID;y;z\n4;3;5;6\n1,0;0;0;2\n0;4;0;7\n0;2;3;0\n0;1;0;0\n",
    "ids without a header": "4 0 0 7\n0 1 0 2\n1 0 0 0\n2 0 3 0\n3 4 5 6\n",
    "pandas": ",0,1,2\n0,1,0,2\n1,0,0,0\n2,0,3,0\n3,4,5,6\n4,0,0,7\n",
    "with the labels": "id,x,y,z,label\n0,1,0,2,1\n1,0,0,0,0\n2,0,3,0,1\n3,4,5,6,0\n4,0,0,7,0\n",
    "ids in the last column": "x,y,z,paper_id\n0,0,7,4\n1,0,2,0\n0,0,0,1\n0,3,0,2\n4,5,6,3\n",
    "ids after a counter": ",paper,x,y,z\n0,4,0,0,7\n1,0,1,0,2\n2,1,0,0,0\n3,2,0,3,0\n4,3,4,5,6\n",
    "npy gzipped": gzip.compress(npy(FEATURES)),
    "npy by columns": npy(np.asfortranarray(FEATURES)),
} | {
    f"npy {kind}": npy(FEATURES.astype(kind)) for kind in ["<f4", ">f8", "<f2", ">i2", "u1", "<i8"]
}


@pytest.mark.parametrize("form", FEATURE_FILES)
def test_features_in_any_form(tmp_path, form):
    graph = imported(tmp_path, edges=EDGES, nodes=NODES, features=FEATURE_FILES[form])
    assert np.array_equal(graph.node_array("features"), FEATURES)


def test_libsvm_alone_gives_the_nodes_and_their_labels(tmp_path):
    graph = imported(tmp_path, edges="1 2\n5 2\n", features=SVM)
    assert names(graph) == ["1", "2", "3", "4", "5"]
    assert graph.node_array("labels").tolist() == [1, 0, 1, 0, 0]
    assert neighbors(graph) == [[], [0, 4], [], [], []]


def test_rows_without_ids_follow_the_table_unless_the_ids_count_rows(tmp_path):
    nodes = "id,label\n{},a\n{},b\n{},a\n{},b\n{},a\n"
    graph = imported(tmp_path, edges="40,7\n", nodes=nodes.format(50, 40, 30, 20, 7), features=SVM)
    assert names(graph) == ["7", "20", "30", "40", "50"]
    assert np.array_equal(graph.node_array("features"), FEATURES[::-1])
    words = command(tmp_path, edges="4,0\n", nodes=nodes.format(4, 3, 2, 1, 0), features=SVM)
    assert "taking the rows in order of node id" in covey(*words).stderr
    assert np.array_equal(StoredGraph(tmp_path / "graph").node_array("features"), FEATURES)


def test_named_columns_and_missing_nodes(tmp_path):
    flags = ["--id-column", "who", "--label-column", "team", "--add-missing-nodes"]
    graph = imported(
        tmp_path,
        *flags,
        edges="a,b\nann,bo\nbo,cy\n",
        nodes="team,age,who\nred,30,bo\nblue,40,ann\n",
    )
    assert names(graph) == ["bo", "ann", "cy"]
    assert neighbors(graph) == [[1], [], [0]]
    assert graph.node_array("features").tolist() == [[30], [40], [0]]
    assert graph.node_array("labels").tolist() == [1, 0, -1]


def test_without_a_split_column_the_split_is_seeded(tmp_path):
    nodes = "".join(f"{i},{i % 3}\n" for i in range(100))
    splits = [
        imported(tmp_path, "--seed", seed, "--parts", parts, edges=EDGES, nodes=nodes).node_array(
            "splits"
        )
        for seed, parts in [(1, 8), (1, 3), (2, 8)]
    ]
    assert np.bincount(splits[0]).tolist() == [0, 60, 20, 20]
    assert np.array_equal(splits[0], splits[1])
    assert not np.array_equal(splits[0], splits[2])


def test_a_header_is_not_taken_for_data_nor_data_for_a_header(tmp_path):
    graph = imported(tmp_path, edges="cat,dog\ndog,bone\narrow,target\nbone,cat\n")
    assert names(graph) == ["cat", "dog", "bone", "arrow", "target"]
    assert names(imported(tmp_path, edges="arrow,target\ncat,dog\n"))[0] == "arrow"
    assert names(imported(tmp_path, edges="From,To\ncat,dog\n")) == ["cat", "dog"]
    assert neighbors(imported(tmp_path, edges="id,node1,node2\n7,0,1\n")) == [[], [0]]
    graph = imported(tmp_path, edges="0,1\n", features="0,1\n0.5,1\n1.5,2\n")
    assert graph.node_array("features").tolist() == [[0.5, 1], [1.5, 2]]


def test_ids_from_savetxt_are_whole_numbers(tmp_path):
    graph = imported(tmp_path, edges=f"{0:.18e} {4:.18e}\n", nodes=NODES)
    assert neighbors(graph) == [[], [], [], [], [0]]


def test_rs_round_ids_are_whole_numbers_and_stray_text_is_pointed_out(tmp_path):
    edges = "".join(f"{i},100000\n" for i in range(20)) + "1e+05,0\n-,-\n"
    done = covey(*command(tmp_path, edges=edges))
    assert "22 nodes" in done.stdout
    assert '1 of the 22 node ids are not plain whole numbers, such as "-"' in done.stderr


def test_an_unclear_first_id_is_asked_for(tmp_path):
    files = {"edges": "1,2\n3,4\n", "features": SVM}
    assert "pass --first-id 0 or --first-id 1" in refused(*command(tmp_path, **files))
    assert neighbors(imported(tmp_path, "--first-id", 0, **files)) == [[], [], [1], [], [3]]
    assert neighbors(imported(tmp_path, "--first-id", 1, **files)) == [[], [0], [], [2], []]


def test_masks_are_a_split_and_a_missing_label_can_be_named(tmp_path):
    nodes = "id,label,train_mask,test_mask\n0,None,True,False\n1,Mild,0,1\n2,-1,0,0\n3,Bad,0,0\n"
    messages = covey(*command(tmp_path, edges=EDGES, nodes=nodes)).stderr
    assert 'taking "None" in column 2 (label) to mean unlabelled' in messages
    assert "taking -1 in column 2 (label) as a class" in messages
    graph = imported(tmp_path, "--missing-label", -1, edges=EDGES, nodes=nodes)
    assert graph.manifest["node_types"][0]["classes"] == ["Bad", "Mild", "None"]
    assert graph.manifest["node_types"][0]["features"] == 0
    assert graph.node_array("splits").tolist() == [1, 3, 0, 0]


def test_libsvm_can_be_given_its_base_and_width(tmp_path):
    files = {"edges": EDGES, "features": SVM}
    graph = imported(tmp_path, "--index-base", 0, "--feature-count", 6, **files)
    assert np.array_equal(graph.node_array("features"), np.pad(FEATURES, [(0, 0), (1, 2)]))
    assert "index 3 is not among 2" in refused(*command(tmp_path, "--feature-count", 2, **files))
    assert "no columns" in refused(*command(tmp_path, "--label-column", "y", **files))
    cut = command(tmp_path, edges=EDGES, features=SVM[:-5])
    assert "features:5: the last line has no line end" in covey(*cut).stderr


@pytest.mark.parametrize(
    "edges",
    [
        "movieId,userId\n0,1\n2,0\n",
        "timestamp,user,movie\n5,1,0\n5,0,2\n",
        "weight,a,b\n5,1,0\n5,0,2\n",
    ],
)
def test_the_ends_of_typed_edges_are_found_by_name(tmp_path, edges):
    graph = imported(tmp_path, "--edge-type", "user:rates:movie", edges=edges)
    assert neighbors(graph) == [[1], [0]]
    assert graph.common("nodes1.names").tobytes() == b"0\x002\x00"


def test_a_table_goes_to_a_type_only_by_its_first_column(tmp_path):
    edges = "userId,movieId\n0,1\n"
    assert "name this file's with --node-type" in refused(
        *command(tmp_path, edges=edges, nodes="id,userId\n1,0\n")
    )
    misspelt = command(tmp_path, "--node-type", "movies", edges=edges, nodes="id,x\n1,0\n")
    assert 'no edge type has the node type "movies"' in covey(*misspelt).stderr


def test_stray_labels_are_pointed_out(tmp_path):
    nodes = "id,label\n0,cat\n1,cat\n2,Cat.\n3,dog\n4,dog\n"
    messages = covey(*command(tmp_path, edges=EDGES, nodes=nodes)).stderr
    assert 'column 2 (label) has both "cat" and "Cat."' in messages
    assert '1 of the 3 classes in column 2 (label) have a single node, such as "Cat."' in messages


BAD_FILES = [
    ("edges", "1.23457E+14,1\n", "has lost digits in a spreadsheet"),
    ("edges", "src,dst,timestamp\n0,1,1.7067E+12\n", "has lost digits in a spreadsheet"),
    ("nodes", NODES + "Total,,\n", 'nodes:7: column 1 (id) has "Total" where a node id should be'),
    (
        "edges",
        "src,dst,timestamp\n0,1,2021\n1,2,2020-01-01\n",
        'edges:3: "2020-01-01" in column 3 (timestamp) mixes numbers and',
    ),
    ("edges", "src,dst\n0,1\n#N/A,2\n2,3\n", 'edges:3: column 1 (src) has "#N/A" where a node id'),
    ("edges", "%%MatrixMarket matrix\n4 4 1\n1 2 1\n", "Matrix Market"),
    ("nodes", ",paper,label\n0,2,a\n1,0,b\n2,1,a\n", "pass --id-column 1 or --id-column 2"),
    ("nodes", NODES + "5,#REF!,\n", 'nodes:7: "#REF!" in column 2 (label) is a spreadsheet'),
    ("edges", "", "edges: the file is empty"),
    ("edges", "src,dst\n", "edges: the file has no rows of data"),
    ("edges", "src,dst\n0,1\n2", "edges:3: 1 field"),
    ("edges", "src,dst\n0,1\n2,", "edges:3: column 2 (dst) has no node id"),
    ("edges", "0\n1\n", "edges:1: an edge needs two node ids"),
    ("edges", "0,1\n1,p_77\n", 'edges:2: node "p_77" is not in'),
    ("edges", "0,x\n1,2\n", 'edges:1: node "x" is not in'),
    ("edges", "0,1\n1,\x1b[2J\n", r'node "\x1b[2J"'),
    ("edges", gzip.compress(EDGES.encode())[:-3], "edges: the gzip data is truncated"),
    ("nodes", NODES + "1,a,\n", 'nodes:7: node "1" is listed twice'),
    ("nodes", NODES + "5,a,tra", 'nodes:7: "tra" in column 3 (split) is no split'),
    ("features", SVM[:-7], "features: 4 rows of features, but"),
    ("features", SVM[:-2], 'features:5:3: "3:" has no finite'),
    ("features", SVM + "0 2000000000:1\n", "features:6: index 2000000000 is over the limit"),
    ("features", "1,2\n1,x\n1,2\n1,2\n1,2\n", 'features:2: "x" in column 2 is not a finite number'),
    ("features", "id,x\n0,1\n1,1\n", 'features: there is no row for node "2"'),
    ("features", npy(FEATURES)[:-1], "features: truncated"),
    ("features", npy(FEATURES)[:50], "features: the .npy header is truncated"),
    ("features", npy(np.where(FEATURES == 3, np.nan, FEATURES)), "features: item [2, 1] is nan"),
    ("features", npy(FEATURES.astype("U1")), "is not a plain number"),
    ("features", npy(FEATURES[None]), "over 2 dimensions"),
    (
        "features",
        npy(FEATURES).replace(b"(5, 3), }" + 13 * b" ", b"(999999999, 999999), }"),
        "truncated: the header declares 999999999 rows",
    ),
]


@pytest.mark.parametrize(
    ("name", "content", "message"), BAD_FILES, ids=[bad[2] for bad in BAD_FILES]
)
def test_a_bad_file_is_refused_and_leaves_nothing(tmp_path, name, content, message):
    files = {"edges": EDGES, "nodes": NODES, "features": SVM}
    words = command(tmp_path, **files | {name: content})
    assert message in refused(*words, "--out", tmp_path / "new" / "deep" / "graph")
    assert {path.name for path in tmp_path.iterdir()} == set(files)


def test_only_a_graph_is_replaced_and_only_by_a_whole_one(tmp_path):
    before = imported(tmp_path, edges=EDGES).manifest
    refused(*command(tmp_path, edges="0,1\n2"))
    assert StoredGraph(tmp_path / "graph").manifest == before
    assert imported(tmp_path, edges="0,1\n").manifest != before
    (tmp_path / "graph" / "notes.txt").write_text("mine")
    assert 'holds "notes.txt"' in refused(*command(tmp_path, edges=EDGES))
    assert "is a file" in refused(*command(tmp_path, edges=EDGES), "--out", tmp_path / "edges")


def test_a_generated_graph_has_the_sizes_and_the_power_law_asked_for(tmp_path):
    sizes = ["--nodes", 20000, "--edges", 1000001, "--features", 3, "--classes", 4]
    covey("generate", "graph", *sizes, "--out", tmp_path)
    graph = StoredGraph(tmp_path)
    degrees = np.sort(np.diff(graph.lists()["offsets"]))[::-1]
    law = np.arange(1, 20001) ** -0.75
    assert degrees.sum() == 1000001
    assert degrees[:30] == pytest.approx(1e6 * law[:30] / law.sum(), rel=0.07)
    assert graph.node_array("features").shape == (20000, 3)
    assert np.bincount(graph.node_array("labels")).min() > 2000


def test_the_original_cora_imports_as_it_is(tmp_path):
    folder = data("cora")
    files = ["--edges", folder / "cora.cites", "--nodes", folder / "cora.content.gz"]
    covey("import", *files, "--undirected", "--out", tmp_path)
    graph = StoredGraph(tmp_path)
    with gzip.open(folder / "cora.content.gz", "rt") as file:
        rows = sorted((line.split() for line in file), key=lambda row: int(row[0]))
    classes = graph.manifest["node_types"][0]["classes"]
    assert names(graph) == [row[0] for row in rows]
    assert [classes[label] for label in graph.node_array("labels")] == [row[-1] for row in rows]
    assert np.array_equal(
        graph.node_array("features"), np.array([row[1:-1] for row in rows], dtype="f4")
    )
    assert len(graph.lists()["neighbors"]) == 2 * 5278


@pytest.mark.parametrize(("name", "pyg_accuracy"), [("cora", 0.784), ("pubmed", 0.765)])
def test_planetoid_accuracy_is_within_reach_of_pyg(tmp_path, name, pyg_accuracy):
    folder = data(f"{name}-planetoid")
    files = ["--edges", folder / "edges.csv", "--nodes", folder / "nodes.csv"]
    covey(
        "import",
        *files,
        "--features",
        *folder.glob("features.*"),
        "--undirected",
        "--out",
        tmp_path / "graph",
    )
    flags = "--fanout 10,10 --hidden 64 --dropout 0.5 --lr 0.01 --weight-decay 5e-4 --batch 140"
    train = ["train", "sage", tmp_path / "graph", *flags.split(), "--epochs", 50]
    runs = [covey(*train, "--seed", seed, "--out", tmp_path / str(seed)) for seed in range(5)]
    scores = [json.loads(run.stdout)["test_accuracy"] for run in runs]
    assert statistics.mean(scores) >= pyg_accuracy - 0.015
