import pytest
from cluster import start_spark


@pytest.fixture(scope="session")
def mounted(tmp_path_factory):
    """Hadoop shows this folder as viewfs://far/away."""
    return tmp_path_factory.mktemp("mounted")


@pytest.fixture(scope="package")
def spark(mounted, tmp_path_factory):
    settings = {
        "spark.hadoop.fs.viewfs.mounttable.far.link./away": mounted.as_uri(),
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
    }
    with start_spark(**settings) as session:
        yield session
