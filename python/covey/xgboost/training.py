"""The functions of `xgboost.training`."""

from covey.xgboost._cv import cv
from covey.xgboost._train import train

__all__ = ["cv", "train"]
