"""XGBoost's Python package with training that resumes, and an explicit state.

Any name that is not Covey's own is XGBoost's. See docs/how-to/xgboost.md.
"""

import sys
from typing import Any

import xgboost
from xgboost import (
    Booster,
    DataIter,
    DMatrix,
    ExtMemQuantileDMatrix,
    QuantileDMatrix,
    RabitTracker,
    build_info,
    collective,
    config_context,
    get_config,
    plot_importance,
    plot_tree,
    set_config,
    to_graphviz,
)

from covey.xgboost._state import State, zero_state
from covey.xgboost._steps import next_steps
from covey.xgboost.sklearn import (
    XGBClassifier,
    XGBModel,
    XGBRanker,
    XGBRegressor,
    XGBRFClassifier,
    XGBRFRegressor,
)
from covey.xgboost.training import cv, train

__all__ = [
    "Booster", "DMatrix", "DataIter", "ExtMemQuantileDMatrix", "QuantileDMatrix", "RabitTracker",
    "State", "XGBClassifier", "XGBModel", "XGBRFClassifier", "XGBRFRegressor", "XGBRanker",
    "XGBRegressor", "build_info", "collective", "config_context", "cv", "get_config", "next_steps",
    "plot_importance", "plot_tree", "set_config", "to_graphviz", "train", "zero_state",
]  # fmt: skip
__version__: str = xgboost.__version__

# With these, a line such as `from covey.xgboost.callback import EarlyStopping` works too.
for _name, _module in vars(xgboost).items():
    if isinstance(_module, type(xgboost)) and not _name.startswith("_"):
        sys.modules.setdefault(f"{__name__}.{_name}", _module)


def __getattr__(name: str) -> Any:
    if name.startswith("_") or not hasattr(xgboost, name):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(xgboost, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *(name for name in dir(xgboost) if not name.startswith("_"))})
