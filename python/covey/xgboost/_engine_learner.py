"""A learner on Covey's engine, which any number of workers share."""

from typing import Any

from covey._group import Group
from covey._native import c
from covey.xgboost._checkpoints import run_settings
from covey.xgboost._custom import custom_round
from covey.xgboost._engine import Engine
from covey.xgboost._features import read_matrices
from covey.xgboost._growing import Growing
from covey.xgboost._learner import Scores, Task
from covey.xgboost._params import Settings
from covey.xgboost._state import State

# XGBoost estimates no base score for an objective that it does not know.
_CUSTOM_BASE_SCORE = ("base_score", "0.5")


class EngineLearner:
    can_resume = True

    def __init__(self, group: Group, task: Task, needs_labels: bool) -> None:
        start, self.task = task.start, task
        rows, evaluations = read_matrices(task.dtrain, task.evals, start.features, needs_labels)
        if start.prefix and start.rounds and not start.needs_whole_model:
            given = {rows: task.dtrain, **{evaluations[name]: one for one, name in task.evals}}
            for own, matrix in given.items():
                own.base_margins = start.prefix.booster.predict(matrix, output_margin=True)
        custom = () if task.objective is None else (_CUSTOM_BASE_SCORE,)
        self._engine = engine = Engine(group, State((*custom, *start.settings), 0))
        self.engine: Engine | None = engine
        group._match("train", start.rounds, start.features, list(evaluations))
        if start.prefix and start.needs_whole_model:
            engine.start_from(start.prefix.text)
        engine.set_matrices(rows, evaluations)
        self.model: Any = Growing(engine, start.features, start.prefix)

    @property
    def rounds(self) -> int:
        return self._engine.rounds

    def describe(self) -> Settings:
        content, *contents = map(c.py_matrix_content, self._engine.matrices)
        names = [name for _, name in self.task.evals]
        found = run_settings(content, dict(zip(names, contents, strict=True)), *self.task.custom)
        # Any other earlier model shows in the matrices' base margins.
        return (*found, self.task.start.describe_model()) if self._engine.holds_earlier else found

    def order(self) -> object:
        return [c.matrix_id(matrix) for matrix in self._engine.matrices]

    def grow(self) -> None:
        task = self.task
        if task.custom:
            custom_round(self._engine, task.dtrain, task.evals, task.objective, task.metric)
        else:
            self._engine.grow(1)
        self._engine.warn()

    def scores(self, epoch: int) -> Scores:
        return self._engine.scores(epoch)

    def save(self) -> dict[str, Any]:
        return {"attributes": self.model.attributes(), "params": self._engine.changes}

    def restore(self, saved: dict[str, Any]) -> None:
        self._engine.change(tuple(saved["params"].items()))
        self.model._attributes = saved.get("attributes", self.model._attributes)

    def booster(self) -> Any:
        if self.rounds:
            booster = self.model._whole()
        else:
            booster = self.task.start.untrained()
            booster.set_param(self._engine.changes)
            booster.set_attr(**dict.fromkeys(booster.attributes()) | self.model.attributes())
        own = vars(self.model)
        vars(booster).update({name: own[name] for name in own if not name.startswith("_")})
        return booster
