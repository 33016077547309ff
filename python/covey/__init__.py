"""Covey: elastic distributed training.

This module needs NumPy alone. `covey.torch`, `covey.horovod` and `covey.dgl` also need PyTorch,
and `covey.lightning`, `covey.transformers` and `covey.pyg` the libraries of those names.
`covey.xgboost` needs XGBoost, and `covey.spark` PySpark too.
"""

import importlib as _importlib
from types import ModuleType as _Module
from typing import TYPE_CHECKING as _IS_TYPE_CHECK

from covey._errors import (
    ArgumentError,
    CoveyError,
    InputError,
    MismatchError,
    NumericError,
    OutOfMemoryError,
    RangeError,
    RestartError,
    Stopped,
    StorageError,
    UnsupportedError,
    WorkerLostError,
)
from covey._graph import Edges, Graph, Nodes, write_graph
from covey._group import Group, init
from covey._native import version as _version
from covey._sampler import BatchSampler
from covey._slices import Step
from covey._state import State, run
from covey._stream import Stream

__version__ = _version()
__all__ = [
    "ArgumentError",
    "BatchSampler",
    "CoveyError",
    "Edges",
    "Graph",
    "Group",
    "InputError",
    "MismatchError",
    "Nodes",
    "NumericError",
    "OutOfMemoryError",
    "RangeError",
    "RestartError",
    "State",
    "Step",
    "Stopped",
    "StorageError",
    "Stream",
    "UnsupportedError",
    "WorkerLostError",
    "init",
    "run",
    "write_graph",
]

if not _IS_TYPE_CHECK:

    def __getattr__(name: str) -> _Module:
        """`covey.lightning.Strategy()` works after `import covey`."""
        if name != "lightning":
            raise AttributeError(f"module 'covey' has no attribute {name!r}")
        return _importlib.import_module("covey.lightning")
