import json
import re
import shutil

import numpy as np
import pytest
from driver import CACHE, COVEY, MODEL, covey, data, events, last_weights, model, refused, train

from bench.support.stored_graph import StoredGraph

METHODS = ["hash", "stream"] + ([] if "metis_LIBRARY-NOTFOUND" in CACHE else ["metis"])


def partition(source, out, method, parts=8):
    return covey("partition", source, "--parts", parts, "--method", method, "--out", out).stdout


@pytest.fixture(scope="module")
def reference(graph, tmp_path_factory):
    run = tmp_path_factory.mktemp("reference")
    train(graph, run, "--steps", 30)
    return run


@pytest.mark.parametrize("method", METHODS)
def test_the_model_is_the_same_under_every_method_and_cache(graph, reference, tmp_path, method):
    partition(graph, tmp_path / "graph", method, parts=5)
    traffic = []
    for cache in [0, 1]:
        run = tmp_path / str(cache)
        assert train(
            tmp_path / "graph",
            run,
            "--steps",
            30,
            "-n",
            3,
            "--threads",
            1 + cache,
            "--cache",
            cache,
        ) == model(reference)
        assert last_weights(run) == last_weights(reference)
        traffic.append(events(run, "traffic")[0]["bytes_per_step"])
    assert traffic[1] < 0.7 * traffic[0]


def test_a_run_resumes_on_a_graph_that_was_partitioned_in_place(graph, reference, tmp_path):
    copy = shutil.copytree(graph, tmp_path / "graph")
    train(copy, tmp_path / "run", "--steps", 13)
    partition(copy, copy, "stream", parts=3)
    assert sorted(path.name for path in copy.glob("part-*")) == [
        "part-0000",
        "part-0001",
        "part-0002",
    ]
    assert train(copy, tmp_path / "run", "--steps", 30, "-n", 2) == model(reference)


def test_a_worker_needs_only_its_own_parts(graph, reference, tmp_path):
    for rank in range(3):
        others = [f"part-{part:04d}" for part in range(8) if part % 3 != rank]
        shutil.copytree(
            graph, tmp_path / f"host{rank}" / "graph", ignore=shutil.ignore_patterns(*others)
        )
    in_own_folder = ["sh", "-c", 'cd "host${OMPI_COMM_WORLD_RANK:-$PMI_RANK}" && exec "$@"', "sh"]
    worker = [
        COVEY,
        "gnn-worker",
        0,
        "sage",
        "graph",
        *MODEL,
        "--steps",
        30,
        "--out",
        tmp_path / "run",
    ]
    covey("run", "-n", 3, "--out", tmp_path / "run", "--", *in_own_folder, *worker, cwd=tmp_path)
    assert model(tmp_path / "run") == model(reference)
    assert "part-0001" in refused(
        "train", "sage", tmp_path / "host0" / "graph", "--out", tmp_path / "no"
    )


@pytest.mark.parametrize("method", METHODS)
def test_the_printed_cut_and_balance_are_true_and_good(tmp_path, method):
    # 8 communities, with 5% of the edges between them, and more training nodes in some.
    draw = np.random.default_rng(0)
    community = draw.integers(0, 8, 4000)
    sources = draw.integers(0, 4000, 30000)
    members = [np.flatnonzero(community == c) for c in range(8)]
    targets = np.array(
        [
            draw.choice(members[community[s]]) if draw.random() < 0.95 else draw.integers(4000)
            for s in sources
        ]
    )
    trains = draw.random(4000) < 0.2 + 0.02 * community
    np.savetxt(tmp_path / "edges", np.stack([sources, targets], axis=1), fmt="%d")
    rows = [f"{i},{community[i]},{'train' if trains[i] else 'test'}\n" for i in range(4000)]
    (tmp_path / "nodes").write_text("id,label,split\n" + "".join(rows))
    covey(
        "import",
        "--edges",
        tmp_path / "edges",
        "--nodes",
        tmp_path / "nodes",
        "--out",
        tmp_path / "graph",
    )
    report = partition(tmp_path / "graph", tmp_path / "parted", method)

    part = StoredGraph(tmp_path / "parted").common("nodes0.places") % 8
    cut = np.sum(part[sources] != part[targets])
    loads = [
        np.bincount(owners)
        for owners in [part, np.append(part[sources], part[targets]), part[trains]]
    ]
    balance = [load.max() / load.mean() for load in loads]
    assert f"edge cut: {cut} of 30000 edges" in report
    assert [float(x) for x in re.findall(r"(?:nodes|edges) (\d\.\d+)", report)] == pytest.approx(
        balance, abs=1e-3
    )
    assert cut / 30000 < {"hash": 0.9, "stream": 0.7, "metis": 0.35}[method]
    assert method == "hash" or max(balance) < 1.07


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("parts", [1, 9])
def test_a_tiny_graph_takes_any_number_of_parts(tmp_path, method, parts):
    (tmp_path / "edges").write_text("0,1\n1,1\n0,1\n")
    covey("import", "--edges", tmp_path / "edges", "--out", tmp_path / "graph")
    assert partition(tmp_path / "graph", tmp_path / "parted", method, parts).startswith("edge cut:")
    assert StoredGraph(tmp_path / "parted").lists()["neighbors"].tolist() == [0, 1, 0]


@pytest.mark.parametrize("method", METHODS)
def test_a_star_is_partitioned_without_noise(tmp_path, method):
    (tmp_path / "edges").write_text("".join(f"0,{leaf}\n" for leaf in range(1, 3000)))
    covey("import", "--edges", tmp_path / "edges", "--out", tmp_path / "graph")
    assert partition(tmp_path / "graph", tmp_path / "parted", method, 64).startswith("edge cut:")


def test_a_damaged_graph_is_not_copied(graph, tmp_path):
    path = shutil.copytree(graph, tmp_path / "graph") / "part-0002" / "edges0.in.ids.npy"
    path.write_bytes(path.read_bytes()[:-1] + b"\1")
    flags = ["--parts", 2, "--method", "hash", "--out", tmp_path / "parted"]
    assert "edges0.in.ids.npy: damaged" in refused("partition", tmp_path / "graph", *flags)
    assert [path.name for path in tmp_path.iterdir()] == ["graph"]


def test_types_times_weights_and_edge_features_import_and_survive_partitioning(tmp_path):
    (tmp_path / "buys").write_text(
        "who,what,when,n,price\nbo,7,1970-01-03,2,9.5\nann,7,1970-01-02,0,1\n"
        "bo,3,1970-01-01 00:00:05,1,2\n"
    )
    (tmp_path / "knows").write_text("src,dst\nann,bo\n")
    (tmp_path / "things").write_text("id,made,size\n7,100000,0.5\n3,1,1.5\n9,2,2.5\n")
    flags = (
        "--edges buys --edge-type person:buys:thing --time-column when --weight-column n"
        " --edge-feature-columns price,4 --edges knows --edge-type person:knows:person"
        " --nodes things --node-type thing --node-time-column made --undirected --out graph"
    )
    covey("import", *flags.split(), cwd=tmp_path)
    partition(tmp_path / "graph", tmp_path / "parted", "stream", parts=2)
    graph = StoredGraph(tmp_path / "parted")
    assert [entry["name"] for entry in graph.manifest["edge_types"]] == [
        "buys",
        "knows",
        "rev_buys",
    ]
    assert graph.node_array("features", 1).tolist() == [[1.5], [0.5], [2.5]]
    assert {name: array.tolist() for name, array in graph.lists(0).items()} == {
        "offsets": [0, 1, 3, 3],
        "neighbors": [0, 1, 0],
        "ids": [2, 1, 0],
        "times": [5, 86400, 172800],
        "weights": [1, 0, 2],
    }
    assert graph.lists(2)["times"].tolist() == [5, 172800, 100000]
    assert graph.lists(1)["neighbors"].tolist() == [1, 0]
    assert [piece.tolist() for piece in graph.pieces("edges0.features")] == [
        [[9.5, 2], [2, 1]],
        [[1, 0]],
    ]
    assert "the nodes have no labels" in refused(
        "train", "sage", tmp_path / "graph", "--out", tmp_path / "run"
    )


def test_movielens_imports_as_it_is(tmp_path):
    folder = data("ml-latest-small")
    edges = ["--edges", folder / "ratings.csv.gz", "--edges", folder / "tags.csv"]
    covey("import", *edges, "--nodes", folder / "movies.csv", "--out", tmp_path)
    manifest = json.loads((tmp_path / "graph.json").read_text())
    assert [(entry["name"], entry["count"]) for entry in manifest["node_types"]] == [
        ("user", 610),
        ("movie", 9742),
    ]
    assert [(entry["ids"], entry["times"]) for entry in manifest["edge_types"]] == [
        (100836, True),
        (3683, True),
    ]
    assert np.sum(np.diff(StoredGraph(tmp_path).lists()["offsets"]) == 0) == 18
