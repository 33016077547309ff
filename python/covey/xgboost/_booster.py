"""The C library's booster, as far as it takes to load rounds and write a model."""

import ctypes
import functools
import json
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import xgboost

from covey import _structs
from covey._arrays import c_text, view
from covey._caller import Handle
from covey._group import Group
from covey._native import c
from covey.xgboost import _margins
from covey.xgboost._params import Settings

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


class Piece(NamedTuple):
    """The rounds from `first` up to `end`, as a checkpoint has them."""

    first: int
    end: int
    data: bytes


class NativeBooster:
    def __init__(self, group: Group, params: Settings, patience: int) -> None:
        _share_library()
        self.group, self.params = group, params
        self.changes: dict[str, str] = {}
        self.holds_earlier = False
        self._warnings: dict[str, bool] = {}  # whether each has been handed out
        heard = self._warnings
        self.listen = _structs.Warn(
            lambda _, text: heard.setdefault(text.decode(errors="replace"), False)
        )
        options = _structs.BoosterOptions(
            params=setting_array(params),
            param_count=len(params),
            patience=patience,
            saves_predictions=True,
            warn=self.listen,
        )
        self.handle = Handle(
            group._caller, "booster_create", c.booster_destroy, group._handle, options
        )
        self._info = _structs.BoosterInfo.from_address(c.booster_describe(self.handle))

    @property
    def rounds(self) -> int:
        return int(self._info.rounds)

    def _do(self, work: Any, *arguments: Any) -> None:
        self.group._do(work, self.handle, *arguments)

    def add_rounds(
        self, outline: bytes, pieces: Iterable[Piece], runs: Iterable[_margins.Run] = ()
    ) -> None:
        """Before any round is grown here: takes those of the pieces' rounds that it lacks."""
        if new := [piece for piece in pieces if piece.end > self.rounds]:
            trees, margins = b"".join(piece.data for piece in new), _margins.pack(runs)
            packed = _structs.Packed(
                outline=outline,
                first=new[0].first,
                piece_bytes=len(trees),
                piece=np.frombuffer(trees, np.uint8),
                margin_bytes=len(margins),
                margins=np.frombuffer(margins, np.uint8),
            )
            self._do(c.py_booster_import, packed)

    def start_from(self, earlier: bytes) -> None:
        """Before any round: takes in a whole model, as DART needs that. The rows here have their
        categories by number, so the model's names for them stay out."""
        model = json.loads(earlier)
        booster = model["learner"]["gradient_booster"]
        trees = booster.get("gbtree", booster)["model"]
        trees["cats"] = {"enc": [], "feature_segments": [], "sorted_idx": []}
        self._do(c.py_booster_start_from, json.dumps(model).encode())
        self.holds_earlier = True

    def change(self, settings: Settings) -> None:
        for name, value in settings:
            if self.changes.get(name) != value:
                self._do(c.py_booster_set, c_text("a name", name), c_text(name, value))
                self.changes[name] = value

    def model(
        self, earlier: bytes | None = None, categories: dict[str, Any] | None = None
    ) -> bytearray:
        """XGBoost's JSON. The trees of the model `earlier` come first."""
        text, size = ctypes.c_void_p(), ctypes.c_size_t()
        named = json.dumps(categories).encode() if categories else None
        self._do(c.py_booster_model, earlier, named, text, size)
        return bytearray(view(text.value, size.value, np.uint8).data)
