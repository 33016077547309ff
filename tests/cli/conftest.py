import pytest

pytest.register_assert_rewrite("driver")

from driver import covey  # noqa: E402


@pytest.fixture(scope="session")
def graph(tmp_path_factory):
    path = tmp_path_factory.mktemp("generated") / "graph"
    sizes = ["--nodes", 3001, "--edges", 30000, "--features", 19, "--classes", 5]
    covey("generate", "graph", *sizes, "--out", path)
    return path
