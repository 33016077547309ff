"""Names and settings for the jobs that Covey starts, and why one failed."""

import contextlib
import re
import time
from collections.abc import Iterator
from typing import Any

from py4j.java_gateway import is_instance_of  # type: ignore[import-untyped]
from py4j.protocol import Py4JJavaError  # type: ignore[import-untyped]
from pyspark import SparkContext, TaskContext

from covey._errors import InputError, UnsupportedError

_NAMES = ["spark.job.description", "callSite.short"]
_STATUS_SECONDS = 30


@contextlib.contextmanager
def named(context: SparkContext, name: str) -> Iterator[None]:
    """Names the block's jobs, and finds a task's error about the data among Spark's traces."""
    setter: Any = context.setLocalProperty
    before = {key: context.getLocalProperty(key) for key in _NAMES}
    for key in _NAMES:
        setter(key, f"Covey: {name}")
    try:
        yield
    except Exception as error:
        if found := re.search(r"covey\._errors\.InputError: (.*)", str(error)):
            raise InputError(found[1]) from None
        raise
    finally:
        for key, value in before.items():
            setter(key, value)


@contextlib.contextmanager
def tagged(context: SparkContext, tag: str) -> Iterator[None]:
    context.addJobTag(tag)
    try:
        yield
    finally:
        context.removeJobTag(tag)


def lost_a_task(context: SparkContext, tag: str, error: Exception) -> bool:
    """Whether `error` is Spark's, about a job with this tag in which a task failed.

    A cancelled job has an error of the same class, but its tasks are killed and do not fail.
    """
    if not isinstance(error, Py4JJavaError) or not is_instance_of(
        context._gateway, error.java_exception, "org.apache.spark.SparkException"
    ):
        return False
    core: Any = context._jsc.sc()
    # Spark's records follow its scheduler by a moment.
    deadline = time.monotonic() + _STATUS_SECONDS
    while not core.isStopped() and time.monotonic() < deadline:
        jobs = [core.statusStore().job(job) for job in core.statusTracker().getJobIdsForTag(tag)]
        if jobs and all(job.completionTime().isDefined() for job in jobs):
            return any(job.numFailedTasks() for job in jobs)
        time.sleep(0.02)
    return False


def task_threads() -> int:
    task = TaskContext.get()
    return task.cpus() if task else 1


def await_slots(context: SparkContext, wanted: int) -> None:
    """Waits a while for executors, as after a loss. Spark itself would try for ten minutes."""
    core: Any = context._jsc.sc()
    if core.conf().getBoolean("spark.dynamicAllocation.enabled", False):
        raise UnsupportedError("Spark's barrier mode needs spark.dynamicAllocation.enabled=false")
    setting = "spark.scheduler.maxRegisteredResourcesWaitingTime"
    patience = 0 if core.isLocal() else core.conf().getTimeAsMs(setting, "30s") / 1000
    deadline = time.monotonic() + patience
    profile = core.resourceProfileManager().defaultResourceProfile()
    while (slots := core.maxNumConcurrentTasks(profile)) < wanted:
        if time.monotonic() >= deadline:
            raise UnsupportedError(
                f"{wanted} workers must run at once, and Spark has {slots} task slots after "
                f"{patience:g} seconds ({setting}); ask for fewer workers, or add executors"
            )
        time.sleep(0.1)
