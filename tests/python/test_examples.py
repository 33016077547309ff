"""Each example runs, and learns."""

from driver import covey, data
from launch import EXAMPLES, figure, launch


def test_elastic_training(tmp_path):
    assert figure(launch("alone", 1, tmp_path, EXAMPLES / "elastic_training.py")) > 0.95


def test_horovod_script(tmp_path):
    assert figure(launch("covey", 2, tmp_path, EXAMPLES / "horovod_script.py")) < 0.01


def test_dgl_embeddings(tmp_path):
    assert figure(launch("covey", 2, tmp_path, EXAMPLES / "dgl_embeddings.py")) < 0.01


def test_pygs_graphsage_reaches_its_accuracy_on_cora_with_the_same_bits(tmp_path):
    cora = data("cora-planetoid")
    files = ["--edges", cora / "edges.csv", "--nodes", cora / "nodes.csv"]
    files += ["--features", cora / "features.svm"]
    covey("import", *files, "--undirected", "--out", tmp_path / "cora")
    words = [EXAMPLES / "pyg_sage.py", tmp_path / "cora"]
    output = launch("covey", 3, tmp_path, *words)
    assert figure(output) > 0.77 and output == launch("alone", 1, tmp_path, *words)


def test_a_temporal_link_model_learns_movielens(tmp_path):
    ratings = data("ml-latest-small") / "ratings.csv.gz"
    output = launch("covey", 2, tmp_path, EXAMPLES / "pyg_temporal_links.py", ratings, 1)
    assert figure(output) > 0.7
