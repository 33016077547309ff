"""Boosting with checkpoints, and resuming: Covey's booster and stock XGBoost, in one process."""

import json
import math
import os
import statistics
import sys
import time
from collections.abc import Callable
from ctypes import c_char_p, c_size_t
from pathlib import Path
from typing import Any

import numpy as np
import xgboost

from bench.support.row_calls import Group, create
from covey._native import c
from covey._structs import BoosterOptions, Rows, Setting, StateOptions, array_of

PARAMS = {"objective": "binary:logistic", "max_depth": "6", "eta": "0.1"}
THREADS = len(os.sched_getaffinity(0))
TREES = 1500
TURN = 10
RESUME_AT = 1400


def timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


class Covey:
    def __init__(self, group: int, matrix: int, folder: Path, every: int) -> None:
        params = array_of(
            Setting, [Setting(name=k.encode(), value=v.encode()) for k, v in PARAMS.items()]
        )
        options = BoosterOptions(params=params, param_count=len(PARAMS), saves_predictions=True)
        saving = StateOptions(run_folder=bytes(folder), checkpoint_every=every or 10**9)
        self.matrix = matrix
        self.booster = create(c.booster_create, group, options)
        self.state = create(c.state_create, group, saving)
        c.state_add_booster(self.state, b"booster", self.booster)
        c.state_sync(self.state)

    def grow(self) -> None:
        c.booster_next_steps(self.booster, self.matrix, None, 0, 1)
        c.state_commit(self.state, math.nan)

    def model(self) -> bytes:
        text = c_char_p()
        c.booster_model(self.booster, text, c_size_t())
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
    group: int,
    make_matrix: Callable[[], int],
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
        c.booster_next_steps(side.booster, matrix, None, 0, 0)
        prepared = time.perf_counter()
        side.grow()
        now["covey matrix"] = checked - began + prepared - loaded
        now["covey tree"] = loaded - checked + time.perf_counter() - prepared
        assert c.state_step(side.state) == RESUME_AT + 1
        began = time.perf_counter()
        stock = Stock(make_stock(), folder / f"reloaded{trial}", 0)
        now["stock matrix"] = time.perf_counter() - began
        stock.path = folder / "resumed.ubj"
        now["stock tree"] = timed(stock.reload) + timed(stock.grow)
        for name, value in now.items():
            found.setdefault(name, []).append(value)
    return {name: statistics.median(values) for name, values in found.items()}


def main(part: str, path: Path, folder: Path) -> None:
    os.environ["COVEY_XGBOOST"] = f"{sys.prefix}/lib/libxgboost.so"
    loaded = np.load(path)
    values, labels = loaded[:, :-1].copy(), loaded[:, -1].copy()
    group = Group(THREADS).handle
    rows = Rows(count=len(values), columns=values.shape[1], values=values, labels=labels)

    def make_matrix() -> int:
        return create(c.matrix_create, group, rows)

    def make_stock() -> Any:
        return xgboost.QuantileDMatrix(values, labels, nthread=THREADS)

    if part == "resume":
        side = Covey(group, make_matrix(), folder / "resumed", 100)
        for _ in range(RESUME_AT):
            side.grow()
        c.state_checkpoint(side.state)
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
