"""One model in training, as `train` and each fold of `cv` have it."""

from typing import Any, NamedTuple, Protocol

from covey.xgboost._custom import Metric, Objective
from covey.xgboost._engine import Engine
from covey.xgboost._params import Settings
from covey.xgboost._start import Start

Scores = list[tuple[str, float]]  # by names such as "valid-rmse"


class Task(NamedTuple):
    start: Start
    dtrain: Any
    evals: list[tuple[Any, str]]
    objective: Objective | None
    metric: Metric | None

    @property
    def custom(self) -> list[str]:
        given = {"obj": self.objective, "custom_metric": self.metric}
        return [name for name, function in given.items() if function is not None]


class Learner(Protocol):
    """Its rounds count from the run's start, without those of `xgb_model`."""

    task: Task
    model: Any  # the booster that callbacks get
    engine: Engine | None  # which saves the trees itself
    can_resume: bool

    @property
    def rounds(self) -> int: ...

    def describe(self) -> Settings:
        """What a checkpoint must share with it, beside an engine's parameters."""

    def order(self) -> object:
        """Tells apart matrices that have the same rows in another order."""

    def grow(self) -> None: ...

    def scores(self, epoch: int) -> Scores: ...

    def save(self) -> dict[str, Any]:
        """For JSON: all that a resume needs, and that no engine saves."""

    def restore(self, saved: dict[str, Any]) -> None: ...

    def booster(self) -> Any:
        """An ordinary one."""
