"""Writes each link's checkpoint on the driver, while the next link trains."""

import math
import warnings
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from covey._errors import MismatchError
from covey._group import alone
from covey.spark._blocks import Blocks
from covey.spark._hadoop import Folder
from covey.spark._matrix import evaluations_of
from covey.xgboost._checkpoints import Checkpoints, run_settings
from covey.xgboost._engine import Engine
from covey.xgboost._params import Settings
from covey.xgboost._state import State


def settings_of(blocks: Blocks, evaluates_training: bool) -> Settings:
    return run_settings(blocks.contents[0], evaluations_of(blocks.contents, evaluates_training))


class Saver:
    """`resumed` is the newest checkpoint's state, or else the one given, and `callbacks` is what
    that checkpoint has of those."""

    def __init__(self, path: str, blocks: Blocks, state: State, settings: Settings) -> None:
        self._path, self._folder = path, Folder(blocks.rdd.context, path)
        self._engine = engine = Engine(alone(1), state)
        try:
            self._checkpoints = Checkpoints(engine, self._folder.local, settings, 0, math.inf)
        except MismatchError as error:
            raise MismatchError(str(error).replace(str(self._folder.local), path)) from None
        engine.warn()
        self.resumed = engine.snapshot() if engine.rounds else state
        self.callbacks = self._checkpoints.callbacks
        # Python waits for its thread before it exits.
        self._writer = ThreadPoolExecutor(1, "covey checkpoints")
        self._latest: Future[None] | None = None
        self._rounds = engine.rounds

    def _write(self, state: State, callbacks: dict[str, Any]) -> None:
        try:
            self._engine.load(state)
            self._checkpoints.commit(self.callbacks | {"stopped_by": None} | callbacks)
            self._checkpoints.save()
            self._folder.publish()
        except Exception as error:
            text = f"{self._path}: the checkpoint of step {state.rounds} was not saved: {error}"
            warnings.warn(text, RuntimeWarning, stacklevel=1)
        self._engine.warn()

    def save(self, state: State, callbacks: dict[str, Any]) -> None:
        """Never waits: this checkpoint replaces one that has not begun."""
        if state.rounds <= self._rounds:
            return
        if self._latest:
            self._latest.cancel()
        self._rounds = state.rounds
        self._latest = self._writer.submit(self._write, state, callbacks)

    def wait(self) -> None:
        if self._latest:
            self._latest.result()
