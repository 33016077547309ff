"""Trains the C library's booster on matrices, and takes its rounds out as states."""

import ctypes
import multiprocessing
import os
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import xgboost

from covey import _structs
from covey._arrays import INT32_MAX, Array, c_text, integer, view
from covey._caller import Handle
from covey._group import Group, alone, init
from covey._native import c
from covey.xgboost import _margins
from covey.xgboost._booster import NativeBooster, Piece
from covey.xgboost._manners import XGBoostWarning
from covey.xgboost._rows import Rows
from covey.xgboost._state import State

VALUES, MARGINS, TRAINING_MARGINS = range(3)  # by cv_prediction


def training_group() -> Group:
    """A lone worker gets a group for each engine, so that threads can train side by side. It
    keeps to any limit on threads that XGBoost itself would."""
    # A process of a worker's own pool, as in a parallel search, is no worker of `covey run`.
    is_in_pool = multiprocessing.parent_process() and "COVEY_CONTROL_FOLDER" in os.environ
    if not is_in_pool and init().workers > 1:
        return init()
    limit = str(xgboost.get_config().get("nthread") or os.environ.get("OMP_NUM_THREADS"))
    threads = c.py_cores() if is_in_pool else init()._threads
    return alone(min(threads, int(limit)) if limit.isdecimal() and int(limit) else threads)


class Engine(NativeBooster):
    """It starts at round 0, with the parameters of `state`, which follows each `snapshot`."""

    def __init__(self, group: Group, state: State) -> None:
        super().__init__(group, state._params, state._patience)
        self.state = State(state._params, state._patience, _features=state._features)
        self.matrices: list[Handle] = []  # for training, and then for each evaluation
        self.columns = 0
        self._request: tuple[Any, ...] = ()

    def set_matrices(self, train: Rows, evaluations: Mapping[str, Rows]) -> None:
        """Collective: the matrices for the rounds to come."""
        every = [train, *evaluations.values()]
        made = {rows: rows.matrix(self.group) for rows in dict.fromkeys(every)}
        self.matrices, self.columns = [made[rows] for rows in every], train.columns
        listed = [
            _structs.Evaluation(
                name=c_text("an evaluation's name", name), matrix=made[rows]._as_parameter_
            )
            for name, rows in evaluations.items()
        ]
        self._request = (made[train], _structs.array_of(_structs.Evaluation, listed), len(listed))

    def load(self, state: State) -> None:
        """Before any round is grown here: takes a later state of the same run."""
        self.add_rounds(state._outline, state._pieces, state._margins)
        self.change(state._changes)
        self.state = state._but()

    def grow(self, rounds: int) -> None:
        """Collective, as are the next three, which are a round in parts."""
        self._do(c.booster_next_steps, *self._request, integer("rounds", rounds, 0, INT32_MAX))

    def prepare(self) -> None:
        self._do(c.py_booster_prepare, *self._request)

    def update(self, gradients: Array | None) -> bytes:
        """Returns XGBoost's line of metrics."""
        line = ctypes.c_char_p()
        self._do(c.py_booster_grow, *self._request, gradients, line)
        return line.value or b""

    def end_round(self, line: bytes) -> None:
        self._do(c.py_booster_add_round, line)

    def predict(self, number: int, kind: int) -> Array:
        """For one of `matrices`, once prepared."""
        values, count = ctypes.c_void_p(), ctypes.c_size_t()
        self._do(c.py_booster_predict, self.matrices[number], kind, values, count)
        return view(values.value, count.value, np.float32).copy()

    def disconnect(self, has_failed: bool = False) -> None:
        """Closes XGBoost's connection after a run of rounds. Collective unless it `has_failed`."""
        if has_failed:
            self.group._caller.submit(c.py_booster_disconnect, self.handle, True)
        else:
            self._do(c.py_booster_disconnect, False)

    def metrics(self) -> tuple[tuple[str, ...], Array]:
        """The names, and a view of a row for each round."""
        info = self._info
        names = tuple(name.decode() for name in info.metric_names[: info.metric_count])
        values = view(info.history, info.rounds * len(names), np.float64)
        return names, values.reshape(info.rounds, len(names))

    def scores(self, epoch: int) -> list[tuple[str, float]]:
        names, metrics = self.metrics()
        return list(zip(names, metrics[epoch].tolist(), strict=True))

    def snapshot(self) -> State:
        if self.rounds > self.state.rounds:
            packed, info = _structs.Packed(), self._info
            self._do(c.py_booster_export, self.state.rounds, packed)
            trees = view(packed.piece, packed.piece_bytes, np.uint8).tobytes()
            margins = view(packed.margins, packed.margin_bytes, np.uint8).tobytes()
            earlier = self.state._pieces if packed.first else ()
            names, metrics = self.metrics()
            self.state = self.state._but(
                rounds=self.rounds,
                best_round=None if info.best_round < 0 else info.best_round,
                has_stopped=info.has_stopped,
                _metric_names=names,
                _metrics=metrics.copy(),
                _outline=packed.outline,
                _pieces=(*earlier, Piece(packed.first, self.rounds, trees)),
                _margins=_margins.join(_margins.unpack(margins)),
                _changes=tuple(self.changes.items()),
            )
        return self.state

    def take_warnings(self) -> list[str]:
        """Those not yet handed out. XGBoost repeats its own in every round and on every worker, and
        also warns of a worker without rows, which is normal here."""
        new = [text for text, is_taken in list(self._warnings.items()) if not is_taken]
        self._warnings.update(dict.fromkeys(new, True))
        leads = self.group.rank == 0
        return [
            text
            for text in new
            if not text.startswith("XGBoost") or (leads and "Empty dataset" not in text)
        ]

    def warn(self) -> None:
        for text in self.take_warnings():
            if not text.startswith("XGBoost"):
                warnings.warn(text, RuntimeWarning, stacklevel=3)
            # XGBoost keeps its verbosity by thread, and trains on another one here.
            elif xgboost.get_config()["verbosity"]:
                warnings.warn(text, XGBoostWarning, stacklevel=3)
