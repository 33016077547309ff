"""A learner for what Covey's engine cannot train: XGBoost's own booster, saved whole."""

import base64
import hashlib
import json
from collections.abc import Sequence
from typing import Any

from xgboost import ExtMemQuantileDMatrix

from covey._native import c
from covey.xgboost._checkpoints import run_settings
from covey.xgboost._custom import is_stock_objective
from covey.xgboost._engine import Engine
from covey.xgboost._learner import Scores, Task
from covey.xgboost._params import Settings, shaping_settings

_MOST_EVALUATIONS = 15  # COVEY_MAX_EVALUATIONS
_FIELDS = [
    "label", "weight", "base_margin", "label_lower_bound", "label_upper_bound", "feature_weights",
]  # fmt: skip


def beyond_engine(task: Task, is_alone: bool) -> str | None:
    """What the engine lacks for the task, if anything."""
    given, names = dict(task.start.settings), [name for _, name in task.evals]
    matrices = [task.dtrain, *(matrix for matrix, _ in task.evals)]
    lacks = {
        "booster=gblinear": given.get("booster") == "gblinear",
        "updater": "updater" in given,
        "process_type": given.get("process_type", "default") != "default",
        "a device other than cpu": given.get("device", "cpu") != "cpu",
        "an xgboost.objective.Objective": is_stock_objective(task.objective),
        f"more than {_MOST_EVALUATIONS} evaluations": len(names) > _MOST_EVALUATIONS,
        "an evaluation without a name of its own": len(set(names) - {""}) < len(names),
        "an ExtMemQuantileDMatrix": any(isinstance(m, ExtMemQuantileDMatrix) for m in matrices),
        "a matrix without rows": is_alone and not all(one.num_row() for one in matrices),
    }
    return next((what for what, applies in lacks.items() if applies), None)


def _checksum(parts: Sequence[Any]) -> int:
    digest = hashlib.blake2b(digest_size=8)
    for part in parts:
        digest.update(hashlib.blake2b(part).digest())
    return int.from_bytes(digest.digest())


def _content(matrix: Any) -> int:
    if isinstance(matrix, ExtMemQuantileDMatrix):
        # XGBoost does not hand out its values, so their cuts must do.
        values = list(matrix.get_quantile_cut())
    else:
        sparse = matrix.get_data()
        values = [sparse.data, sparse.indices, sparse.indptr]
    columns = repr((matrix.num_row(), matrix.num_col(), matrix.feature_types)).encode()
    fields = [*map(matrix.get_float_info, _FIELDS), matrix.get_uint_info("group_ptr")]
    return _checksum([columns, *values, *fields])


class StockLearner:
    engine: Engine | None = None

    def __init__(self, task: Task) -> None:
        self.task, self.model = task, task.start.untrained()
        # While XGBoost updates a model's trees, it saves only those that it has come to.
        self.can_resume = dict(task.start.settings).get("process_type") != "update"
        self._scores: list[Scores] = []

    @property
    def rounds(self) -> int:
        return len(self._scores)

    def describe(self) -> Settings:
        task = self.task
        named = {f"{i}:{name}": _content(one) for i, (one, name) in enumerate(task.evals)}
        params = " ".join(f"{n}={value}" for n, value in shaping_settings(task.start.settings))
        return (
            *run_settings(_content(task.dtrain), named, *task.custom),
            ("the parameters", params or "none"),
            task.start.describe_model(),
        )

    def order(self) -> object:
        return None

    def grow(self) -> None:
        task, epoch = self.task, self.rounds
        self.model.update(task.dtrain, epoch, task.objective)
        line = self.model.eval_set(task.evals, epoch, task.metric, task.objective is not None)
        named = (part.rpartition(":") for part in line.split("\t")[1:])
        self._scores.append([(name, float(value)) for name, _, value in named])
        c.py_report_progress()

    def scores(self, epoch: int) -> Scores:
        return self._scores[epoch]

    def save(self) -> dict[str, Any]:
        """The configuration has the state of XGBoost's random generator."""
        return {
            "model": base64.b64encode(self.model.save_raw("ubj")).decode(),
            "config": json.loads(self.model.save_config()),
            "scores": self._scores,
        }

    def restore(self, saved: dict[str, Any]) -> None:
        # This applies the given parameters now, so that they do not undo a callback's later ones.
        self.model.save_config()
        self.model.load_model(bytearray(base64.b64decode(saved["model"])))
        self.model.load_config(json.dumps(saved["config"]))
        # XGBoost now configures the booster again, and forgets whatever of its updater is not set.
        booster = saved["config"]["learner"]["gradient_booster"]
        if booster["name"] == "gblinear":
            for section in booster["updater"].values():
                self.model.set_param(section)
        elif booster.get("specified_updater"):
            self.model.set_param("updater", booster["gbtree_train_param"]["updater"])
        self._scores = [[(name, value) for name, value in one] for one in saved["scores"]]

    def booster(self) -> Any:
        return self.model
