"""Names and settings for the jobs that Covey starts."""

import contextlib
import re
import time
from collections.abc import Iterator
from typing import Any

from pyspark import SparkContext

from covey._errors import InputError, UnsupportedError

_NAMES = ["spark.job.description", "callSite.short"]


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
