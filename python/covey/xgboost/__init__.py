"""XGBoost as an explicit state, and a `train` that resumes. See docs/xgboost.md."""

from covey.xgboost._state import State, zero_state
from covey.xgboost._steps import next_steps
from covey.xgboost._train import train

__all__ = ["State", "next_steps", "train", "zero_state"]
