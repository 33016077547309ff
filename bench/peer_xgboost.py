"""Boosting with checkpoints, and resuming: Covey's booster and stock XGBoost, in one process."""

import ctypes
import json
import math
import os
import statistics
import sys
import time
from collections.abc import Callable
from ctypes import byref, c_bool, c_char_p, c_double, c_int64, c_size_t, c_void_p, sizeof
from pathlib import Path
from typing import Any

import numpy as np
import xgboost
from libcovey import GroupOptions, StateOptions, address, call, create, library, struct

PARAMS = {"objective": "binary:logistic", "max_depth": "6", "eta": "0.1"}
THREADS = len(os.sched_getaffinity(0))
TREES = 1500
TURN = 10
RESUME_AT = 1400
Rows = struct(
    (c_size_t, "size count columns"),
    (c_void_p, "starts indices values"),
    (c_size_t, "stride"),
    (c_void_p, "labels"),
)
Setting = struct((c_char_p, "name value"))
Options = struct(
    (c_size_t, "size"),
    (c_void_p, "params"),
    (c_size_t, "count"),
    (c_int64, "patience"),
    (c_bool, "saves"),
)


def timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


class Covey:
    def __init__(self, group: c_void_p, matrix: c_void_p, folder: Path, every: int) -> None:
        params = (Setting * len(PARAMS))(*[(k.encode(), v.encode()) for k, v in PARAMS.items()])
        options = Options(sizeof(Options), ctypes.addressof(params), len(PARAMS), 0, True)
        saving = StateOptions(sizeof(StateOptions), bytes(folder), None, 0, every or 10**9)
        self.matrix = matrix
        self.booster = create("booster_create", group, byref(options))
        self.state = create("state_create", group, byref(saving))
        call("state_add_booster", self.state, b"booster", self.booster)
        call("state_sync", self.state)

    def grow(self) -> None:
        call("booster_next_steps", self.booster, self.matrix, None, c_size_t(0), c_int64(1))
        call("state_commit", self.state, c_double(math.nan))

    def model(self) -> bytes:
        text = c_char_p()
        call("booster_model", self.booster, byref(text), byref(c_size_t()))
        return text.value or b""


class Stock:
    """With `reloads`, each checkpoint saves the model, and a new booster loads it."""

    def __init__(self, matrix: Any, folder: Path, every: int, reloads: bool = False) -> None:
        folder.mkdir()
        self.matrix, self.every, self.reloads, self.path = matrix, every, reloads, folder / "m.ubj"
        self.booster = xgboost.Booster(PARAMS | {"nthread": THREADS}, [matrix])
        self.callback = xgboost.callback.TrainingCheckPoint(folder, interval=every or 10**9)
        self.callback.before_training(self.booster)
        self.rounds = 0

    def reload(self) -> None:
        self.booster = xgboost.Booster(PARAMS | {"nthread": THREADS}, [self.matrix], self.path)

    def grow(self) -> None:
        self.booster.update(self.matrix, self.rounds)
        self.rounds += 1
        if not self.reloads:
            self.callback.after_iteration(self.booster, self.rounds, {})
        elif self.rounds % self.every == 0:
            self.booster.save_model(self.path)
            self.reload()

    def model(self) -> bytes:
        return bytes(self.booster.save_raw("json"))


def train(sides: dict[str, Covey | Stock]) -> dict[str, list[float]]:
    """The sides take turns of 10 trees, so that a slow spell of the machine falls on all alike.
    A turn starts with the tree that ends in a checkpoint, and so bears its background work too."""
    seconds: dict[str, list[float]] = {name: [] for name in sides}
    for side in sides.values():
        for _ in range(TURN - 1):
            side.grow()
    order = np.random.default_rng(0)
    for _ in range(TREES // TURN):
        for name in order.permutation(list(sides)):
            seconds[name] += [timed(sides[name].grow) for _ in range(TURN)]
    for name, side in sides.items():
        seconds[name].append(timed(side.model))
    return seconds


def resume(
    group: c_void_p,
    make_matrix: Callable[[], c_void_p],
    make_stock: Callable[[], Any],
    folder: Path,
) -> dict[str, float]:
    """The seconds for the matrix, which a call for no rounds builds, and for the first new tree."""
    found: dict[str, list[float]] = {}
    for trial in range(5):
        now: dict[str, Any] = {}
        began = time.perf_counter()
        matrix = make_matrix()
        checked = time.perf_counter()
        side = Covey(group, matrix, folder / "resumed", 0)
        loaded = time.perf_counter()
        call("booster_next_steps", side.booster, matrix, None, c_size_t(0), c_int64(0))
        prepared = time.perf_counter()
        side.grow()
        now["covey matrix"] = checked - began + prepared - loaded
        now["covey tree"] = loaded - checked + time.perf_counter() - prepared
        assert library.covey_state_step(side.state) == RESUME_AT + 1
        began = time.perf_counter()
        stock = Stock(make_stock(), folder / f"reloaded{trial}", 0)
        now["stock matrix"] = time.perf_counter() - began
        stock.path = folder / "resumed.ubj"
        now["stock tree"] = timed(stock.reload) + timed(stock.grow)
        for name, value in now.items():
            found.setdefault(name, []).append(value)
    return {name: statistics.median(values) for name, values in found.items()}


def main(part: str, table: Path, folder: Path) -> None:
    os.environ["COVEY_XGBOOST"] = f"{sys.prefix}/lib/libxgboost.so"
    loaded = np.load(table)
    values, labels = loaded[:, :-1].copy(), loaded[:, -1].copy()
    group = create("group_create", byref(GroupOptions(sizeof(GroupOptions), None, THREADS)))
    rows = Rows(sizeof(Rows), *values.shape, values=address(values), labels=address(labels))

    def make_matrix() -> c_void_p:
        return create("matrix_create", group, byref(rows))

    def make_stock() -> Any:
        return xgboost.QuantileDMatrix(values, labels, nthread=THREADS)

    if part == "resume":
        side = Covey(group, make_matrix(), folder / "resumed", 100)
        for _ in range(RESUME_AT):
            side.grow()
        call("state_checkpoint", side.state)
        xgboost.Booster(model_file=bytearray(side.model())).save_model(folder / "resumed.ubj")
        time.sleep(1)
        print(json.dumps(resume(group, make_matrix, make_stock, folder)))
        return
    sides: dict[str, Covey | Stock] = {}
    for every in [0, 100, 10]:
        if part == "covey":
            sides[f"Covey {every}"] = Covey(group, make_matrix(), folder / f"covey{every}", every)
        if part == "stock":
            sides[f"TrainingCheckPoint {every}"] = Stock(
                make_stock(), folder / f"stock{every}", every
            )
        if part == "stock" and every:
            sides[f"Reloading {every}"] = Stock(
                make_stock(), folder / f"reload{every}", every, True
            )
    print(json.dumps(train(sides)))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
