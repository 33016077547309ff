"""A link as the driver sees it: one barrier job, run again if it loses a task."""

import logging
import threading
import time
import uuid
import warnings
from typing import Any

from covey._errors import InputError, RestartError
from covey.spark._blocks import Blocks
from covey.spark._jobs import await_slots, lost_a_task, named, tagged
from covey.spark._relay import Relay
from covey.spark._steering import Steering
from covey.spark._task import Hello, Plan, Recipe, Result, run_task
from covey.xgboost import _margins
from covey.xgboost._state import State

_log = logging.getLogger("covey.spark")
_marking = threading.Lock()
_MARK = "COVEY_SPARK_TASK"


class Link:
    def __init__(
        self,
        blocks: Blocks,
        state: State,
        token: str,
        rounds: int,
        recipe: Recipe,
        steering: Steering | None = None,
    ) -> None:
        self._blocks, self._state, self._token, self._rounds = blocks, state, token, rounds
        self._recipe, self._steering = recipe, steering
        self._context: Any = blocks.rdd.context
        # PySpark's getConf copies every setting, one call to the JVM at a time.
        self._settings = self._context._jsc.sc().conf()
        self._name = f"rounds {state.rounds + 1} to {state.rounds + rounds}"
        self.token = uuid.uuid4().hex

    def _plan(self, hellos: list[Hello]) -> list[tuple[int, Plan]]:
        """Spark deals tasks to an executor's processes in any order. If those hold all the blocks
        among them, each keeps its own."""
        wanted, places = self._blocks.summaries, self._blocks.places
        roles = [hello.held for hello in hellos if hello.held]
        goes_on = sorted(roles) == wanted and all(hello.token == self._token for hello in hellos)
        if sorted(roles) != wanted:
            roles = [hello.given for hello in hellos]
        if sorted(roles) != wanted:
            raise InputError(
                "Spark computed the DataFrame again, and it had other rows; take out what is "
                "random in it, or write it to storage first"
            )
        plans = []
        order = self._steering.order_after(self._state.rounds) if self._steering else None
        for role in roles:
            margins = () if goes_on else _margins.share(self._state._margins, places[role.number])
            state = None if goes_on else self._state._but(_margins=margins)
            plan = Plan(role, self._blocks.columns, self._rounds, state, self.token, order)
            plans.append((role.number, plan))
        return plans

    def _steer(self, report: Any) -> Any:
        assert self._steering is not None
        return self._steering.see(*report)

    def _job(self, relay: Relay) -> Any:
        """Spark pools idle processes by their environment. With a pool of their own, the tasks
        find those of the link before, and not the ones that other jobs have left."""
        address, recipe = relay.address, self._recipe
        job = self._blocks.rdd.barrier().mapPartitions(lambda part: run_task(address, recipe, part))
        with _marking:
            self._context.environment[_MARK] = "1"
            try:
                job.id()
            finally:
                del self._context.environment[_MARK]
        return job

    def _attempt(self) -> list[Result]:
        settings, count = self._settings, len(self._blocks.summaries)
        await_slots(self._context, count)
        host = settings.get("spark.driver.host")
        bind, tag = settings.get("spark.driver.bindAddress", host), f"covey-{uuid.uuid4().hex}"
        relay = Relay(bind, host, count, self._plan, self._steer)
        try:
            try:
                with named(self._context, self._name), tagged(self._context, tag):
                    self._job(relay).collect()
            finally:
                relay.close()
        except InputError:
            raise
        except Exception as error:
            for failure in relay.failures:
                if not isinstance(failure, RestartError):
                    raise failure from None
            if not lost_a_task(self._context, tag, error):
                raise
            raise RestartError(f"{self._name} lost a task") from error
        return [relay.results[rank] for rank in range(count)]

    def _results(self) -> list[Result]:
        attempts = int(self._settings.get("spark.stage.maxConsecutiveAttempts", "4"))
        for failed in range(1, attempts):
            try:
                return self._attempt()
            except RestartError as error:
                _log.warning("%s, and are trained again", error)
                # Spark needs a moment to notice that an executor is gone.
                time.sleep(failed)
        return self._attempt()

    def run(self) -> State:
        results = self._results()
        for text in dict.fromkeys(text for result in results for text in result.warnings):
            warnings.warn(text, RuntimeWarning, stacklevel=3)
        _log.info("%s built %d matrices", self._name, sum(result.builds for result in results))
        state = results[0].state
        earlier = self._state._pieces if state._pieces[0].first else ()
        margins = _margins.join(run for result in results for run in result.state._margins)
        return state._but(_pieces=earlier + state._pieces, _margins=margins)
