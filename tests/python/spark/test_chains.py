"""Chains of links on a cluster of two executors."""

import gzip
import logging
import os
import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import xgboost
from boosting import DART, PARAMS, arrays, trees
from cluster import frame_of
from driver import data, events, wait_until
from launch import SCRIPTS, started
from py4j.protocol import Py4JJavaError
from pyspark.ml.linalg import Vectors
from pyspark.sql import functions

import covey.xgboost
from covey.spark import collect_state, prepare, train_next_steps
from covey.spark._link import Link
from covey.xgboost import zero_state

# A prediction that is made anew is a warning.
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
WHOLE_ROWS = PARAMS | {"subsample": 1}


def trees_of(rdd):
    return trees(collect_state(rdd).booster())


@pytest.fixture(scope="module")
def frame(spark):
    return frame_of(spark, *arrays())


@pytest.fixture(scope="module")
def zero(frame):
    return prepare(frame, zero_state(PARAMS), workers=2)


@pytest.fixture
def log(caplog):
    caplog.set_level(logging.INFO, "covey.spark")
    return lambda: [r.getMessage() for r in caplog.records if r.name == "covey.spark"]


def test_fifteen_links_on_a9a_are_one_run(spark, log):
    path = data("a9a") / "a9a.gz"
    rows = spark.read.format("libsvm").option("numFeatures", 123).load(str(path))
    rows = rows.withColumn("label", functions.col("label") > 0)
    params = {"objective": "binary:logistic", "max_depth": 6, "eta": 0.1, "subsample": 0.9}
    first = rdd = prepare(rows, zero_state(params), workers=2, missing=0)
    context = spark.sparkContext
    context.setJobGroup("links", "")
    for _ in range(15):
        rdd = train_next_steps(rdd, 7)
    context.setJobGroup("others", "")
    store = context._jsc.sc().statusStore()
    wait_until(lambda: len(context.statusTracker().getJobIdsForGroup("links")) >= 15)
    jobs = sorted(context.statusTracker().getJobIdsForGroup("links"))
    names = [f"rounds {start + 1} to {start + 7}" for start in range(0, 105, 7)]
    assert [store.job(job).description().get() for job in jobs] == [f"Covey: {n}" for n in names]
    assert [line.split()[-2] for line in log()] == ["2"] + 14 * ["0"]
    assert rdd.toDebugString().count(b"\n") == first.toDebugString().count(b"\n")
    assert trees_of(rdd) == trees_of(train_next_steps(first, 105))

    text = gzip.decompress(path.with_name("a9a.t.gz").read_bytes()).decode()
    lines = [line.split() for line in text.splitlines()]
    test = np.full((len(lines), 123), np.nan)
    for row, words in zip(test, lines, strict=True):
        row[[int(word.split(":")[0]) - 1 for word in words[1:]]] = 1
    guesses = collect_state(rdd).booster().inplace_predict(test) > 0.5
    assert np.mean(guesses == [words[0] == "+1" for words in lines]) >= 0.85


def test_a_branch_builds_no_matrix_and_a_saved_rdd_goes_on(spark, zero, tmp_path, log):
    half = train_next_steps(zero, 4)
    whole = trees_of(train_next_steps(half, 4))
    assert trees_of(train_next_steps(half, 4)) == whole
    assert log()[-1].endswith("built 0 matrices")
    half.saveAsPickleFile(str(tmp_path / "saved"))
    loaded = spark.sparkContext.pickleFile(str(tmp_path / "saved"), 5)
    assert trees_of(train_next_steps(loaded, 4)) == whole
    seen = [sorted(rdd.map(lambda p: (p[0].id, len(p[0]))).collect()) for rdd in (zero, loaded)]
    assert seen[0] == seen[1] and sum(count for _, count in seen[0]) == 800
    with pytest.raises(covey.ArgumentError, match="each block of one run once"):
        train_next_steps(spark.sparkContext.parallelize(loaded.take(1)), 1)


def test_the_blocks_depend_on_the_rows_alone(frame, zero):
    def ids(rdd):
        return rdd.map(lambda pair: pair[0].id).collect()

    shuffled = frame.orderBy(functions.rand()).repartition(3)
    assert ids(prepare(shuffled, zero_state(), workers=2)) == ids(zero)


@pytest.mark.parametrize("missing", [np.nan, 0])
def test_rows_that_differ_in_where_their_nulls_are_have_one_order(spark, missing):
    rows = [([1.0, None], 0.0), ([None, 1.0], 0.0)]
    frames = (spark.createDataFrame(own, ["features", "label"]) for own in [rows, rows[::-1]])
    rdds = [prepare(frame, zero_state(), workers=1, missing=missing) for frame in frames]
    assert len({rdd.map(lambda pair: pair[0].id).first() for rdd in rdds}) == 1


def test_a_link_that_the_driver_abandons_frees_its_slots(zero, monkeypatch):
    """As on Ctrl-C, after which PySpark may leave the job running."""

    def abandon(link, relay):
        ThreadPoolExecutor().submit(start_job(link, relay).collect)
        wait_until(lambda: relay._by_rank)
        time.sleep(0.5)
        raise KeyboardInterrupt

    start_job = Link._job
    monkeypatch.setattr(Link, "_job", abandon)
    with pytest.raises(KeyboardInterrupt):
        train_next_steps(zero, 10**8)
    monkeypatch.undo()
    assert collect_state(train_next_steps(zero, 1)).rounds == 1


def test_a_cancelled_link_is_not_trained_again(spark, zero, log, monkeypatch):
    """Its error quotes the group, so no word in that can tell it from a loss."""

    def plan_and_cancel(link, hellos):
        monkeypatch.undo()
        spark.sparkContext.cancelJobGroup("barrier")
        return link._plan(hellos)

    monkeypatch.setattr(Link, "_plan", plan_and_cancel)
    spark.sparkContext.setJobGroup("barrier", "")
    with pytest.raises(Py4JJavaError, match="cancelled job group barrier"):
        train_next_steps(zero, 10**8)
    spark.sparkContext.setJobGroup("others", "")
    assert not log()


def test_a_block_that_comes_out_otherwise_is_an_error(frame):
    noisy = frame.withColumn("label", functions.udf(lambda: random.random(), "double")())
    rdd = prepare(noisy, zero_state(), workers=2)
    blocks = rdd._covey_chain.blocks
    blocks.summaries[:] = prepare(noisy, zero_state(), workers=2)._covey_chain.blocks.summaries
    with pytest.raises(covey.InputError, match="it had other rows"):
        train_next_steps(rdd, 1)


def test_a_folder_goes_from_python_to_spark_and_back(spark, tmp_path):
    x, y = arrays()
    rows, valid = xgboost.DMatrix(x[:600], y[:600]), xgboost.DMatrix(x[600:], y[600:])

    def train(rounds, **options):
        evals = [(valid, "validation")]
        return covey.xgboost.train(WHOLE_ROWS, rows, rounds, evals, verbose_eval=False, **options)

    train(4, checkpoint_dir=tmp_path)
    frame = frame_of(spark, x, y, held=np.arange(800) >= 600)
    options = {"validation_col": "held", "checkpoint_dir": tmp_path}
    rdd = prepare(frame, zero_state(WHOLE_ROWS), workers=2, order_col="row", **options)
    assert collect_state(rdd).rounds == 4
    assert trees_of(train_next_steps(rdd, 4)) == trees(train(8))
    assert trees(train(12, checkpoint_dir=tmp_path)) == trees(train(12))
    assert [event["step"] for event in events(tmp_path, "start")] == [0, 4, 8]

    in_its_own_order = prepare(frame, zero_state(WHOLE_ROWS), workers=1, **options)
    with pytest.warns(RuntimeWarning, match="anew from 12 rounds"):
        assert trees_of(train_next_steps(in_its_own_order, 2)) == trees(train(14))


def test_hadoops_folder_resumes_on_another_worker_count(frame, mounted):
    def begin(workers, params=WHOLE_ROWS):
        folder = "viewfs://far/away/run"
        return prepare(frame, zero_state(params), workers=workers, checkpoint_dir=folder)

    rdd = begin(2)
    for _ in range(5):
        collect_state(rdd := train_next_steps(rdd, 2))
    manifests = sorted(path.name for path in mounted.glob("run/checkpoints/*.json"))
    assert 1 < len(manifests) < 5 and manifests[-1] == "step-000000000010.json"
    assert trees_of(train_next_steps(begin(1), 3)) == trees_of(train_next_steps(rdd, 3))
    with pytest.raises(covey.MismatchError, match=r"viewfs://far/away/run.*max_depth=3"):
        begin(1, PARAMS)


def test_an_empty_partition_works_even_with_dart(spark, tmp_path):
    params = DART | {"subsample": 1}
    frame = frame_of(spark, *arrays(), same=np.zeros(800))
    options = {"order_col": "same", "checkpoint_dir": tmp_path}
    rdd = prepare(frame, zero_state(params), workers=2, **options)
    assert rdd.map(lambda pair: len(pair[0])).collect() == [0, 800]
    collect_state(train_next_steps(train_next_steps(rdd, 2), 2))
    with pytest.warns(RuntimeWarning, match="resumes by reloading"):
        resumed = train_next_steps(prepare(frame, zero_state(params), workers=1, **options), 2)
    alone = covey.xgboost.next_steps(xgboost.DMatrix(*arrays()), zero_state(params), 6)
    assert trees_of(resumed) == trees(alone.booster())


def test_too_few_slots_is_an_error(spark, frame):
    settings = spark.sparkContext._jsc.sc().conf()
    settings.set("spark.scheduler.maxRegisteredResourcesWaitingTime", "100ms")
    try:
        with pytest.raises(covey.UnsupportedError, match=r"3 workers .* Spark has 2 task slots"):
            prepare(frame, zero_state(), workers=3)
    finally:
        settings.remove("spark.scheduler.maxRegisteredResourcesWaitingTime")


@pytest.mark.parametrize(
    ("rows", "text"),
    [
        ([([1.0], None), ([2.0], 1.0)], '"label" has a null'),
        ([(Vectors.dense(1), 0.0), (Vectors.sparse(2, {}), 0.0)], "rows of 1 features and of 2"),
        ([("a", 1.0)], "must be vectors or arrays"),
    ],
)
def test_bad_rows_are_named(spark, rows, text):
    with pytest.raises(covey.InputError, match=text):
        prepare(spark.createDataFrame(rows, ["features", "label"]), zero_state(), workers=2)


def test_xgboosts_complaint_reaches_the_driver(frame, log):
    rdd = prepare(frame.withColumn("label", functions.col("row")), zero_state(PARAMS), workers=2)
    with pytest.raises(covey.ArgumentError, match="XGBoost: "):
        train_next_steps(rdd, 1)
    assert not log()


def test_a_killed_driver_resumes(frame, zero, tmp_path):
    with started("alone", 1, tmp_path, SCRIPTS / "spark_links.py", tmp_path, "local[2]") as driver:
        wait_until(lambda: len(events(tmp_path, "checkpoint")) > 1 or driver.poll(), 120)
        driver.kill()
        assert driver.wait() == -signal.SIGKILL, driver.stderr.read()
    rdd = prepare(frame, zero_state(PARAMS), workers=2, checkpoint_dir=tmp_path)
    rounds = collect_state(rdd).rounds
    assert rounds >= 6
    assert trees_of(train_next_steps(rdd, 5)) == trees_of(train_next_steps(zero, rounds + 5))


def test_a_killed_executor_costs_its_link(zero, log, monkeypatch):
    def executor(_):
        return int(Path(f"/proc/{os.getppid()}/stat").read_text().rsplit(")")[1].split()[1])

    def plan_and_kill(link, hellos):
        monkeypatch.undo()
        threading.Timer(0.1, os.kill, [victim, signal.SIGKILL]).start()
        return link._plan(hellos)

    victim = zero.map(executor).collect()[1]
    first = train_next_steps(zero, 5)
    monkeypatch.setattr(Link, "_plan", plan_and_kill)
    recovered = trees_of(train_next_steps(first, 900))
    assert "rounds 6 to 905 lost a task, and are trained again" in log()
    assert recovered == trees_of(train_next_steps(zero, 905))
