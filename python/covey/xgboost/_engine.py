"""The C library's booster, with the matrices that it trains on."""

import ctypes
import functools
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
from covey.xgboost._params import Settings
from covey.xgboost._rows import Rows
from covey.xgboost._state import Piece, State

VALUES, MARGINS, TRAINING_MARGINS = range(3)  # by cv_prediction
_OLDEST_LIBRARY = (3, 3)


@functools.cache
def _share_library() -> None:
    if tuple(map(int, xgboost.__version__.split(".")[:2])) >= _OLDEST_LIBRARY:
        c.py_xgboost_prefer(c_text("XGBoost's library", xgboost.build_info()["libxgboost"]))


def setting_array(settings: Settings) -> Any:
    pairs = [(c_text("a name", name), c_text(name, value)) for name, value in settings]
    return _structs.array_of(
        _structs.Setting, [_structs.Setting(name=n, value=v) for n, v in pairs]
    )


def training_group() -> Group:
    """A lone worker gets a group for each engine, so that threads can train side by side."""
    return init() if init().workers > 1 else alone(init()._threads)


class Engine:
    """It starts at round 0, with the parameters of `state`, which follows each `snapshot`."""

    def __init__(self, group: Group, state: State) -> None:
        _share_library()
        self.group = group
        self.state = State(state._params, state._patience, _features=state._features)
        self.changes: dict[str, str] = {}
        self._warnings: dict[str, bool] = {}  # whether each has been handed out
        heard = self._warnings
        self.listen = _structs.Warn(
            lambda _, text: heard.setdefault(text.decode(errors="replace"), False)
        )
        options = _structs.BoosterOptions(
            params=setting_array(state._params),
            param_count=len(state._params),
            patience=state._patience,
            saves_predictions=True,
            warn=self.listen,
        )
        self.handle = Handle(
            group._caller, "booster_create", c.booster_destroy, group._handle, options
        )
        self._info = _structs.BoosterInfo.from_address(c.booster_describe(self.handle))
        self.matrices: list[Handle] = []  # for training, and then for each evaluation
        self.columns = 0
        self._request: tuple[Any, ...] = ()

    @property
    def rounds(self) -> int:
        return int(self._info.rounds)

    def _do(self, work: Any, *arguments: Any) -> None:
        self.group._do(work, self.handle, *arguments)

    def show(self, train: Rows, evaluations: Mapping[str, Rows]) -> None:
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
        if pieces := [piece for piece in state._pieces if piece.end > self.rounds]:
            trees, margins = b"".join(piece.data for piece in pieces), _margins.pack(state._margins)
            packed = _structs.Packed(
                outline=state._outline,
                first=pieces[0].first,
                piece_bytes=len(trees),
                piece=np.frombuffer(trees, np.uint8),
                margin_bytes=len(margins),
                margins=np.frombuffer(margins, np.uint8),
            )
            self._do(c.py_booster_import, packed)
        self.change(state._changes)
        self.state = state._but()

    def change(self, settings: Settings) -> None:
        for name, value in settings:
            if self.changes.get(name) != value:
                self._do(c.py_booster_set, c_text("a name", name), c_text(name, value))
                self.changes[name] = value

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

    def hang_up(self, has_failed: bool = False) -> None:
        """Collective unless it `has_failed`, and due after the last of a run of rounds."""
        if has_failed:
            self.group._caller.submit(c.py_booster_hang_up, self.handle, True)
        else:
            self._do(c.py_booster_hang_up, False)

    def metrics(self) -> tuple[tuple[str, ...], Array]:
        """The names, and a view of a row for each round."""
        info = self._info
        names = tuple(name.decode() for name in info.metric_names[: info.metric_count])
        values = view(info.history, info.rounds * len(names), np.float64)
        return names, values.reshape(info.rounds, len(names))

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

    def model(self) -> bytes:
        text, size = ctypes.c_void_p(), ctypes.c_size_t()
        self._do(c.booster_model, text, size)
        return view(text.value, size.value, np.uint8).tobytes()

    def take_warnings(self) -> list[str]:
        """XGBoost repeats its own in every round and on every worker, and a worker without rows is
        no fault here."""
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
            warnings.warn(text, RuntimeWarning, stacklevel=3)
